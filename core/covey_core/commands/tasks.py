"""Actions and commands that users run on units and machines."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from covey_core.actions import checked_parameters
from covey_core.commands.counters import take_number
from covey_core.documents.tasks import TaskState
from covey_core.errors import Invalid, NotFound, Refused, suggest
from covey_core.lookups import charm_of, find_unit
from covey_core.names import natural
from covey_core.records import Application, Machine, Task, Unit
from covey_core.state import Transaction

TIMED_OUT = "timed out"


def queue_exec(
    tx: Transaction,
    command: str,
    seconds: float,
    *,
    machines: Sequence[str] = (),
    units: Sequence[str] = (),
    applications: Sequence[str] = (),
    all_machines: bool = False,
) -> list[str]:
    """Returns the id of the operation, then those of its tasks, one for each machine or unit."""
    if not command.strip() or "\0" in command:
        raise Invalid("give a command to run")
    if all_machines == bool(machines or units or applications):
        raise Invalid("say where to run: either --all, or any of --unit, --machine and --application")
    hosts = (
        [m for m in tx.all(Machine) if not m.dying]
        if all_machines
        else [tx.need(Machine, m) for m in machines]
    )
    members = [find_unit(tx, name) for name in units]
    for name in applications:
        members += tx.find(Unit, "application", tx.need(Application, name).id)
    blank = _blank(tx, seconds)
    on_machines = [replace(blank, machine=host.id, command=command, parallel=True) for host in hosts]
    on_units = [replace(blank, machine=unit.machine, unit=unit.id, command=command) for unit in members]
    return [blank.operation, *_queue(tx, [*on_machines, *on_units])]


def queue_action(
    tx: Transaction, units: Sequence[str], name: str, parameters: Mapping[str, Any], seconds: float
) -> list[str]:
    """Returns the id of the operation, then those of its tasks. With no `seconds`, they have no deadline."""
    if not units:
        raise Invalid("name a unit to run the action on")
    blank, tasks = _blank(tx, seconds), []
    for unit in (find_unit(tx, name) for name in units):
        actions = charm_of(tx, unit.application).meta.actions
        if name not in actions:
            raise NotFound(f'action "{name}" is not defined for unit "{unit.id}"{suggest(name, actions)}')
        given, parallel = checked_parameters(name, actions[name], parameters), actions[name].parallel
        tasks.append(
            replace(
                blank, machine=unit.machine, unit=unit.id, action=name, parameters=given, parallel=parallel
            )
        )
    return [blank.operation, *_queue(tx, tasks)]


def queue_step(tx: Transaction, machine: str, resource: str, label: str, seconds: float) -> str:
    task = replace(
        _blank(tx, seconds), machine=machine, step=resource, command=f"# for {label}", parallel=True
    )
    return _queue(tx, [task])[0]


def _blank(tx: Transaction, seconds: float) -> Task:
    deadline = tx.now + seconds if seconds else None
    return Task(id="", operation=_number(tx), machine="", enqueued=tx.now, deadline=deadline)


def _queue(tx: Transaction, tasks: Iterable[Task]) -> list[str]:
    by_receiver, ids = {task.unit or task.machine: task for task in tasks}, []
    for receiver in sorted(by_receiver, key=natural):
        ids.append(_number(tx))
        tx.put(replace(by_receiver[receiver], id=ids[-1]))
    return ids


def _number(tx: Transaction) -> str:
    return str(take_number(tx, "task") + 1)


def cancel_tasks(tx: Transaction, ids: Iterable[str]) -> None:
    """A task that is no longer open leaves its agent's view, which makes the agent kill it."""
    for task in {id: tx.need(Task, id) for id in ids}.values():
        if not task.open_on:
            raise Refused(f"task {task.id} has already ended, as {task.state}")
        finish_task(
            tx, task.id, "cancelled" if task.state == "pending" else "aborted", "cancelled by the user"
        )


def report_task(tx: Transaction, id: str, state: TaskState, message: str, started: float) -> None:
    """What the agent says, which may have crossed with a cancellation or a timeout."""
    task = tx.get(Task, id)
    if task and task.state != "completed":
        state_now = "running" if task.open_on else "aborted" if task.state == "cancelled" else task.state
        tx.put(replace(task, state=state_now, started=started))
        if state != "running":
            finish_task(tx, id, state, message)


def finish_task(tx: Transaction, id: str, state: TaskState, message: str = "") -> None:
    task = tx.get(Task, id)
    if task and task.open_on:
        tx.put(replace(task, state=state, message=message, ended=tx.now))
