tosca_definitions_version: tosca_2_0
description: An abstract site, for which an imported template stands in.

imports:
  - site-types.yaml
  - site-on-a-machine.yaml

service_template:
  node_templates:
    site:
      type: Site
      directives: [substitute]
      properties: {title: Hello}
  outputs:
    url:
      type: string
      value: {$get_attribute: [site, url]}
