"""Who leads an application."""

from collections.abc import Callable

from covey_core.commands.counters import take_number
from covey_core.names import natural
from covey_core.records import Leadership, Unit
from covey_core.state import Records, Transaction

PROMISE_SECONDS = 30.0
"""How long ops trusts a true answer from `is-leader`."""
TENURE_SECONDS = 45.0
"""How long a leader stays after its last heartbeat: a promise, and room to miss two beats."""
_LEADERS_BEAT_SECONDS = 5.0
_OTHERS_BEAT_SECONDS = 30.0


def heartbeat_seconds(view: Records, machine: str) -> float:
    """Heartbeats are most of what idle agents cost a controller, and only a leader's promise needs many."""
    return _LEADERS_BEAT_SECONDS if view.has(Leadership, "machine", machine) else _OTHERS_BEAT_SECONDS


def appoint(tx: Transaction, unit: Unit) -> None:
    term = take_number(tx, "term") + 1
    tx.put(Leadership(id=unit.application, unit=unit.id, machine=unit.machine, term=term))


def successor(
    records: Records, application: str, reachable: Callable[[str], bool] = lambda machine: True
) -> Unit | None:
    """The oldest unit that can be reached; one that is staying, if there is one."""
    units = [unit for unit in records.find(Unit, "application", application) if reachable(unit.machine)]
    return min(units, key=lambda unit: (unit.dying, natural(unit.id)), default=None)


def hand_over(tx: Transaction, term: Leadership, unit: Unit | None) -> None:
    """Ends a term whose promise has run out or was given up."""
    if tx.get(Leadership, term.id) != term:
        return
    if unit and tx.get(Unit, unit.id):
        appoint(tx, unit)
    elif heir := successor(tx, term.id):
        appoint(tx, heir)
    else:
        tx.drop(Leadership, term.id)
