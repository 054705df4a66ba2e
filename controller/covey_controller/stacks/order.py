"""The order in which a template's resources are visited, as far as its text tells."""

import graphlib
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from functools import lru_cache

from covey_core.stacks.behaviours.wiring import ASSOCIATION, FLOATING, PORT
from covey_formats.heat import Template
from covey_formats.heat.expressions import calls_in

_ATTRIBUTES = ("get_attr", "Fn::GetAtt")
_REFERENCES = ("get_resource", "Ref")


@lru_cache(maxsize=64)
def order_of(template: Template) -> list[str]:
    """What a resource names comes first, which spares the walk a deep recursion."""
    reads = {name: _named(template, name, _ATTRIBUTES) for name in template.resources}
    refers = {name: _named(template, name, _REFERENCES) for name in template.resources}
    needs = {
        name: [*(one for one in definition.depends_on if one in reads), *reads[name], *refers[name]]
        for name, definition in template.resources.items()
    }
    for graph in (_with_holders(template, needs, reads, refers), needs):
        with suppress(graphlib.CycleError):
            return list(graphlib.TopologicalSorter(graph).static_order())
    return list(needs)


def _named(template: Template, name: str, functions: Collection[str]) -> list[str]:
    calls = (call for one in template.resources[name].expressions for call in calls_in(one))
    given = (call.arguments for call in calls if call.name in functions)
    named = (one[0] if isinstance(one, list) and one else one for one in given)
    return [one for one in named if isinstance(one, str) and one in template.resources]


def _with_holders(
    template: Template, needs: dict[str, list[str]], reads: dict[str, list[str]], refers: dict[str, list[str]]
) -> dict[str, list[str]]:
    """Without networks, a port's address is its server's, so whatever reads it comes after that server."""
    types = {name: definition.type for name, definition in template.resources.items()}
    users: dict[str, list[str]] = defaultdict(list)
    for name, references in refers.items():
        for one in references:
            users[one].append(name)

    def holders(name: str) -> list[str]:
        ties = [one for one in users[name] if types[one] == ASSOCIATION]
        ports = [one for each in (name, *ties) for one in (each, *refers[each]) if types[one] == PORT]
        found = (one for port in ports for one in users[port] if types[one] != FLOATING)
        return [*ties, *(one for one in found if name not in reads[one])]

    return {
        name: [*needed, *(h for one in reads[name] if types[one] in (PORT, FLOATING) for h in holders(one))]
        for name, needed in needs.items()
    }
