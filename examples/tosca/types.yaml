tosca_definitions_version: tosca_2_0

data_types:
  Size:
    derived_from: scalar
    data_type: integer
    units: {B: 1}
    prefixes: {"": 1, k: 1000, M: 1000000, G: 1000000000}

capability_types:
  Host: {}
  Vault: {}

interface_types:
  Standard:
    operations: {create: {}, configure: {}, start: {}, stop: {}, delete: {}}
  Configure:
    operations: {add_target: {}, remove_target: {}}

relationship_types:
  HostedOn:
    valid_capability_types: [Host]
  BacksUpTo:
    valid_capability_types: [Vault]
    interfaces:
      Configure:
        type: Configure
        inputs:
          url: {type: string, default: {$get_property: [SELF, TARGET, url]}}
        operations:
          add_target: scripts/use-backup.sh
          remove_target: scripts/leave-backup.sh

node_types:
  Server:
    attributes:
      ram: {type: Size}
      private_address: {type: string}
    capabilities:
      host: Host
    requirements:
      - backup: {capability: Vault, relationship: BacksUpTo, count_range: [0, 1]}
  Backup:
    properties:
      url: {type: string}
    capabilities:
      vault: Vault
  WebApplication:
    properties:
      title: {type: string}
      port:
        type: integer
        default: 8080
        validation: {$greater_or_equal: [$value, 1024]}
    requirements:
      - host: {capability: Host, relationship: HostedOn, count_range: [1, 1]}
    interfaces:
      Standard:
        type: Standard
        inputs:
          port: {type: integer, default: {$get_property: [SELF, port]}}
        operations:
          configure:
            implementation: scripts/write-page.sh
            inputs:
              text: {type: string, default: {$get_property: [SELF, title]}}
          start: scripts/start.sh
          stop: scripts/stop.sh
