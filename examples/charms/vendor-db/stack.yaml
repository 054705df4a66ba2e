heat_template_version: 2021-04-16
resources:
  myHost:
    type: OS::Nova::Server
    properties: {flavor: default}
  password:
    type: OS::Heat::RandomString
  setup:
    type: OS::Heat::SoftwareConfig
    properties:
      group: script
      inputs: [{name: password}]
      config: |
        #!/bin/sh -e
        mkdir -p /srv/db/"$password"
        echo "First post" >/srv/db/"$password"/posts
        echo "Access denied" >/srv/db/index.html
        cd /srv/db; setsid python3 -m http.server --bind "$address" 3306 >/dev/null 2>&1 &
  start:
    type: OS::Heat::SoftwareDeployment
    properties:
      server: {get_resource: myHost}
      config: {get_resource: setup}
      input_values:
        address: {get_attr: [myHost, first_address]}
        password: {get_resource: password}
outputs:
  host: {value: {get_attr: [myHost, first_address]}}
  password: {value: {get_resource: password}}
