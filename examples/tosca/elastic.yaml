tosca_definitions_version: tosca_2_0
description: Web servers that are healed when they go down, and multiplied when they are busy.

imports:
  - site-types.yaml

service_template:
  node_templates:
    machine:
      type: Compute
    web:
      type: Web
      properties:
        title: {$concat: ["Server ", $node_index]}
      requirements:
        - host: [machine, $node_index]
  policies:
    - healing:
        type: tosca.policies.Root
        targets: [web]
        triggers:
          revive:
            event: Monitor.down
            action:
              - delegate: heal
    - scaling:
        type: covey.policies.Scaling
        targets: [machine, web]
        properties: {max_instances: 3}
        triggers:
          busy:
            event: Monitor.load
            condition: {$greater_than: [{$get_attribute: [SELF, load]}, 80]}
            action:
              - delegate: scale_out
          quiet:
            event: Monitor.load
            condition: {$less_than: [{$get_attribute: [SELF, load]}, 10]}
            action:
              - delegate: scale_in
  workflows:
    restart:
      steps:
        all:
          target: web
          activities:
            - call_operation: Standard.stop
            - call_operation: Standard.start
  outputs:
    addresses:
      type: list
      entry_schema: string
      value: {$get_attribute: [machine, ALL, private_address]}
