# The normative types of the Simple Profile. One set serves 1.0 to 1.3; where they differ, it takes the laxer rule.
tosca_definitions_version: tosca_simple_yaml_1_3

dsl_definitions:
  text: &text {type: string}
  optional_text: &maybe {type: string, required: false}
  texts: &texts {type: list, entry_schema: string, required: false}
  credential: &credential {type: tosca.datatypes.Credential, required: false}
  size: &size {type: scalar-unit.size, required: false, constraints: [greater_or_equal: 0 MB]}

data_types:
  tosca.datatypes.Root: {}
  tosca.datatypes.json: {derived_from: string}
  tosca.datatypes.xml: {derived_from: string}
  tosca.datatypes.Credential:
    derived_from: Root
    properties:
      protocol: *maybe
      token_type: {type: string, default: password}
      token: *text
      keys: {type: map, entry_schema: string, required: false}
      user: *maybe
  tosca.datatypes.TimeInterval:
    derived_from: Root
    properties: {start_time: {type: timestamp}, end_time: {type: timestamp}}
  tosca.datatypes.network.NetworkInfo:
    derived_from: Root
    properties: {network_name: *maybe, network_id: *maybe, addresses: *texts}
  tosca.datatypes.network.PortInfo:
    derived_from: Root
    properties: {port_name: *maybe, port_id: *maybe, network_id: *maybe, mac_address: *maybe, addresses: *texts}
  tosca.datatypes.network.PortDef: {derived_from: integer, constraints: [in_range: [1, 65535]]}
  tosca.datatypes.network.PortSpec:
    derived_from: Root
    properties:
      protocol: {type: string, default: tcp, constraints: [valid_values: [udp, tcp, igmp]]}
      source: &port {type: PortDef, required: false}
      source_range: &ports {type: range, required: false, constraints: [in_range: [1, 65535]]}
      target: *port
      target_range: *ports

artifact_types:
  tosca.artifacts.Root: {}
  tosca.artifacts.File: {}
  tosca.artifacts.Deployment: {}
  tosca.artifacts.Deployment.Image: {derived_from: Deployment}
  tosca.artifacts.Deployment.Image.VM: {derived_from: Deployment.Image}
  tosca.artifacts.Implementation: {}
  tosca.artifacts.Implementation.Bash: {derived_from: Implementation, mime_type: application/x-sh, file_ext: [sh]}
  tosca.artifacts.Implementation.Python:
    {derived_from: Implementation, mime_type: application/x-python, file_ext: [py]}
  tosca.artifacts.template: {}

capability_types:
  tosca.capabilities.Root: {}
  tosca.capabilities.Node: {}
  tosca.capabilities.Container:  # 1.2 moves these properties down to Compute
    properties:
      name: *maybe
      num_cpus: {type: integer, required: false, constraints: [greater_or_equal: 1]}
      cpu_frequency: {type: scalar-unit.frequency, required: false, constraints: [greater_or_equal: 0.1 GHz]}
      disk_size: *size
      mem_size: *size
  tosca.capabilities.Compute: {derived_from: Container}
  tosca.capabilities.Network: {properties: {name: *maybe}}
  tosca.capabilities.Storage: {properties: {name: *maybe}}
  tosca.capabilities.Endpoint:
    properties:
      protocol: {type: string, default: tcp}
      port: *port
      secure: {type: boolean, default: false}
      url_path: *maybe
      port_name: *maybe
      network_name: {type: string, default: PRIVATE}
      initiator: {type: string, default: source, constraints: [valid_values: [source, target, peer]]}
      ports: {type: map, required: false, entry_schema: PortSpec, constraints: [min_length: 1]}
    attributes: {ip_address: *text}
  tosca.capabilities.Endpoint.Public:
    derived_from: Endpoint
    properties:
      network_name: {default: PUBLIC, constraints: [equal: PUBLIC]}
      floating: {type: boolean, default: false}
      dns_name: *maybe
  tosca.capabilities.Endpoint.Admin:
    derived_from: Endpoint
    properties: {secure: {default: true, constraints: [equal: true]}}
  tosca.capabilities.Endpoint.Database: {derived_from: Endpoint}
  tosca.capabilities.Attachment: {}
  tosca.capabilities.OperatingSystem:
    properties: {architecture: *maybe, type: *maybe, distribution: *maybe, version: {type: version, required: false}}
  tosca.capabilities.Scalable:
    properties:
      min_instances: {type: integer, default: 1}
      max_instances: {type: integer, default: 1}
      default_instances: {type: integer, required: false}
  tosca.capabilities.network.Bindable: {derived_from: Node}
  tosca.capabilities.network.Linkable: {derived_from: Node}

interface_types:
  tosca.interfaces.Root: {}
  tosca.interfaces.node.lifecycle.Standard:
    operations: {create: {}, configure: {}, start: {}, stop: {}, delete: {}}
  tosca.interfaces.relationship.Configure:
    operations:
      pre_configure_source: {}
      pre_configure_target: {}
      post_configure_source: {}
      post_configure_target: {}
      add_target: {}
      add_source: {}
      target_changed: {}
      remove_target: {}
      remove_source: {}

relationship_types:
  tosca.relationships.Root:
    attributes: &identity {tosca_id: *text, tosca_name: *text, state: {type: string, default: initial}}
    interfaces: {Configure: {type: Configure}}
  tosca.relationships.DependsOn: {valid_target_types: [Node]}
  tosca.relationships.HostedOn: {valid_target_types: [Container]}
  tosca.relationships.ConnectsTo: {valid_target_types: [Endpoint], properties: {credential: *credential}}
  tosca.relationships.AttachesTo:
    valid_target_types: [Attachment]
    properties: {location: {type: string, constraints: [min_length: 1]}, device: *maybe}
  tosca.relationships.RoutesTo: {derived_from: ConnectsTo}
  tosca.relationships.network.LinksTo: {derived_from: DependsOn, valid_target_types: [Linkable]}
  tosca.relationships.network.BindsTo: {derived_from: DependsOn, valid_target_types: [Bindable]}

node_types:
  tosca.nodes.Root:
    attributes: *identity
    capabilities: {feature: Node}
    requirements:
      - dependency: {capability: Node, node: Root, relationship: DependsOn, occurrences: [0, UNBOUNDED]}
    interfaces: {Standard: {type: Standard}}
  tosca.nodes.Abstract.Compute:
    capabilities: {host: Compute}
  tosca.nodes.Compute:
    derived_from: Abstract.Compute
    attributes:
      private_address: *text
      public_address: *text
      networks: {type: map, entry_schema: NetworkInfo}
      ports: {type: map, entry_schema: PortInfo}
    capabilities:
      host: {type: Compute, valid_source_types: [SoftwareComponent]}
      endpoint: Endpoint.Admin
      os: OperatingSystem
      scalable: Scalable
      binding: Bindable
    requirements:
      - local_storage:
          {capability: Attachment, node: BlockStorage, relationship: AttachesTo, occurrences: [0, UNBOUNDED]}
  tosca.nodes.SoftwareComponent:
    properties: {component_version: {type: version, required: false}, admin_credential: *credential}
    requirements:
      - host: {capability: Container, node: Compute, relationship: HostedOn}
  tosca.nodes.WebServer:
    derived_from: SoftwareComponent
    capabilities:
      data_endpoint: Endpoint
      admin_endpoint: Endpoint.Admin
      host: {type: Compute, valid_source_types: [WebApplication]}
  tosca.nodes.WebApplication:
    properties: {context_root: *maybe}
    capabilities: {app_endpoint: Endpoint}
    requirements:
      - host: {capability: Container, node: WebServer, relationship: HostedOn}
  tosca.nodes.DBMS:
    derived_from: SoftwareComponent
    properties: {root_password: *maybe, port: {type: integer, required: false}}
    capabilities:
      host: {type: Compute, valid_source_types: [Database]}
  tosca.nodes.Database:
    properties: {name: *text, port: {type: integer, required: false}, user: *maybe, password: *maybe}
    capabilities: {database_endpoint: Endpoint.Database}
    requirements:
      - host: {capability: Container, node: DBMS, relationship: HostedOn}
  tosca.nodes.Abstract.Storage:
    properties: {name: *maybe, size: *size}
  tosca.nodes.Storage.ObjectStorage:
    derived_from: Abstract.Storage
    properties: {name: {required: true}, maxsize: *size}
    capabilities: {storage_endpoint: Endpoint}
  tosca.nodes.Storage.BlockStorage:
    derived_from: Abstract.Storage
    properties: {size: {constraints: [greater_or_equal: 1 MB]}, volume_id: *maybe, snapshot_id: *maybe}
    capabilities: {attachment: Attachment}
  tosca.nodes.Container.Runtime:
    derived_from: SoftwareComponent
    capabilities: {host: Compute, scalable: Scalable}
  tosca.nodes.Container.Application:
    requirements:
      - host: {capability: Container, node: Container.Runtime, relationship: HostedOn}
      - storage: {capability: Storage, occurrences: [0, 1]}
      - network: {capability: Endpoint, occurrences: [0, 1]}
  tosca.nodes.LoadBalancer:
    properties: {algorithm: *maybe}
    capabilities: {client: Endpoint.Public}
    requirements:
      - application: {capability: Endpoint, relationship: RoutesTo, occurrences: [0, UNBOUNDED]}
  tosca.nodes.network.Network:
    properties:
      ip_version: {type: integer, default: 4, constraints: [valid_values: [4, 6]]}
      cidr: *maybe
      start_ip: *maybe
      end_ip: *maybe
      gateway_ip: *maybe
      network_name: *maybe
      network_id: *maybe
      segmentation_id: *maybe
      network_type: *maybe
      physical_network: *maybe
      dhcp_enabled: {type: boolean, default: true}
    capabilities: {link: Linkable}
  tosca.nodes.network.Port:
    properties:
      ip_address: *maybe
      order: {type: integer, default: 0, constraints: [greater_or_equal: 0]}
      is_default: {type: boolean, default: false}
      ip_range_start: *maybe
      ip_range_end: *maybe
    requirements:
      - link: {capability: Linkable, relationship: LinksTo}
      - binding: {capability: Bindable, relationship: BindsTo}

group_types:
  tosca.groups.Root:
    interfaces: {Standard: {type: Standard}}

policy_types:
  tosca.policies.Root: {}
  tosca.policies.Placement: {}
  tosca.policies.Scaling: {}
  tosca.policies.Update: {}
  tosca.policies.Performance: {}
