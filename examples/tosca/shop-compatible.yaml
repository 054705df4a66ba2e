tosca_definitions_version: tosca_2_0
description: The same, on anything that has the shape of a server, whatever its type.

imports:
  - types.yaml

node_types:
  AnyServer:
    compatibility: true
    attributes:
      ram: {type: Size}
      private_address: {type: string}
    capabilities:
      host: Host
    requirements:
      - backup: {capability: Vault, relationship: BacksUpTo, count_range: [0, 1]}

service_template:
  inputs:
    port: {type: integer, default: 8443}
  node_templates:
    shop:
      type: WebApplication
      properties:
        title: The shop
        port: {$get_input: port}
      requirements:
        - host: server
    blog:
      type: WebApplication
      properties:
        title: The blog
      requirements:
        - host: server
    server:
      type: AnyServer
      directives: [inventory]
      attribute_constraints:
        ram: [greater_or_equal: 16 GB]
      requirements:
        - backup: backup
    backup:
      type: Backup
      directives: [inventory]
  outputs:
    address:
      type: string
      value: {$get_attribute: [server, private_address]}
