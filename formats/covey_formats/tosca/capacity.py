"""Where a template joins two of its own nodes, checks that the capability has room for all that it takes."""

from collections import Counter
from fractions import Fraction
from typing import Any

from covey_formats.tosca.evaluation import spell
from covey_formats.tosca.model import Entity, Ordered, Requirement, Service


def check_capacity(service: Service) -> None:
    taken: dict[tuple[Entity, str], Any] = Counter()
    for node in service.nodes.values():
        for each in node.requirements:
            target = service.nodes.get(each.target)
            capability = target.capabilities.get(each.target_capability) if target else None
            # What a selected node has is known only once it is found.
            if not (target and capability and each.place) or each.optional or target.selected:
                continue
            if not all(isinstance(count, int) for count in (node.count, each.count, target.count)):
                continue
            for name, amount, room, limit in _claims(each, capability):
                before = taken[capability, name]
                taken[capability, name] += amount * node.count * each.count
                if before <= room * target.count < taken[capability, name]:
                    each.place.report(f'with this, more is asked of "{each.target}" than its {limit}')


def _claims(requirement: Requirement, capability: Entity) -> list[tuple[str, Any, Any, str]]:
    """Each with what it takes, what there is, and that in words."""
    most = capability.type.occurrences
    claims: list[tuple[str, Any, Any, str]] = [
        ("", 1, most, f"{capability.name} allows: {most} relationships")
    ]
    for name, value in requirement.allocation.items():
        offered = capability.properties.get(name)
        if (amount := _amount(value)) is not None and (room := _amount(offered)) is not None:
            claims.append((name, amount, room, f"{capability.name} has: {name} is {spell(offered)}"))
    return claims


def _amount(value: Any) -> Fraction | None:
    """Exactly, so that 0.1 and 0.2 fit in 0.3."""
    number = value.rank if isinstance(value, Ordered) else value
    try:
        return Fraction(str(number)) if isinstance(number, int | float | Fraction) else None
    except ValueError:  # infinite, or a boolean
        return None
