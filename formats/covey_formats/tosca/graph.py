"""A service's topology. What a deployment has yet to find is dashed."""

from collections.abc import Iterator
from typing import Any

from covey_formats.drawing import Arrow, Box
from covey_formats.tosca.evaluation import spell
from covey_formats.tosca.model import Service


def parts_of(service: Service) -> Iterator[Box | Arrow]:
    unchecked = [name for name, sort in service.unchecked.items() if sort == "node"]
    ids = {name: f"n{number}" for number, name in enumerate([*service.nodes, *unchecked])}
    for name in unchecked:
        yield Box(ids[name], [name, "(its type is not at hand, so its requirements are not drawn)"], False)
    for name, node in service.nodes.items():
        notes = ["(selected)"] if node.selected else ["(substituted)"] if node.substituted else []
        yield Box(ids[name], [name + _times(node.count), node.type.name, *notes], bool(notes))
    for name, node in service.nodes.items():
        for number, each in enumerate(node.requirements):
            target = ids.get(each.target, f"{ids[name]}_{number}")
            if not each.target:
                wanted = each.node or each.capability
                yield Box(target, ["dangling", wanted.name if wanted else "any node"], True)
            label = each.name + _times(each.count) + (" (optional)" if each.optional else "")
            yield Arrow(ids[name], target, label, not each.target)


def _times(count: Any) -> str:
    return "" if count == 1 else f" x {spell(count)}"
