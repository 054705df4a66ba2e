tosca_definitions_version: tosca_2_0
description: What exists already. Bind the servers to machines, as in --bind small-vm=0 --bind big-vm=1.

imports:
  - types.yaml

node_types:
  VirtualMachine:
    derived_from: Server
  BareMetal:
    derived_from: Server
    properties:
      rack: {type: string}

service_template:
  node_templates:
    small-vm:
      type: VirtualMachine
      attributes: {ram: 8 GB}
    big-vm:
      type: VirtualMachine
      attributes: {ram: 32 GB}
    metal:
      type: BareMetal
      properties: {rack: r1}
      attributes: {ram: 12 GB}
    vault:
      type: Backup
      properties: {url: "rsync://vault.example/backups"}
