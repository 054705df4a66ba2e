tosca_definitions_version: tosca_2_0
description: Two web applications on one existing server of at least 16 GB, whose backup is left open.

imports:
  - types.yaml

service_template:
  inputs:
    port: {type: integer, default: 8443}
  node_templates:
    shop:
      type: WebApplication
      properties:
        port: {$get_input: port}
      requirements:
        - host: server
    blog:
      type: WebApplication
      requirements:
        - host: server
    server:
      type: Server
      directives: [select]
      attribute_constraints:
        ram: [greater_or_equal: 16 GB]
      requirements:
        - backup: Backup
