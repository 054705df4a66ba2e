heat_template_version: 2021-04-16
description: One member of cluster-group.yaml.
resources:
  server:
    type: OS::Nova::Server
    properties: {flavor: default}
outputs:
  OS::stack_id: {value: {get_resource: server}}
  name: {value: {get_attr: [server, name]}}
  entry: {value: {list_join: [" ", [{get_attr: [server, first_address]}, {get_attr: [server, name]}]]}}
