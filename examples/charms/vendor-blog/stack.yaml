heat_template_version: 2021-04-16
parameters:
  db_host: {type: string}
  db_password: {type: string, hidden: true}
resources:
  myHost:
    type: OS::Nova::Server
    properties: {flavor: default}
  setup:
    type: OS::Heat::SoftwareConfig
    properties:
      group: script
      inputs: [{name: address}, {name: host}, {name: password}]
      config: |
        #!/bin/sh -e
        mkdir -p /srv/blog; cd /srv/blog
        fetch='import os, urllib.request as r; print(r.urlopen(os.environ["url"]).read().decode())'
        until url="http://$host:3306/$password/posts" no_proxy='*' python3 -c "$fetch" >index.html; do sleep 0.2; done
        setsid python3 -m http.server --bind "$address" 8080 >/dev/null 2>&1 &
        until url="http://$address:8080" no_proxy='*' python3 -c "$fetch" 2>/dev/null; do sleep 0.1; done
  start:
    type: OS::Heat::SoftwareDeployment
    properties:
      server: {get_resource: myHost}
      config: {get_resource: setup}
      input_values:
        address: {get_attr: [myHost, first_address]}
        host: {get_param: db_host}
        password: {get_param: db_password}
outputs:
  address: {value: {get_attr: [myHost, first_address]}}
