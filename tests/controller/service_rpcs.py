"""Who may call the RPCs of TOSCA services."""

SERVICE_RPCS = {"readers": "ListInventory"}
