"""The part of a status that some patterns pick out."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from msgspec.structs import replace

from covey_core.documents.status import MachineReport, Status, UnitReport
from covey_core.names import application_of


def filtered(status: Status, patterns: Sequence[str]) -> Status:
    """A unit is picked by its own, its application's or its machine's name, or by its state.

    It brings along its application, its machine, and its principal or subordinates.
    """

    def matches(*words: str) -> bool:
        return any(fnmatchcase(word, pattern) for word in words for pattern in patterns)

    def is_picked(name: str, unit: UnitReport) -> bool:
        states = unit.workload_status.current, unit.juju_status.current
        places = unit.machine, unit.machine.partition("/")[0]
        own = matches(name, application_of(name), *places, *states)
        return own or any(is_picked(*one) for one in unit.subordinates.items())

    def pruned(machines: dict[str, MachineReport]) -> dict[str, MachineReport]:
        inner = {id: replace(one, containers=pruned(one.containers)) for id, one in machines.items()}
        return {
            id: one
            for id, one in inner.items()
            if id in used or one.containers or matches(id, id.partition("/")[0], one.juju_status.current)
        }

    applications = {
        name: replace(one, units={id: unit for id, unit in one.units.items() if is_picked(id, unit)})
        for name, one in status.applications.items()
    }
    units = dict(replace(status, applications=applications).all_units())
    used, shown = {unit.machine for unit in units.values()}, set(map(application_of, units))
    applications = {name: one for name, one in applications.items() if name in shown or matches(name)}
    return replace(
        status,
        applications=applications,
        machines=pruned(status.machines),
        application_endpoints={
            name: one for name, one in status.application_endpoints.items() if matches(name)
        },
        offers={name: one for name, one in status.offers.items() if one.application in applications},
    )
