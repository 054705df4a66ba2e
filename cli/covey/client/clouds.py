"""The clouds and credentials that this client knows, and changing them here and on a controller."""

import os
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec.structs import replace

from covey.client.home import Home, Known
from covey_core.cloud import Cloud, CloudAccess, Credential, Site, choose_credential, choose_region
from covey_core.documents.details import CloudInfo
from covey_core.errors import AlreadyExists, Invalid, NotFound, Refused, abridge, suggest
from covey_core.names import check_name

if TYPE_CHECKING:
    from covey.client.controller import Controller

LOCAL = "local"
SSH = "ssh"
_LXD_FOLDERS = ("/var/snap/lxd/common/lxd", "/var/lib/lxd", "/var/lib/incus")
_AWS_REGIONS = """
    us-east-1 us-east-2 us-west-1 us-west-2 af-south-1 ap-east-1 ap-east-2 ap-northeast-1 ap-northeast-2
    ap-northeast-3 ap-south-1 ap-south-2 ap-southeast-1 ap-southeast-2 ap-southeast-3 ap-southeast-4
    ap-southeast-5 ap-southeast-6 ap-southeast-7 ca-central-1 ca-west-1 eu-central-1 eu-central-2 eu-north-1
    eu-south-1 eu-south-2 eu-west-1 eu-west-2 eu-west-3 il-central-1 me-central-1 me-south-1 mx-central-1
    sa-east-1 sa-west-1
"""


def built_in(home: Home) -> dict[str, Cloud]:
    """Those that need no `add-cloud`. The region of `ssh` is a host, as in ssh/user@host."""
    named = [folder for name in ("LXD_DIR", "INCUS_DIR") if (folder := os.environ.get(name))]
    sockets = [os.path.abspath(f"{folder}/unix.socket") for folder in named or _LXD_FOLDERS]
    lxd = next(filter(os.path.exists, sockets), sockets[0])
    clouds = (
        Cloud(LOCAL, LOCAL, str(home.cloud_folder(LOCAL))),
        Cloud("lxd", "lxd", f"unix:{lxd}"),
        Cloud(SSH, SSH),
        Cloud("aws", "ec2", regions=dict.fromkeys(_AWS_REGIONS.split(), ""), auth_types=("access-key",)),
    )
    return {cloud.name: cloud for cloud in clouds}


def all_clouds(home: Home, known: Known) -> dict[str, Cloud]:
    return built_in(home) | known.clouds


def cloud_named(home: Home, known: Known, name: str) -> Cloud:
    clouds = all_clouds(home, known)
    if name not in clouds:
        raise NotFound(f'cloud "{name}" not found{suggest(name, clouds)}')
    return clouds[name]


def parse_site(text: str, credential: str = "") -> Site:
    cloud, _, region = text.partition("/")
    return Site(cloud, region, credential)


def access_to(home: Home, site: Site) -> CloudAccess:
    """Fills in the default region, and the default or only credential."""
    known = home.read()
    cloud, held = cloud_named(home, known, site.cloud), known.credentials.get(site.cloud, {})
    usual = known.usual(site.cloud)
    name = choose_credential(site.cloud, site.credential or usual.credential, held)
    region = site.region if cloud.type == SSH else choose_region(cloud, site.region or usual.region)
    return CloudAccess(cloud, region, held.get(name))


def note_site(home: Home, controller: str, site: Site) -> None:
    with home.edit() as known:
        account = known.accounts.get(controller)
        if account and site.cloud != LOCAL and site not in account.sites:
            account.sites.append(site)


def check_cloud(cloud: Cloud) -> None:
    """Asks the cloud nothing."""
    from covey_providers.contract import check_config

    if LOCAL in (check_name("cloud", cloud.name), cloud.type):
        raise Invalid("there is one local cloud, and it cannot be changed")
    check_config(cloud)


def check_credential(cloud: Cloud, credential: Credential) -> None:
    """Asks the cloud nothing."""
    from covey_providers.contract import open_provider, provider_class

    check_name("credential", credential.name)
    taken = provider_class(cloud.type).auth_types
    if (kind := credential.auth_type) not in taken:
        raise Invalid(f'clouds of type {cloud.type} do not take auth-type "{kind}"{suggest(kind, taken)}')
    if cloud.auth_types and kind not in cloud.auth_types:
        raise Invalid(f'"{kind}" is not among the auth-types of "{cloud.name}"; add it with update-cloud')
    open_provider(CloudAccess(cloud, choose_region(cloud, ""), credential))


def set_defaults(home: Home, cloud: str, *, region: str | None = None, credential: str | None = None) -> None:
    """An empty one is unset."""
    with home.edit() as known:
        choose_region(cloud_named(home, known, cloud), region or "")
        if credential:
            _expect(True, "credential", credential, known.credentials.get(cloud, {}), "this client")
        _set_defaults(known, cloud, region, credential)


def adopt(home: Home, cloud: Cloud, credential: Credential, *, overwrite: bool = False) -> bool:
    """Stores a credential of another tool's, and its cloud if that is new. Returns whether it was news."""
    check_name("credential", credential.name)
    with home.edit() as known:
        ours = all_clouds(home, known).get(check_name("cloud", cloud.name))
        if not ours:
            known.clouds[cloud.name] = cloud
        elif (ours.type, ours.endpoint.rstrip("/")) != (cloud.type, cloud.endpoint.rstrip("/")):
            raise AlreadyExists(f'this client has another cloud named "{cloud.name}"')
        held = known.credentials.setdefault(cloud.name, {})
        old, held[credential.name] = held.get(credential.name), credential
        if old and old != credential and not overwrite:
            raise AlreadyExists(f'"{cloud.name}" has another credential "{credential.name}"; see --replace')
    return old != credential


class Clouds:
    """Makes each change on this client, on a controller, or on both.

    Both are checked first. The controller then goes before the client, since its cloud may yet refuse.
    """

    def __init__(self, home: Home, controller: "Controller | None" = None, *, client: bool = True) -> None:
        self.home = home
        self.controller = controller
        self.client = client

    async def on_controller(self) -> dict[str, CloudInfo]:
        return await self.controller.clouds() if self.controller else {}

    async def cloud(self, name: str) -> Cloud:
        """As the client has it, if that is to be changed; or else as the controller does."""
        known, theirs = self.home.read(), await self.on_controller()
        if name in theirs and not (self.client and name in all_clouds(self.home, known)):
            return theirs[name].cloud
        return cloud_named(self.home, known, name)

    async def holders(self, cloud: str, credential: str = "") -> "Clouds":
        """Only those that have the cloud, or this credential for it. If neither does, the client."""
        known, theirs = self.home.read(), (await self.on_controller()).get(cloud)
        if not theirs or (credential and credential not in theirs.credentials):
            return Clouds(self.home)
        held = known.credentials.get(cloud, {}) if credential else all_clouds(self.home, known)
        return Clouds(self.home, self.controller, client=(credential or cloud) in held)

    async def check_held(self, cloud: str, credential: str) -> None:
        if self.client:
            _expect(
                True, "credential", credential, self.home.read().credentials.get(cloud, {}), "this client"
            )
        if self.controller:
            _expect(True, "credential", credential, await self._credentials_there(cloud), self._there)

    async def put_cloud(self, cloud: Cloud, *, update: bool = False) -> list[str]:
        """Returns the models whose suspension that ended."""
        check_cloud(cloud)

        def put(known: Known) -> None:
            _expect(update, "cloud", cloud.name, all_clouds(self.home, known), "this client")
            if update and (old := cloud_named(self.home, known, cloud.name)).type != cloud.type:
                raise Refused(f'cloud "{cloud.name}" must keep its type {old.type}; add it by another name')
            known.clouds[cloud.name] = cloud
            if (usual := known.defaults.get(cloud.name)) and usual.region not in cloud.regions:
                _set_defaults(known, cloud.name, "", None)

        self._rehearse(put)
        resumed = []
        if self.controller:
            _expect(update, "cloud", cloud.name, await self.on_controller(), self._there)
            resumed = await self.controller.put_cloud(cloud)
        self._apply(put)
        return resumed

    async def put_credentials(
        self,
        cloud: str,
        credentials: Sequence[Credential],
        *,
        update: bool = False,
        default_region: str = "",
        default_credential: str = "",
    ) -> list[str]:
        """Returns the models whose suspension that ended. The defaults are the client's."""
        definition = await self.cloud(cloud)
        choose_region(definition, default_region)
        for credential in credentials:
            check_credential(definition, credential)

        def put(known: Known) -> None:
            held = known.credentials.setdefault(cloud_named(self.home, known, cloud).name, {})
            for credential in credentials:
                _expect(update, "credential", credential.name, held, "this client")
                held[credential.name] = credential
            if default_credential:
                _expect(True, "credential", default_credential, held, "this client")
            _set_defaults(known, cloud, default_region or None, default_credential or None)

        self._rehearse(put)
        resumed = []
        if self.controller:
            theirs = await self._credentials_there(cloud)
            for credential in credentials:
                _expect(update, "credential", credential.name, theirs, self._there)
            for credential in credentials:
                resumed += await self.controller.put_credential(cloud, credential)
        self._apply(put)
        return resumed

    async def remove_cloud(self, name: str, *, force: bool = False) -> None:
        """With its credentials. Of a built-in cloud, only what `put_cloud` changed."""

        def remove(known: Known) -> None:
            if cloud_named(self.home, known, name).name not in known.clouds:
                raise Refused(f'cloud "{name}" is built in')
            if not force:
                self._check_unneeded(known, name, None)
            del known.clouds[name]
            if name in built_in(self.home):
                _set_defaults(known, name, "", None)
            else:
                known.credentials.pop(name, None)
                known.defaults.pop(name, None)

        self._rehearse(remove)
        if self.controller:
            _expect(True, "cloud", name, await self.on_controller(), self._there)
            await self.controller.remove_cloud(name)
            self._forget_sites(self.controller.uuid, name, None)
        self._apply(remove)

    async def remove_credential(self, cloud: str, name: str, *, force: bool = False) -> None:
        def remove(known: Known) -> None:
            held = known.credentials.get(cloud_named(self.home, known, cloud).name, {})
            _expect(True, "credential", name, held, "this client")
            if not force:
                self._check_unneeded(known, cloud, name)
            del held[name]
            if not held:
                del known.credentials[cloud]
            if (usual := known.defaults.get(cloud)) and usual.credential == name:
                _set_defaults(known, cloud, None, "")

        self._rehearse(remove)
        if self.controller:
            _expect(True, "credential", name, await self._credentials_there(cloud), self._there)
            await self.controller.remove_credential(cloud, name)
            self._forget_sites(self.controller.uuid, cloud, name)
        self._apply(remove)

    @property
    def _there(self) -> str:
        return f'controller "{self.controller and self.controller.name}"'

    async def _credentials_there(self, cloud: str) -> Collection[str]:
        with suppress(KeyError):
            return (await self.on_controller())[cloud].credentials
        raise NotFound(f'cloud "{cloud}" not found on {self._there}; send it with add-cloud --controller')

    def _rehearse(self, change: Callable[[Known], None]) -> None:
        if self.client:
            change(self.home.read())

    def _apply(self, change: Callable[[Known], None]) -> None:
        if self.client:
            with self.home.edit() as known:
                change(known)

    def _check_unneeded(self, known: Known, cloud: str, credential: str | None) -> None:
        if users := [
            account.name
            for account in known.accounts.values()
            if not (self.controller and self.controller.uuid == account.uuid)
            and any(_uses(site, cloud, credential) for site in account.sites)
        ]:
            raise Refused(
                f"kill-controller would need it to clean up after {abridge(sorted(users))}; "
                "remove it there first with --controller, or give --force"
            )

    def _forget_sites(self, controller: str, cloud: str, credential: str | None) -> None:
        """The controller has let go, so it has no model there."""
        with self.home.edit() as known:
            if account := known.accounts.get(controller):
                account.sites = [site for site in account.sites if not _uses(site, cloud, credential)]


def _uses(site: Site, cloud: str, credential: str | None) -> bool:
    return site.cloud == cloud and credential in (None, site.credential)


def _expect(present: bool, what: str, name: str, held: Collection[str], where: str) -> None:
    if present and name not in held:
        raise NotFound(f'{what} "{name}" not found on {where}{suggest(name, held)}')
    if not present and name in held:
        raise AlreadyExists(f'{what} "{name}" already exists on {where}; use update-{what}')


def _set_defaults(known: Known, cloud: str, region: str | None, credential: str | None) -> None:
    given = {"region": region, "credential": credential}
    changes = {key: value for key, value in given.items() if value is not None}
    if (usual := replace(known.defaults.pop(cloud, Site(cloud)), **changes)) != Site(cloud):
        known.defaults[cloud] = usual
