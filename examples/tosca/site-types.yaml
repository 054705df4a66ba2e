tosca_definitions_version: tosca_2_0

imports:
  - profile: covey:1.0

interface_types:
  Monitor:
    notifications:
      down: {}
      load: {}

node_types:
  Site:
    derived_from: tosca.nodes.Root
    properties:
      title: {type: string}
    attributes:
      url: {type: string}
  Web:
    derived_from: SoftwareComponent
    properties:
      title: {type: string}
    attributes:
      load: {type: integer, default: 0}
    interfaces:
      Standard:
        inputs:
          port: {type: integer, default: 8080}
        operations:
          configure:
            implementation: scripts/write-page.sh
            inputs:
              text: {type: string, default: {$get_property: [SELF, title]}}
          start: scripts/start.sh
          stop: scripts/stop.sh
      Monitor:
        type: Monitor
        notifications:
          load:
            outputs:
              percent: [SELF, load]
