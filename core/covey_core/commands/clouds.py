"""The clouds and credentials that a controller may use."""

from collections.abc import Callable

from msgspec.structs import replace

from covey_core.cloud import Cloud, CloudAccess, Credential, Site, choose_credential, choose_region
from covey_core.commands.users import drop_permits
from covey_core.errors import Refused, abridge
from covey_core.names import check_name
from covey_core.permissions import credential_subject
from covey_core.records import CloudEntry, CredentialEntry, Machine, Model, ModelEntry, Tombstone
from covey_core.secrets import Vault, as_text
from covey_core.state import Records, Transaction


def put_cloud(directory: Transaction, cloud: Cloud) -> None:
    old, users = directory.get(CloudEntry, check_name("cloud", cloud.name)), _models_on(directory, cloud.name)
    if old and users and old.cloud.type != cloud.type:
        raise Refused(f'cloud "{cloud.name}" has models, so its type must stay {old.cloud.type}')
    for model in users:
        choose_region(cloud, model.site.region)
    directory.put(CloudEntry(id=cloud.name, cloud=cloud))


def remove_cloud(directory: Transaction, name: str) -> None:
    _check_unused(f'cloud "{directory.need(CloudEntry, name).id}"', _models_on(directory, name))
    directory.drop(CloudEntry, name)
    for credential in credentials_of(directory, name):
        _drop_credential(directory, name, credential)
    _drop_tombstones(directory, name)


def put_credential(directory: Transaction, vault: Vault, cloud: str, credential: Credential) -> None:
    id = f"{directory.need(CloudEntry, cloud).id}/{check_name('credential', credential.name)}"
    sealed = vault.seal(id, {key: value.encode() for key, value in credential.attributes.items()})
    directory.put(CredentialEntry(id=id, auth_type=credential.auth_type, sealed=sealed))


def remove_credential(directory: Transaction, cloud: str, name: str) -> None:
    directory.need(CredentialEntry, f"{cloud}/{name}")
    users = [model for model in _models_on(directory, cloud) if model.site.credential == name]
    _check_unused(f'credential "{name}"', users)
    _drop_credential(directory, cloud, name)
    _drop_tombstones(directory, cloud, name)


def adopt(directory: Transaction, vault: Vault, access: CloudAccess) -> None:
    """Stores what a client brings with a new model.

    It replaces nothing, since other models may rely on that.
    """
    name, credential = access.cloud.name, access.credential
    if not directory.get(CloudEntry, name):
        put_cloud(directory, access.cloud)
    if credential and not directory.get(CredentialEntry, f"{name}/{credential.name}"):
        put_credential(directory, vault, name, credential)
    if open_site(directory, vault, access.site).credential != credential:
        raise Refused(
            f'the controller has another credential of that name for "{name}"; use update-credential'
        )


def readdress(tx: Transaction, address: str) -> None:
    """For new machines. Those that exist keep theirs, so the controller goes on listening there."""
    model = tx.only(Model)
    if address != model.controller_address:
        former = {*model.host_addresses, model.controller_address} if tx.count(Machine) else set()
        tx.put(replace(model, controller_address=address, host_addresses=tuple(sorted(former))))


def choose_site(directory: Records, wanted: Site, usual: Site, may_use: Callable[[Site], bool]) -> Site:
    """Fills in what the user left out: from the controller's own site, or else the only choice."""
    cloud = directory.need(CloudEntry, wanted.cloud or usual.cloud).cloud
    usual, held = (
        usual if usual.cloud == cloud.name else Site(cloud.name),
        [name for name in credentials_of(directory, cloud.name) if may_use(Site(cloud.name, "", name))],
    )
    credential = choose_credential(cloud.name, wanted.credential or usual.credential, held)
    return Site(cloud.name, choose_region(cloud, wanted.region or usual.region), credential)


def open_site(directory: Records, vault: Vault, site: Site) -> CloudAccess:
    cloud, credential = directory.need(CloudEntry, site.cloud).cloud, None
    if site.credential:
        entry = directory.need(CredentialEntry, f"{site.cloud}/{site.credential}")
        credential = Credential(site.credential, entry.auth_type, as_text(vault.open(entry.id, entry.sealed)))
    return CloudAccess(cloud, site.region, credential)


def credentials_of(directory: Records, cloud: str) -> list[str]:
    ids = (entry.id.partition("/") for entry in directory.all(CredentialEntry))
    return sorted(name for owner, _, name in ids if owner == cloud)


def suspend(tx: Transaction, reason: str) -> None:
    """With no reason, lets the model call its cloud again."""
    tx.put(replace(tx.only(Model), suspended=reason))


def bury(directory: Transaction, site: Site, tags: dict[str, str]) -> None:
    directory.put(Tombstone(id=directory.new_id(), tags=tags, site=site, time=directory.now))


def _models_on(directory: Records, cloud: str) -> list[ModelEntry]:
    return [model for model in directory.all(ModelEntry) if model.site.cloud == cloud]


def _check_unused(what: str, models: list[ModelEntry]) -> None:
    if models:
        raise Refused(
            f"{what} is used by {abridge(sorted(model.name for model in models))}; destroy those models first"
        )


def _drop_credential(directory: Transaction, cloud: str, name: str) -> None:
    """With its permit, which would otherwise hold for the next of that name."""
    directory.drop(CredentialEntry, f"{cloud}/{name}")
    drop_permits(directory, "subject", credential_subject(Site(cloud, "", name)))


def _drop_tombstones(directory: Transaction, cloud: str, credential: str | None = None) -> None:
    for tombstone in directory.all(Tombstone):
        if tombstone.site.cloud == cloud and credential in (None, tombstone.site.credential):
            directory.drop(Tombstone, tombstone.id)
