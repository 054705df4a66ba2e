# Covey's own types. In TOSCA 2.0, they and the normative ones are the profile covey:1.0.
tosca_definitions_version: tosca_simple_yaml_1_3

capability_types:
  covey.capabilities.Charm: {}

relationship_types:
  covey.relationships.Integrates:
    valid_target_types: [covey.capabilities.Charm]
    properties:
      source_endpoint: &maybe {type: string, required: false}
      target_endpoint: *maybe

node_types:
  covey.nodes.Charm:
    derived_from: tosca.nodes.SoftwareComponent
    properties:
      charm: {type: string}
      name: *maybe
      channel: *maybe
      revision: &number {type: integer, required: false, constraints: [greater_or_equal: 0]}
      num_units: *number
      config: {type: map, required: false}
      constraints: *maybe
      expose: &flag {type: boolean, default: false}
      trust: *flag
    attributes:
      units: &texts {type: list, entry_schema: string}
      addresses: *texts
    capabilities:
      charm: covey.capabilities.Charm
    requirements:
      - host: {occurrences: [0, UNBOUNDED]}
      - relation:
          capability: covey.capabilities.Charm
          relationship: covey.relationships.Integrates
          occurrences: [0, UNBOUNDED]

policy_types:
  covey.policies.Scaling:
    derived_from: tosca.policies.Scaling
    properties:
      min_instances: {type: integer, default: 1, constraints: [greater_or_equal: 0]}
      max_instances: {type: integer, constraints: [greater_or_equal: 1]}
      increment: {type: integer, default: 1, constraints: [greater_or_equal: 1]}
