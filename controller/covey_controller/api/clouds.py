"""RPCs on clouds, credentials, and what the clouds hold."""

import asyncio
from collections.abc import Iterable

from msgspec.structs import replace

from covey_controller.api.access import (
    model_admin,
    model_maker,
    reader,
    rpc,
    superuser,
    writer,
)
from covey_controller.api.replies import change, decode, document, run_once
from covey_controller.calls import Call
from covey_controller.runtime import Runtime
from covey_controller.sites import check_not_local, try_access
from covey_core.cloud import CREATION_TAG, MODEL_TAG, Cloud, CloudAccess, Credential, Instance, Resource, Site
from covey_core.commands import clouds, errands, machines, users
from covey_core.documents.details import CloudInfo
from covey_core.errors import Denied, Refused, abridge
from covey_core.permissions import credential_subject, may
from covey_core.records import (
    CloudEntry,
    Controller,
    CredentialEntry,
    Machine,
    Model,
    ModelEntry,
    NetworkObject,
    Storage,
)
from covey_core.records.directory import Readdress, Resume
from covey_core.state import Records, Transaction
from covey_proto import client_pb2 as pb
from covey_providers.contract import provider_class


def check_credential_use(call: Call, site: Site) -> None:
    """A credential is for the user who brought it, and for superusers."""
    directory = call.runtime.directory.head
    is_held = directory.get(CredentialEntry, f"{site.cloud}/{site.credential}")
    if is_held and not may(directory, call.user, "admin", credential_subject(site)):
        raise Denied(f'credential "{site.credential}" is another user\'s; add your own, under another name')


def own_credential(call: Call, directory: Transaction, site: Site) -> None:
    """To be called before the credential is stored."""
    check_credential_use(call, site)
    if site.credential and not directory.get(CredentialEntry, f"{site.cloud}/{site.credential}"):
        users.grant(directory, call.user.id, "admin", credential_subject(site))


@rpc("Client.ListClouds", model_maker)
async def list_clouds(call: Call, request: pb.ModelRequest) -> pb.Document:
    directory = call.runtime.directory.committed

    def auth_types(cloud: str) -> dict[str, str]:
        names = [
            name
            for name in clouds.credentials_of(directory, cloud)
            if may(directory, call.user, "admin", credential_subject(Site(cloud, "", name)))
        ]
        return {name: directory.need(CredentialEntry, f"{cloud}/{name}").auth_type for name in names}

    return document(
        {entry.id: CloudInfo(entry.cloud, auth_types(entry.id)) for entry in directory.all(CloudEntry)}
    )


@rpc("Client.PutCloud", superuser)
async def put_cloud(call: Call, request: pb.SpecRequest) -> pb.Names:
    cloud = decode(request.json, Cloud)
    check_not_local(call.runtime, cloud)
    provider_class(cloud.type)
    hosted = _served_on(call.runtime.directory.committed, cloud.name)
    addresses = {
        site: await try_access(call.runtime, replace(call.runtime.clouds.access(site), cloud=cloud))
        for site in {entry.site for entry in hosted}
    }
    for address in addresses.values():
        await call.runtime.listen_on(address)

    def put(directory: Transaction) -> None:
        clouds.put_cloud(directory, cloud)
        for site, address in addresses.items():
            there = (entry.id for entry in _served_on(directory, cloud.name) if entry.site == site)
            errands.send(directory, Readdress(address), there)

    await run_once(call, request.request_id, put, call.runtime.directory)
    return await _resume(call, (entry.id for entry in hosted))


def _served_on(directory: Records, cloud: str) -> list[ModelEntry]:
    return [entry for entry in directory.all(ModelEntry) if entry.site.cloud == cloud and not entry.dormant]


@rpc("Client.PutCredential", model_maker)
async def put_credential(call: Call, request: pb.CredentialRequest) -> pb.Names:
    """The cloud must accept it, wherever a model would use it."""
    runtime, credential = call.runtime, decode(request.credential, Credential)
    cloud = runtime.directory.committed.need(CloudEntry, request.cloud).cloud
    on_cloud = _served_on(runtime.directory.committed, cloud.name)
    hosted = [entry for entry in on_cloud if entry.site.credential == credential.name]
    check_credential_use(call, site := Site(cloud.name, "", credential.name))
    runtime.clouds.open(CloudAccess(cloud, "", credential))
    for region in {entry.site.region for entry in hosted}:
        await try_access(call.runtime, CloudAccess(cloud, region, credential))

    def put(directory: Transaction) -> None:
        own_credential(call, directory, site)
        clouds.put_credential(directory, runtime.vault, cloud.name, credential)

    await run_once(call, request.request_id, put, runtime.directory)
    return await _resume(call, (entry.id for entry in hosted))


async def _resume(call: Call, uuids: Iterable[str]) -> pb.Names:
    runtime = call.runtime
    models = (records.only(Model) for records in (await runtime.records_of(uuids, Model)).values())
    suspended = {model.id: model.name for model in models if model.suspended}

    def send(directory: Transaction) -> None:
        errands.send(directory, Resume(), (uuid for uuid in suspended if directory.get(ModelEntry, uuid)))

    if suspended:
        await runtime.store.run(send, runtime.directory)
    await runtime.until_errands_are_done()
    return pb.Names(names=suspended.values())


@rpc("Client.RemoveCloud", superuser)
async def remove_cloud(call: Call, request: pb.CredentialRequest) -> pb.Names:
    return await run_once(
        call, request.request_id, lambda tx: clouds.remove_cloud(tx, request.cloud), call.runtime.directory
    )


@rpc("Client.RemoveCredential", model_maker)
async def remove_credential(call: Call, request: pb.CredentialRequest) -> pb.Names:
    check_credential_use(call, Site(request.cloud, "", request.name))
    which = request.cloud, request.name
    return await run_once(
        call, request.request_id, lambda tx: clouds.remove_credential(tx, *which), call.runtime.directory
    )


@rpc("Client.CloudResources", reader)
async def cloud_resources(call: Call, request: pb.ResourcesRequest) -> pb.Document:
    return document(await _resources(call.runtime, request.model, request.orphans))


async def check_none_newer(call: Call, model: str = "") -> None:
    """After a restore, a sweep would take what was made since the backup, of which the user may not know."""
    runtime = call.runtime
    directory = runtime.directory.committed
    copies = await runtime.records_of([model] if model else (e.id for e in directory.all(ModelEntry)), Model)
    is_restored = directory.only(Controller).restored or any(c.only(Model).restored for c in copies.values())
    if is_restored and (newer := await _resources(runtime, model, True)):
        raise Refused(
            "the cloud holds resources that are newer than the backup: "
            f"{abridge(f'{one.kind} {one.id}' for one in newer)}; add --force to destroy those too"
        )


async def _resources(runtime: Runtime, model: str, orphans: bool) -> list[Resource]:
    entries = runtime.directory.committed.all(ModelEntry)
    tags, sites = runtime.tags(model), {entry.site for entry in entries if model in ("", entry.id)}
    listings = await asyncio.gather(*(runtime.clouds.at(site).resources(tags) for site in sites))
    found = {(resource.kind, resource.id): resource for listing in listings for resource in listing}.values()
    # After the cloud has answered, so that nothing made meanwhile passes for an orphan.
    tagged, kinds = (
        {resource.tags.get(MODEL_TAG, "") for resource in found},
        (Machine, Storage, NetworkObject),
    )
    copies = await runtime.records_of(filter(None, tagged), Model, *kinds) if orphans else {}
    known = {
        uuid: {"", *(one.creation for one in records if isinstance(one, kinds))}
        for uuid, records in copies.items()
    }

    def is_wanted(resource: Resource) -> bool:
        return resource.tags.get(CREATION_TAG, "") not in known.get(resource.tags.get(MODEL_TAG, ""), ())

    return list(filter(is_wanted, found))


@rpc("Client.RetryProvisioning", writer)
async def retry_provisioning(call: Call, request: pb.RemoveRequest) -> pb.Names:
    model = call.runtime.model(request.model)
    failed = [model.records.need(Machine, id) for id in request.names] or [
        m for m in model.records.all(Machine) if m.problem
    ]
    for machine in failed:
        if not machine.problem:
            raise Refused(f"machine {machine.id} has no provisioning error")
    await _resume(call, [model.uuid])
    for machine in failed:
        call.runtime.provisioner.poke(model, machine.id)
    return pb.Names(names=[machine.id for machine in failed])


@change("AddHost", model_admin)
def add_host(tx: Transaction, request: pb.HostRequest) -> list[str]:
    return [
        machines.add_manual_machine(tx, request.creation, decode(request.instance, Instance), request.force)
    ]


@rpc("Client.InstallScript", model_admin)
async def install_script(call: Call, request: pb.NameRequest) -> pb.Document:
    """For a user's own host. It reaches the controller by the controller's route to it."""
    runtime, model = call.runtime, call.runtime.model(request.model)
    machine = model.records.need(Machine, request.name)
    if machine.role != "manual" or not machine.instance:
        raise Refused(f"machine {machine.id} was not added by SSH")
    address = await runtime.clouds.at(model.record.site).address_for(machine.instance.address)
    await runtime.listen_on(address)
    await model.run(
        lambda tx: tx.put(
            replace(record := tx.only(Model), host_addresses=tuple({*record.host_addresses, address}))
        )
    )
    agent = runtime.settings.agent_config(model.uuid, machine.id, machine.creation, address, runtime.doors)
    return document(await runtime.clouds.install_script(agent, awaited=True))
