"""What a model's cloud can do. A resource type or property names the capability that it `needs`."""

from covey_core.records import Model


def capabilities_of(model: Model) -> frozenset[str]:
    able = {"machines": model.makes_machines, "volumes": bool(model.pools), "networks": model.has_networks}
    return frozenset(name for name, has in able.items() if has)
