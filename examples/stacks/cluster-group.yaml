heat_template_version: 2021-04-16
description: The same cluster in plain HOT, which `covey signal-stack NAME grow` and `shrink` resize.
resources:
  nodes:
    type: OS::Heat::AutoScalingGroup
    properties:
      min_size: 1
      desired_capacity: 2
      max_size: 10
      resource: {type: node.yaml}
  grow:
    type: OS::Heat::ScalingPolicy
    properties: &policy
      auto_scaling_group_id: {get_resource: nodes}
      adjustment_type: change_in_capacity
      scaling_adjustment: 1
  shrink:
    type: OS::Heat::ScalingPolicy
    properties: {<<: *policy, scaling_adjustment: -1}
  hosts:
    type: OS::Heat::SoftwareConfig
    properties:
      group: script
      inputs: [{name: entries}]
      config: {get_file: hosts.sh}
  apply:
    type: OS::Heat::SoftwareDeploymentGroup
    properties:
      servers: {get_attr: [nodes, refs_map]}
      config: {get_resource: hosts}
      input_values:
        entries: {list_join: ["\n", {get_attr: [nodes, outputs_list, entry]}]}
outputs:
  names: {value: {get_attr: [nodes, outputs_list, name]}}
