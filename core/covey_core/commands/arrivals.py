"""The target's side of a move."""

from collections.abc import Iterator
from contextlib import suppress

from msgspec.structs import replace

from covey_core.cloud import CloudAccess
from covey_core.commands import clouds, departures, users
from covey_core.commands.models import claim_name
from covey_core.errors import Refused
from covey_core.moves import Manifest
from covey_core.records import (
    Arrival,
    CloudEntry,
    Controller,
    CredentialEntry,
    Departure,
    Model,
    ModelEntry,
    User,
)
from covey_core.records.moves import Visitor
from covey_core.secrets import Vault
from covey_core.state import Records, Transaction


def local_name(directory: Records, visitor: Visitor, arrival: Arrival) -> str:
    """Who the visitor is here. A name proves nothing, so without a known key that is a new guest."""
    if visitor.public_key == arrival.sponsor_key and directory.get(User, arrival.sponsor):
        return arrival.sponsor
    for known in directory.find(User, "public_key", visitor.public_key):
        return known.id
    stem = f"{visitor.name.partition('@')[0]:.40}@{arrival.source:.8}"
    return f"{stem}-{visitor.public_key:.8}" if directory.get(User, stem) else stem


def owner_here(directory: Records, manifest: Manifest, arrival: Arrival) -> str:
    owners = (one for one in manifest.visitors if one.name == manifest.model.owner and one.public_key)
    return next((local_name(directory, owner, arrival) for owner in owners), arrival.sponsor)


def access_here(directory: Records, vault: Vault, manifest: Manifest) -> CloudAccess:
    """This controller's own description of a cloud holds, and none of its credentials is replaced."""
    access = manifest.access
    if known := directory.get(CloudEntry, access.cloud.name):
        access = replace(access, cloud=known.cloud)
    if not (credential := access.credential):
        return access
    for name in (credential.name, f"{credential.name:.50}-{manifest.move:.8}"):
        access = replace(access, credential=replace(credential, name=name))
        is_free = not directory.get(CredentialEntry, f"{access.cloud.name}/{name}")
        if is_free or clouds.open_site(directory, vault, access.site) == access:
            break
    return access


def superseded(directory: Records, manifest: Manifest) -> list[Arrival]:
    """A source begins a move only after aborting its last, so what that left here may go."""
    arrivals = directory.find(Arrival, "model", manifest.model.id)
    return [one for one in arrivals if one.source == manifest.source and one.state in ("copying", "whole")]


def name_is_taken(directory: Records, manifest: Manifest, arrival: Arrival) -> bool:
    owner, namesakes = (
        owner_here(directory, manifest, arrival),
        directory.find(ModelEntry, "name", manifest.name),
    )
    return any(entry.owner == owner and entry.id != arrival.model for entry in namesakes)


def blockers(directory: Records, manifest: Manifest, arrival: Arrival) -> Iterator[str]:
    if directory.only(Controller).dying:
        yield "the target is being destroyed"
    if directory.get(ModelEntry, arrival.model) and not superseded(directory, manifest):
        yield "the target holds a copy of this model; `covey models` there shows its state"
    if name_is_taken(directory, manifest, arrival):
        owner = owner_here(directory, manifest, arrival)
        yield f'the target has a model "{owner}/{manifest.name}"; give another name with --rename'


def notes(directory: Records, manifest: Manifest, arrival: Arrival) -> Iterator[str]:
    for visitor in manifest.visitors:
        if not visitor.public_key:
            yield f'"{visitor.name}" has not registered, and so loses access'
        elif not directory.get(User, name := local_name(directory, visitor, arrival)):
            yield f'"{visitor.name}" keeps access, as the guest "{name}", by following the source\'s redirect'


def reserve(
    directory: Transaction, tx: Transaction, vault: Vault, manifest: Manifest, arrival: Arrival
) -> None:
    """Takes all that the model needs, so that activating it cannot fail."""
    if directory.get(ModelEntry, arrival.model) or any(blockers(directory, manifest, arrival)):
        raise Refused("the target has changed since it was checked; try again")
    access = access_here(directory, vault, manifest)
    site, had = access.site, (directory.count(CloudEntry), directory.count(CredentialEntry))
    clouds.adopt(directory, vault, access)
    brought_cloud, brought_credential = (
        directory.count(CloudEntry) > had[0],
        directory.count(CredentialEntry) > had[1],
    )
    owner = owner_here(directory, manifest, arrival)
    claim_name(directory, replace(manifest.model, owner=owner, credential=site.credential), manifest.name)
    directory.put(replace(directory.need(ModelEntry, arrival.model), dormant="arriving"))
    directory.put(replace(arrival, brought_cloud=brought_cloud, brought_credential=brought_credential))
    tx.put(manifest.model)


def activate(directory: Transaction, tx: Transaction, id: str) -> None:
    arrival = directory.need(Arrival, id)
    if arrival.state != "whole":
        raise Refused("the copy of the model is not whole")
    entry, names = directory.need(ModelEntry, arrival.model), _admit_visitors(directory, arrival)
    users.rename_in(tx, lambda user: names.get(user, ""))
    tx.put(
        replace(
            tx.only(Model),
            name=entry.name,
            owner=entry.owner,
            credential=entry.site.credential,
            controller_address=arrival.addresses[0],
            host_addresses=arrival.addresses[1:],
            retagging=True,
        )
    )
    for former in directory.find(Departure, "model", arrival.model):
        directory.drop(Departure, former.id)
    directory.put(replace(entry, dormant=""))
    directory.put(replace(arrival, state="active", visitors=()))


def drop(directory: Transaction, id: str) -> None:
    """It does nothing to a model that is active."""
    arrival = directory.need(Arrival, id)
    if arrival.state not in ("copying", "whole"):
        return
    site = directory.need(ModelEntry, arrival.model).site
    departures.forget(directory, arrival.model)
    directory.put(replace(arrival, state="dropped", visitors=()))
    with suppress(Refused):  # another model has come to use it
        if arrival.brought_credential:
            clouds.remove_credential(directory, site.cloud, site.credential)
        if arrival.brought_cloud and not clouds.credentials_of(directory, site.cloud):
            clouds.remove_cloud(directory, site.cloud)


def _admit_visitors(directory: Transaction, arrival: Arrival) -> dict[str, str]:
    """Returns the name here of each who keeps access."""
    names = {}
    for visitor in (visitor for visitor in arrival.visitors if visitor.public_key):
        name = local_name(directory, visitor, arrival)
        user = directory.get(User, name) or User(
            id=name,
            public_key=visitor.public_key,
            display_name=visitor.display_name,
            created=directory.now,
            disabled=not visitor.is_active,
        )
        directory.put(user)
        if visitor.is_active or not user.is_active:
            names[visitor.name] = name
            for subject, level in visitor.levels.items():
                if subject.partition("/")[0] == arrival.model:
                    users.grant(directory, name, level, subject)
    return names
