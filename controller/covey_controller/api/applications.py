"""RPCs that add and remove applications, units, machines and relations."""

import msgspec

from covey_controller.api.access import require
from covey_controller.api.offers import consume_command
from covey_controller.api.replies import Command, change, decode, prepared_change, query
from covey_controller.calls import Call
from covey_controller.files import checked_meta
from covey_core import plan
from covey_core.charm import Base
from covey_core.commands import applications, bundles, machines, refresh, relations, removal, units
from covey_core.constraints import parse_constraints
from covey_core.errors import Invalid
from covey_core.records import Offer
from covey_core.reports import bundles as bundle_reports
from covey_core.reports import details
from covey_core.specs import BundleDeployment, Deployment, Refresh
from covey_core.state import Records, Transaction
from covey_proto import client_pb2 as pb


@prepared_change("Deploy")
async def deploy(call: Call, request: pb.SpecRequest) -> Command:
    spec = decode(request.json, Deployment)
    meta = await checked_meta(call.runtime.model(request.model).archives, spec.charm)
    return lambda tx: applications.deploy(tx, spec, meta)


@prepared_change("Refresh")
async def refresh_application(call: Call, request: pb.SpecRequest) -> Command:
    spec = decode(request.json, Refresh)
    meta = await checked_meta(call.runtime.model(request.model).archives, spec.charm)
    return lambda tx: refresh.refresh(tx, spec, meta)


@prepared_change("DeployBundle")
async def deploy_bundle(call: Call, request: pb.SpecRequest) -> Command:
    spec, shelf = decode(request.json, BundleDeployment), call.runtime.model(request.model).archives
    if spec.charms.keys() != spec.bundle.applications.keys():
        raise Invalid("each of the bundle's applications needs its charm")
    metas = {charm.sha256: await checked_meta(shelf, charm) for charm in spec.charms.values()}

    if spec.tickets.keys() != spec.bundle.saas.keys():
        raise Invalid("each of the bundle's saas needs its ticket")
    consumptions = [consume_command(call, ticket, name) for name, ticket in spec.tickets.items()]

    def command(tx: Transaction) -> list[str]:
        for consume in consumptions:
            consume(tx)
        bundles.deploy_bundle(tx, spec, metas)
        if any(isinstance(change.new, Offer) for change in tx.changes()):
            require(call, "admin", request.model)
        return [msgspec.json.encode(one).decode() for one in plan.describe(tx, tx.changes()).changes]

    return command


@query("ExportBundle")
def export_bundle(records: Records, request: pb.ModelRequest) -> object:
    return bundle_reports.export_bundle(records)


@query("DiffBundle")
def diff_bundle(records: Records, request: pb.SpecRequest) -> object:
    return bundle_reports.diff_bundle(records, decode(request.json, BundleDeployment))


@query("ShowApplication")
def show_application(records: Records, request: pb.NameRequest) -> object:
    return details.describe_application(records, request.name)


@query("ShowUnit")
def show_unit(records: Records, request: pb.NameRequest) -> object:
    return details.describe_unit(records, request.name)


@change("AddUnits")
def add_units(tx: Transaction, request: pb.AddUnitsRequest) -> list[str]:
    return units.add_units(tx, request.application, request.count, request.placements, request.attach_storage)


@change("AddMachines")
def add_machines(tx: Transaction, request: pb.AddMachinesRequest) -> list[str]:
    base, constraints = (
        Base.parse(request.base) if request.base else None,
        parse_constraints(request.constraints),
    )
    return machines.add_machines(
        tx, request.count, request.force, request.placement or "new", base, constraints
    )


@change("Integrate")
def integrate(tx: Transaction, request: pb.RelationRequest) -> list[str]:
    return [relations.integrate(tx, request.first, request.second)]


@change("Resolve")
def resolve(tx: Transaction, request: pb.ResolveRequest) -> None:
    units.resolve(tx, request.units, request.retry)


@change("RemoveRelation")
def remove_relation(tx: Transaction, request: pb.RelationRequest) -> None:
    relations.remove_relation(tx, request.first, request.second, request.force)


@change("RemoveUnits")
def remove_units(tx: Transaction, request: pb.RemoveRequest) -> None:
    removal.remove_units(tx, request.names, request.force, request.storage == pb.DESTROY)


@change("RemoveApplications")
def remove_applications(tx: Transaction, request: pb.RemoveRequest) -> None:
    removal.remove_applications(tx, request.names, request.force, request.storage == pb.DESTROY)


@change("RemoveMachines")
def remove_machines(tx: Transaction, request: pb.RemoveRequest) -> None:
    removal.remove_machines(tx, request.names, request.force)
