tosca_definitions_version: tosca_2_0
description: A Site as a web server on a machine of its own.

imports:
  - site-types.yaml

service_template:
  substitution_mappings:
    node_type: Site
    properties: {title: title}
    attributes: {url: url}
  inputs:
    title: {type: string}
  node_templates:
    machine:
      type: Compute
    web:
      type: Web
      properties:
        title: {$get_input: title}
      requirements:
        - host: machine
  outputs:
    url:
      type: string
      value: {$concat: ["http://", {$get_attribute: [machine, private_address]}, ":8080"]}
