tosca_definitions_version: tosca_2_0
description: The same, left open. The hosts are filled from the template, and the backup from the inventory.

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
    blog:
      type: WebApplication
      properties:
        title: The blog
    server:
      type: Server
      directives: [select]
      node_filter:
        $greater_or_equal: [{$get_attribute: [SELF, ram]}, 16 GB]
      requirements:
        - backup: Backup
  outputs:
    address:
      type: string
      value: {$get_attribute: [server, private_address]}
