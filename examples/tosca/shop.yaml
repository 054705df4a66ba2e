tosca_definitions_version: tosca_2_0
description: Two web applications that share one existing server of at least 16 GB, which has a backup.

imports:
  - types.yaml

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
      type: Server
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
