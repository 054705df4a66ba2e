"""A live model as boxes and arrows."""

from collections import Counter
from collections.abc import Iterable

from covey_core.documents.links import Links
from covey_core.documents.status import MachineReport, Status, UnitReport
from covey_core.names import application_of
from covey_formats.drawing import Arrow, Box

_SINGLE_MACHINES = 16
"""With more, those that host the same things share a box."""
_WORST_FIRST = "error", "blocked", "lost", "down", "pending", "waiting", "maintenance", "unknown"


class Thing(Box, frozen=True, kw_only=True):
    kind: str
    names: list[str]
    state: str


def diagram(status: Status, links: Links) -> tuple[list[Thing], list[Arrow]]:
    boxes, ids = list[Thing](), dict[tuple[str, str], str]()

    def add(kind: str, names: list[str], title: str, state: str, detail: str) -> None:
        ids.update({(kind, name): f"n{len(boxes)}" for name in names})
        boxes.append(
            Thing(f"n{len(boxes)}", [title, detail], kind == "offer", kind=kind, names=names, state=state)
        )

    units, hosted = dict[str, list[UnitReport]](), dict[str, set[tuple[str, str]]]()
    for name, unit in status.all_units():
        units.setdefault(application_of(name), []).append(unit)
        hosted.setdefault(unit.machine, set()).add(("application", application_of(name)))
    for name, stack in sorted(links.stacks.items()):
        add("stack", [name], name, _state_of_stack(stack.status), stack.status.lower().replace("_", " "))
        for machine in stack.machines:
            hosted.setdefault(machine, set()).add(("stack", name))
    for name, application in status.applications.items():
        states = [one.workload_status.current for one in units.get(name, ())]
        state = _worst([application.application_status.current, *states])
        add("application", [name], name, state, _tally(states) or "no units")
    for name, offer in status.application_endpoints.items():
        add("offer", [name], name, offer.application_status.current, offer.url)

    machines, groups = dict(status.all_machines()), dict[object, list[str]]()
    for id in machines:
        groups.setdefault(
            id if len(machines) <= _SINGLE_MACHINES else frozenset(hosted.get(id, ())), []
        ).append(id)
    for group in groups.values():
        states = [_state_of_machine(machines[id]) for id in group]
        title = f"machine {group[0]}" if len(group) == 1 else f"{len(group)} machines"
        add("machine", group, title, _worst(states), states[0] if len(group) == 1 else _tally(states))

    def end(name: str) -> tuple[str, str]:
        return "offer" if name in status.application_endpoints else "application", name

    pairs = [(end(one.requirer), end(one.provider), one.interface) for one in links.relations]
    pairs += [
        (("stack", name), end(one), "") for name, stack in links.stacks.items() for one in stack.applications
    ]
    pairs += [(user, ("machine", id), "") for id, users in hosted.items() for user in sorted(users)]
    pairs += [(("machine", id), ("machine", id.partition("/")[0]), "") for id in machines if "/" in id]
    arrows = (Arrow(ids[a], ids[b], label, not label) for a, b, label in pairs if a in ids and b in ids)
    return boxes, [arrow for arrow in dict.fromkeys(arrows) if arrow.source != arrow.target]


def _worst(states: Iterable[str]) -> str:
    return min(states, key=lambda one: _WORST_FIRST.index(one) if one in _WORST_FIRST else len(_WORST_FIRST))


def _tally(states: list[str]) -> str:
    return ", ".join(f"{count} {state}" for state, count in Counter(states).most_common())


def _state_of_machine(machine: MachineReport) -> str:
    return "error" if "error" in machine.machine_status.current else machine.juju_status.current


def _state_of_stack(status: str) -> str:
    if status.endswith("IN_PROGRESS"):
        return "maintenance"
    return "error" if status.startswith("ROLLBACK") or status.endswith("FAILED") else "active"
