heat_template_version: 2021-04-16
description: A server with a volume, a security group and a deployment, for any cloud.
parameters:
  greeting: {type: string, default: hello}
  size: {type: number, default: 1}
resources:
  web:
    type: OS::Neutron::SecurityGroup
    properties:
      rules: [{protocol: tcp, port_range_min: 8080, port_range_max: 8080}]
  server:
    type: OS::Nova::Server
    properties:
      flavor: m1.tiny
      security_groups: [{get_resource: web}]
  data:
    type: OS::Cinder::Volume
    properties: {size: {get_param: size}}
  attachment:
    type: OS::Cinder::VolumeAttachment
    properties:
      volume_id: {get_resource: data}
      instance_uuid: {get_resource: server}
      mountpoint: /srv/data
  page:
    type: OS::Heat::SoftwareConfig
    properties:
      group: script
      inputs: [{name: greeting}]
      outputs: [{name: lines}]
      config: |
        #!/bin/sh -e
        mkdir -p /srv/data
        echo "$greeting" >>/srv/data/index.html
        printf %s "$(wc -l </srv/data/index.html)" >"$heat_outputs_path.lines"
  write:
    type: OS::Heat::SoftwareDeployment
    depends_on: attachment
    properties:
      server: {get_resource: server}
      config: {get_resource: page}
      input_values: {greeting: {get_param: greeting}}
outputs:
  address: {value: {get_attr: [server, first_address]}}
  lines: {value: {get_attr: [write, lines]}}
