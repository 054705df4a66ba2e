"""Whether a model has settled, and if not, why."""

from collections.abc import Callable, Iterator, Mapping

from covey_core.ingress import wanted_ingress
from covey_core.records import Leadership, Machine, Model, Storage, Task, Unit, UnitStatus
from covey_core.records.offers import Inbound, Offer, Outbound
from covey_core.reports import blockers, stacks
from covey_core.reports.status import Presence
from covey_core.state import Records


def failures(records: Records) -> Iterator[str]:
    """A suspension, and units in error that nobody has yet told what to do."""
    if reason := records.only(Model).suspended:
        yield f"the model is suspended: {reason}"
    yield from stacks.failures(records)
    for status in records.find(UnitStatus, "health", "failed"):
        answer = records.need(Unit, status.id).resolution
        if status.failure and not (answer and answer.failure == status.failure.id):
            output = "".join(f"\n  | {line}" for line in status.failure.output.splitlines())
            yield f"{status.id} is in error: {status.failure.message}{output}"


def may_react(
    records: Records, agents: Mapping[str, Presence], application: str, is_expected: Callable[[Machine], bool]
) -> bool:
    """For another model's `wait`, which a machine that is broken or long away must not hold up."""
    for unit in records.find(Unit, "application", application):
        machine, agent = records.need(Machine, unit.machine), agents.get(unit.machine)
        if agent.busy if agent else not machine.problem and is_expected(machine):
            return True
    return False


def pending_work(records: Records, agents: Mapping[str, Presence]) -> Iterator[str]:
    """Work of every other kind shows here, since it either keeps an agent busy or waits for one."""
    for machine in records.all(Machine):
        agent = agents.get(machine.id)
        if machine.problem:
            yield f"machine {machine.id}: {machine.problem}"
        elif machine.dying:
            yield f"machine {machine.id} is being removed, and awaits {blockers.of_machine(records, machine)}"
        elif not machine.instance or not machine.public_key:
            yield f"machine {machine.id} is starting"
        elif machine.ingress != wanted_ingress(records, machine.id):
            yield f"the firewall of machine {machine.id} is being changed"
        elif not agent:
            yield f"the agent of machine {machine.id} is not connected"
        elif agent.unit:
            yield f"{agent.unit} is {agent.activity}"
        elif agent.busy:
            yield f"machine {machine.id} has changes to act on"
        elif records.has(Task, "open_on", machine.id):
            yield f"machine {machine.id} is running a task"
    yield from stacks.pending_work(records)
    for storage in records.all(Storage):
        if storage.unsettled:
            yield f"storage {storage.id}: {storage.problem or 'the cloud has yet to act'}"
    for leadership in records.all(Leadership):
        if not records.get(Unit, leadership.unit):
            yield f"{leadership.id} awaits a new leader"
    for outbound in records.all(Outbound):
        if outbound.problem or outbound.ended or not outbound.joined:
            cause = outbound.problem or "the offering side has yet to hear of a change"
            yield f"relation {outbound.id}, with {outbound.saas}: {cause}"
    for inbound in records.all(Inbound):
        if inbound.problem and not inbound.suspended:
            yield f"relation {inbound.id}, of offer {inbound.offer}: {inbound.problem}"
    yield from (f"offer {offer.id} is being removed" for offer in records.all(Offer) if offer.dying)
    if (model := records.only(Model)).dying:
        yield f"the model is being destroyed: {model.problem}".removesuffix(": ")
