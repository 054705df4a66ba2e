"""Who may call the RPCs of TOSCA services."""

SERVICE_RPCS = {
    "superusers": "PublishTemplate",
    "admins": "ResolvedTemplate",
    "writers": "AddInventory RemoveInventory Scale Notify StartRun AwaitRun",
    "readers": "ListInventory GetLinks PossibleRelations Changes",
}
