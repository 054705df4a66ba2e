"""A model's status as tables."""

from collections import Counter
from collections.abc import Iterator

from covey.commands.output import printable, table
from covey_core.documents.status import RelationReport, Status, StatusInfo, StorageListing
from covey_core.names import application_of


def everything(status: Status, with_relations: bool, with_storage: bool) -> str:
    model = status.model
    summary = [
        model.name,
        model.controller,
        "/".join(filter(None, (model.cloud, model.region))),
        model.model_status.current,
        status.controller.timestamp,
    ]
    tables = [table(("Model", "Controller", "Cloud", "Status", "Timestamp"), [summary])]
    if reason := model.model_status.message:
        tables.append(printable(f"The model is {model.model_status.current}: {reason}"))
    if status.application_endpoints:
        tables.append(_saas(status))
    if status.applications:
        tables += [_applications(status), _units(status)]
    if stacks := [
        [name, one.stack.current, one.stack.message] for name, one in status.applications.items() if one.stack
    ]:
        tables.append(table(("Stack of", "Status", "Message"), stacks))
    if status.machines:
        tables.append(machines(status))
    if status.offers:
        tables.append(_offers(status))
    if with_relations:
        tables.append(_relations(status))
    if with_storage and status.storage:
        tables.append(storage(status.storage))
    if waiting := list(_removals(status)):
        tables.append(table(("Being removed", "Waiting for"), waiting))
    for name, unit in status.all_units():
        if output := unit.workload_status.output:
            tables.append(
                printable("\n  | ".join([f"{name}: {unit.workload_status.message}", *output.splitlines()]))
            )
    if not (status.applications or status.machines or status.application_endpoints):
        tables.append(f'Model "{model.name}" is empty.')
    return "\n\n".join(tables)


def machines(status: Status) -> str:
    rows = (
        [
            id,
            _state(machine.juju_status),
            machine.dns_name,
            machine.instance_id,
            machine.base or "",
            machine.kind,
            "; ".join(
                filter(
                    None, (machine.display_name, machine.juju_status.message, machine.machine_status.message)
                )
            ),
        ]
        for id, machine in status.all_machines()
    )
    return table(("Machine", "State", "Address", "Inst id", "Base", "Kind", "Message"), rows)


def storage(listing: StorageListing) -> str:
    rows = (
        [
            one.storage,
            *((one.attachments and one.attachments.units) or [""]),
            listing.storage[one.storage].kind,
            one.pool,
            f"{one.size}M",
            one.status.current,
            one.status.message,
        ]
        for one in (*listing.filesystems.values(), *listing.volumes.values())
    )
    return table(("Storage", "Unit", "Type", "Pool", "Size", "Status", "Message"), rows)


def _removals(status: Status) -> Iterator[tuple[str, str]]:
    relations = [
        (f"{name}:{endpoint} {one.related_application}", one)
        for name, endpoint, one in _all_relations(status)
    ]
    machines = [(f"machine {id}", machine) for id, machine in status.all_machines()]
    for things in (
        status.application_endpoints.items(),
        status.applications.items(),
        status.all_units(),
        relations,
        machines,
    ):
        yield from ((name, thing.waiting_for) for name, thing in things if thing.waiting_for)


def _all_relations(status: Status) -> Iterator[tuple[str, str, RelationReport]]:
    for name, application in status.applications.items():
        for endpoint, relations in application.relations.items():
            yield from ((name, endpoint, relation) for relation in relations)


def _applications(status: Status) -> str:
    scales = Counter(application_of(name) for name, _ in status.all_units())
    rows = (
        [
            name,
            application.version,
            application.application_status.current + (" (dying)" if application.life else ""),
            scales[name],
            application.charm_name,
            application.charm_channel,
            application.charm_rev,
            "yes" if application.exposed else "no",
            application.application_status.message,
        ]
        for name, application in status.applications.items()
    )
    return table(("App", "Version", "Status", "Scale", "Charm", "Channel", "Rev", "Exposed", "Message"), rows)


def _saas(status: Status) -> str:
    rows = (
        [
            name,
            one.application_status.current + " (dying)" * bool(one.life),
            one.url,
            one.application_status.message,
        ]
        for name, one in status.application_endpoints.items()
    )
    return table(("SAAS", "Status", "URL", "Message"), rows)


def _offers(status: Status) -> str:
    rows = (
        [
            name,
            offer.application,
            f"{offer.active_connected_count}/{offer.total_connected_count}",
            ",".join(offer.endpoints),
            ",".join(one.interface for one in offer.endpoints.values()),
            offer.message,
        ]
        for name, offer in status.offers.items()
    )
    return table(("Offer", "App", "Connected", "Endpoints", "Interfaces", "Message"), rows)


def _units(status: Status) -> str:
    rows = (
        [
            "  " * bool(status.applications[application_of(name)].subordinate_to) + name + "*" * unit.leader,
            unit.workload_status.current,
            _state(unit.juju_status),
            unit.machine,
            unit.public_address,
            ",".join(unit.open_ports),
            (f"({unit.juju_status.message}) " if unit.juju_status.message else "")
            + unit.workload_status.message,
        ]
        for name, unit in status.all_units()
    )
    return table(("Unit", "Workload", "Agent", "Machine", "Public address", "Ports", "Message"), rows)


def _relations(status: Status) -> str:
    rows = (
        [f"{name}:{endpoint}", one.related_application, one.interface]
        for name, endpoint, one in _all_relations(status)
    )
    return table(("Endpoint", "Related to", "Interface"), rows)


def _state(info: StatusInfo) -> str:
    return f"{info.current} ({info.life})" if info.life else info.current
