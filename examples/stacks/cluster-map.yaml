heat_template_version: covey-2027-01-01
description: A cluster whose every server knows all members by name, with `map`.
parameters:
  size: {type: number, default: 3}
resources:
  nodes:
    type: OS::Heat::ResourceGroup
    properties:
      count: {get_param: size}
      resource_def:
        type: OS::Nova::Server
        properties: {name: node-%index%, flavor: default}
  hosts:
    type: OS::Heat::SoftwareConfig
    properties:
      group: script
      inputs: [{name: entries}]
      config: {get_file: hosts.sh}
  apply:
    type: OS::Heat::SoftwareDeploymentGroup
    properties:
      servers: {get_attr: [nodes, refs_map]}
      config: {get_resource: hosts}
      input_values:
        entries:
          str_join:
          - "\n"
          - map:
            - str_join: [" ", [{get_attr: ["$1", networks.default.0]}, {get_attr: ["$1", name]}]]
            - get_attr: [nodes, member_resources]
outputs:
  names: {value: {get_attr: [nodes, Members.name]}}
