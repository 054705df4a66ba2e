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

relationship_types:
  HostedOn:
    valid_capability_types: [Host]
  BacksUpTo:
    valid_capability_types: [Vault]

node_types:
  Server:
    attributes:
      ram: {type: Size}
    capabilities:
      host: Host
    requirements:
      - backup: {capability: Vault, relationship: BacksUpTo, count_range: [0, 1]}
  Backup:
    capabilities:
      vault: Vault
  WebApplication:
    properties:
      port:
        type: integer
        default: 8080
        validation: {$greater_or_equal: [$value, 1024]}
    requirements:
      - host: {capability: Host, relationship: HostedOn, count_range: [1, 1]}
