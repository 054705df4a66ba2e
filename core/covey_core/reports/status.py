"""Builds a model's status from its records and from what its connected agents are doing."""

from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from typing import Protocol

from msgspec.structs import replace

from covey_core import JUJU_VERSION
from covey_core.charm import DEFAULT_SPACE, Endpoint
from covey_core.constraints import spell_constraints
from covey_core.documents.base import since_text
from covey_core.documents.status import (
    ApplicationReport,
    ControllerReport,
    EndpointReport,
    InterfaceReport,
    MachineReport,
    MachineSummary,
    ModelInfo,
    ModelReport,
    OfferReport,
    RelationReport,
    SaasReport,
    Status,
    StatusInfo,
    UnitReport,
)
from covey_core.errors import abridge
from covey_core.lookups import (
    charm_of,
    in_order,
    live_offers,
    offered_endpoints,
    relations_in_order,
    units_in_order,
)
from covey_core.records import (
    Application,
    ApplicationStatus,
    Machine,
    Model,
    Stack,
    Storage,
    Unit,
    UnitStatus,
    Workload,
)
from covey_core.records.offers import Inbound, Offer, Outbound, Saas
from covey_core.reports import blockers, stacks
from covey_core.reports.storage import list_storage
from covey_core.state import Records
from covey_core.view import leader_term

_SEVERITY = ("unknown", "terminated", "active", "waiting", "maintenance", "blocked", "error")


class Presence(Protocol):
    """A connected agent. None of this is stored."""

    since: float
    unit: str
    activity: str

    @property
    def busy(self) -> bool:
        """Whether it has work, or has yet to consider a change."""


def build_status(
    records: Records,
    agents: Mapping[str, Presence],
    controller: str,
    now: float,
    rebooting: Collection[str] = (),
) -> Status:
    model, reporter = records.only(Model), _Reporter(records, agents, rebooting)
    return Status(
        model=ModelReport(
            model.name, "iaas", controller, model.cloud, JUJU_VERSION, _model_status(model), model.region
        ),
        machines={m.id: reporter.machine(m) for m in in_order(records.all(Machine)) if not m.host},
        applications={one.id: reporter.application(one) for one in in_order(records.all(Application))},
        controller=ControllerReport(f"{datetime.fromtimestamp(now, UTC):%H:%M:%SZ}"),
        storage=list_storage(records) if records.count(Storage) else None,
        application_endpoints={saas.id: reporter.saas(saas) for saas in in_order(records.all(Saas))},
        offers={offer.id: reporter.offer(offer) for offer in live_offers(records)},
    )


def describe_model(records: Records, controller_uuid: str, controller_name: str) -> ModelInfo:
    model = records.only(Model)
    return ModelInfo(
        name=f"{model.owner}/{model.name}",
        short_name=model.name,
        model_uuid=model.id,
        model_type="iaas",
        controller_uuid=controller_uuid,
        controller_name=controller_name,
        is_controller=model.is_controller,
        owner=model.owner,
        cloud=model.cloud,
        type=model.cloud_type,
        region=model.region,
        credential_name=model.credential,
        life="dying" if model.dying else "alive",
        status=_model_status(model),
        agent_version=JUJU_VERSION,
        unit_count=records.count(Unit),
        machines={m.id: MachineSummary(m.instance.cores if m.instance else 0) for m in records.all(Machine)},
    )


def unit_workload(records: Records, unit: str) -> Workload:
    return records.need(UnitStatus, unit).shown


def application_workload(records: Records, name: str) -> Workload:
    """What the leader set, or until it does, the worst of the units."""
    status = records.get(ApplicationStatus, name)
    if status and status.workload:
        return status.workload
    workloads = [unit_workload(records, unit.id) for unit in units_in_order(records, name)]
    unknown = Workload("unknown", "", records.only(Model).created)
    return max(workloads, key=lambda workload: _SEVERITY.index(workload.state), default=unknown)


def charm_revision(records: Records, application: Application) -> int:
    """A store's number for it, or else the model's own."""
    revision = application.origin.revision
    return charm_of(records, application.id).revision if revision is None else revision


def charm_label(records: Records, application: Application) -> str:
    name = charm_of(records, application.id).meta.name
    return (
        f"local:{name}-{charm_revision(records, application)}"
        if application.origin.source == "local"
        else name
    )


def opened_ports(records: Records, unit: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(str(port.range) for port in records.need(UnitStatus, unit).ports))


def endpoint_reports(endpoints: Mapping[str, Endpoint]) -> dict[str, EndpointReport]:
    return {name: EndpointReport(one.interface, one.role) for name, one in endpoints.items()}


def _model_status(model: Model) -> StatusInfo:
    state = "suspended" if model.suspended else "destroying" if model.dying else "available"
    return StatusInfo(state, model.suspended or model.problem, since_text(model.created))


class _Reporter:
    def __init__(self, records: Records, agents: Mapping[str, Presence], rebooting: Collection[str]) -> None:
        self._records = records
        self._agents = agents
        self._rebooting = rebooting

    def machine(self, machine: Machine) -> MachineReport:
        since, instance, agent = since_text(machine.since), machine.instance, self._agents.get(machine.id)
        if agent:
            state, message = "started", agent.unit and f"{agent.unit} holds the lock: {agent.activity}"
        elif machine.id in self._rebooting:
            state, message = "rebooting", ""
        elif machine.public_key and machine.dying:
            state, message = "stopped", ""
        elif machine.public_key:
            state, message = "down", "agent is not communicating with the server"
        else:
            state, message = "pending", ""
        cloud_state = "provisioning error" if machine.problem else "running" if instance else "pending"
        report = MachineReport(
            StatusInfo(state, message, since, JUJU_VERSION if agent else "", _life(machine.dying)),
            StatusInfo(cloud_state, machine.problem or (instance.remark if instance else ""), since),
            instance_id="pending",
            display_name=machine.stack,
            constraints=spell_constraints(machine.constraints),
            containers={
                c.id: self.machine(c) for c in in_order(self._records.find(Machine, "host", machine.id))
            },
            waiting_for=blockers.of_machine(self._records, machine),
        )
        if not instance:
            return report
        return replace(
            report,
            instance_id=instance.id,
            kind=instance.kind,
            hostname=instance.hostname,
            dns_name=instance.reachable_at,
            ip_addresses=tuple(filter(None, (instance.public_address, instance.address))),
            base=instance.base,
            hardware=f"arch={instance.arch} cores={instance.cores}"
            + (instance.zone and f" availability-zone={instance.zone}"),
            network_interfaces={instance.interface: InterfaceReport((instance.address,), instance.mac, True)},
        )

    def application(self, application: Application) -> ApplicationReport:
        records, name = self._records, application.id
        meta, status = charm_of(records, name).meta, records.get(ApplicationStatus, name)
        relations, principals = dict[str, list[RelationReport]](), set[str]()
        for relation in relations_in_order(records, name):
            scope, waiting = (
                "container" if relation.contained else "global",
                blockers.of_relation(records, relation),
            )
            report = RelationReport(relation.far(name).application, relation.interface, scope, waiting)
            relations.setdefault(relation.near(name).endpoint, []).append(report)
            principals |= {relation.principal} - {"", name}
        return ApplicationReport(
            charm=charm_label(records, application),
            charm_origin=application.origin.source,
            charm_name=meta.name,
            charm_rev=charm_revision(records, application),
            charm_channel=application.origin.channel,
            exposed=bool(application.exposure),
            application_status=_info(application_workload(records, name)),
            base=application.base or next(iter(meta.bases), None),
            life=_life(application.dying),
            relations=relations,
            subordinate_to=tuple(sorted(principals)),
            units={unit.id: self._unit(unit) for unit in units_in_order(records, name) if not unit.principal},
            version=status.version if status else "",
            endpoint_bindings=dict.fromkeys(("", *meta.endpoints, *meta.extra_bindings), DEFAULT_SPACE),
            stack=next((_stack_status(stack) for stack in records.find(Stack, "application", name)), None),
            waiting_for=blockers.of_application(records, application),
        )

    def offer(self, offer: Offer) -> OfferReport:
        records, connections = self._records, in_order(self._records.find(Inbound, "offer", offer.id))
        problems = [f"relation {one.id}: {one.problem}" for one in connections if one.problem]
        return OfferReport(
            offer.application,
            charm_label(records, records.need(Application, offer.application)),
            endpoint_reports(offered_endpoints(records, offer)),
            len(connections),
            len(connections) - len(problems),
            abridge(problems, 2, "; "),
        )

    def saas(self, saas: Saas) -> SaasReport:
        records, relations = self._records, dict[str, list[str]]()
        for relation in relations_in_order(records, saas.id):
            relations.setdefault(relation.near(saas.id).endpoint, []).append(
                relation.far(saas.id).application
            )
        problems = {saas.problem, *(one.problem for one in records.find(Outbound, "saas", saas.id))}
        problem = "; ".join(sorted(problems - {""}))
        return SaasReport(
            saas.url,
            endpoint_reports(saas.endpoints),
            StatusInfo("error" if problem else saas.state, problem),
            _life(saas.dying),
            relations,
            blockers.of_saas(records, saas),
        )

    def _unit(self, unit: Unit) -> UnitReport:
        records, agent = self._records, self._agents.get(unit.machine)
        machine, failure = records.need(Machine, unit.machine), records.need(UnitStatus, unit.id).failure
        if not agent and machine.id in self._rebooting:
            state, message = "rebooting", ""
        elif not agent:
            state, message = (
                ("lost", "agent is not communicating") if machine.public_key else ("allocating", "")
            )
        elif agent.unit == unit.id:
            state, message = "executing", agent.activity
        elif agent.unit and not failure:
            state, message = "idle", f"machine {machine.id} is busy with {agent.unit}"
        else:
            state, message = "idle", ""
        since = since_text(agent.since if agent else machine.since)
        return UnitReport(
            workload_status=_info(unit_workload(records, unit.id), failure.output if failure else ""),
            juju_status=StatusInfo(state, message, since, JUJU_VERSION if agent else "", _life(unit.dying)),
            machine=machine.id,
            leader=bool(leader_term(records, unit)),
            open_ports=opened_ports(records, unit.id),
            public_address=machine.instance.reachable_at if machine.instance else "",
            subordinates={
                one.id: self._unit(one) for one in in_order(records.find(Unit, "principal", unit.id))
            },
            waiting_for=blockers.of_unit(records, unit, connected=agent is not None),
        )


def _stack_status(stack: Stack) -> StatusInfo:
    return StatusInfo(stack.status, stacks.summary(stack).status_reason, since_text(stack.updated))


def _info(workload: Workload, output: str = "") -> StatusInfo:
    return StatusInfo(workload.state, workload.message, since_text(workload.since), output=output)


def _life(dying: bool) -> str:
    return "dying" if dying else ""
