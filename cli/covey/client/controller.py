"""A controller, as a client sees it."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from covey.client.calls import CLOUD_SECONDS, Report, encode, fate, quiet, spec_request
from covey.client.connection import CALL_SECONDS, Connection, request_id
from covey.client.home import Account, Home
from covey.client.model import Model
from covey_core.cloud import Cloud, Credential, Resource
from covey_core.documents.details import CloudInfo
from covey_core.documents.nodes import NodeInfo
from covey_core.documents.status import ModelInfo
from covey_core.errors import NotFound, TimedOut, Unavailable
from covey_core.names import ambiguous, pick
from covey_core.options import Setting, Value
from covey_core.routes import Moved
from covey_core.specs import Publication
from covey_proto import client_pb2 as pb
from covey_proto.values import to_messages

if TYPE_CHECKING:
    from covey.client.moves import Moves
    from covey.client.users import Users

_GLANCE_SECONDS = 1.5
_CHECK_SECONDS = 0.1


class Controller:
    def __init__(self, account: Account, home: Home | None = None) -> None:
        self.home = home or Home()
        self.account = account
        self.uuid = account.uuid
        self.name = account.name
        self.connection = Connection(account, self.home)
        self._stub = self.connection.stub

    async def __aenter__(self) -> Self:
        if self.account.site:
            try:
                await self.connection.reach(_GLANCE_SECONDS)
            except Unavailable:
                await self._find_again()
        return self

    async def _find_again(self) -> None:
        from covey.client.finding import present_endpoints

        endpoints = await present_endpoints(self.account, self.home)
        if not endpoints or set(endpoints.api) == set(self.account.api_endpoints):
            return
        self.account.endpoints = endpoints
        self.connection.aim(self.account)
        await self.connection.reach()
        with self.home.edit() as known:
            if self.uuid in known.accounts:
                known.accounts[self.uuid].endpoints = endpoints

    async def __aexit__(self, *exception: object) -> None:
        await self.connection.close()

    @property
    def moves(self) -> "Moves":
        from covey.client.moves import Moves

        return Moves(self)

    @property
    def users(self) -> "Users":
        from covey.client.users import Users

        return Users(self.connection)

    async def models(self, reference: str = "") -> list[ModelInfo]:
        """All the models, or those that a name, UUID or UUID prefix could mean."""
        request = pb.ListModelsRequest(controller_name=self.name, reference=reference)
        return await self.connection.read(self._stub.ListModels, request, list[ModelInfo])

    async def model(self, reference: str) -> Model:
        """The one model with this name, OWNER/NAME, UUID or UUID prefix."""
        try:
            found = await self.models(reference)
        except Moved as moved:
            await (connection := self.connection.for_model()).follow(moved)
            return Model(connection, moved.model)
        if len(found) > 1:
            raise ambiguous(reference, [f"model {info.name} ({info.model_uuid})" for info in found])
        names = {
            i.model_uuid: i.name if "/" in reference else i.short_name for i in found or await self.models()
        }
        return self.model_by_uuid(pick("model", reference, names))

    def model_by_uuid(self, uuid: str) -> Model:
        """Asks the controller nothing, so a wrong UUID shows only at the first call."""
        return Model(self.connection.for_model(), uuid)

    async def add_model(
        self,
        name: str,
        *,
        cloud: str = "",
        credential: str = "",
        config: Mapping[str, Value] = {},
        keep_unknown: bool = False,
    ) -> Model:
        """`cloud` is CLOUD[/REGION].

        The controller is given any cloud or credential that only this client has.
        """
        request = pb.AddModelRequest(
            request_id=request_id(),
            name=name,
            cloud=cloud,
            credential=credential,
            config=to_messages(config),
            keep_unknown_keys=keep_unknown,
        )
        if cloud or credential:
            from covey.client.clouds import access_to, note_site, parse_site

            site = parse_site(cloud or self.account.cloud, credential)
            held = (await self.clouds()).get(site.cloud)
            if not held or site.cloud in self.home.read().credentials:
                with suppress(*([NotFound] if held else [])):  # the controller may have it all the same
                    access = access_to(self.home, site)
                    request.access, site = encode(access), access.site
            note_site(self.home, self.uuid, site)
        return self.model_by_uuid(
            (await self.connection.call(self._stub.AddModel, request, CLOUD_SECONDS)).names[0]
        )

    async def nodes(self, seconds: float = CALL_SECONDS) -> list[NodeInfo]:
        return await self.connection.read(self._stub.ListNodes, pb.ModelRequest(), list[NodeInfo], seconds)

    async def until_nodes(self, condition: Callable[[list[NodeInfo]], bool], seconds: float = 1800) -> None:
        deadline = time.monotonic() + seconds
        while not condition(await self.nodes(seconds)):
            if time.monotonic() > deadline:
                raise TimedOut(f"the controller's nodes did not settle in {seconds:g} s; see `covey nodes`")
            await asyncio.sleep(_CHECK_SECONDS)

    async def clouds(self) -> dict[str, CloudInfo]:
        return await self.connection.read(self._stub.ListClouds, pb.ModelRequest(), dict[str, CloudInfo])

    async def put_cloud(self, cloud: Cloud) -> list[str]:
        """Adds or replaces it. Returns the models whose suspension that ended."""
        return await self._change(self._stub.PutCloud, spec_request(cloud))

    async def put_credential(self, cloud: str, credential: Credential) -> list[str]:
        """Adds or replaces it, if the cloud accepts it. Returns the models whose suspension that ended."""
        return await self._change(
            self._stub.PutCredential, pb.CredentialRequest(cloud=cloud, credential=encode(credential))
        )

    async def remove_cloud(self, cloud: str) -> None:
        await self._change(self._stub.RemoveCloud, pb.CredentialRequest(cloud=cloud))

    async def remove_credential(self, cloud: str, name: str) -> None:
        await self._change(self._stub.RemoveCredential, pb.CredentialRequest(cloud=cloud, name=name))

    async def model_defaults(self) -> dict[str, Setting]:
        """The config that new models start with."""
        return await self.connection.read(self._stub.GetModelDefaults, pb.ConfigRequest(), dict[str, Setting])

    async def set_model_defaults(
        self, values: Mapping[str, Value] = {}, *, reset: Sequence[str] = ()
    ) -> None:
        request = pb.ConfigRequest(request_id=request_id(), values=to_messages(values), reset=reset)
        await self.connection.call(self._stub.SetModelDefaults, request)

    async def publish(
        self,
        charm: Path | str,
        *,
        channels: Sequence[str] = (),
        revision: int | None = None,
        resources: Mapping[str, Path | str] = {},
        report: Report = quiet,
    ) -> tuple[str, int]:
        """Puts a charm in the catalog. Returns its name and revision."""
        stored = await self.model_by_uuid("").charms.get(Path(charm), resources=resources, report=report)
        request = spec_request(Publication(stored, tuple(channels), revision))
        request.request_id = request_id()
        (release,) = (await self.connection.call(self._stub.Publish, request)).names
        return stored.name, int(release.rpartition("/")[2])

    async def unpublish(self, name: str, *, revision: int | None = None) -> None:
        """Applications keep their own copies."""
        await self.connection.call(
            self._stub.Unpublish, pb.UnpublishRequest(request_id=request_id(), name=name, revision=revision)
        )

    async def cloud_resources(self, *, orphans: bool = False) -> list[Resource]:
        """All that carries this controller's tag, from its clouds themselves; or only what it has no record
        of.
        """
        return await self.model_by_uuid("").cloud_resources(orphans=orphans)

    async def destroy_models(
        self,
        *,
        in_use: bool = False,
        force: bool = False,
        destroy_storage: bool = False,
        release_storage: bool = False,
        timeout: float = 1800,
    ) -> None:
        """The first half of destroying a controller: every model goes, and no more can be added."""
        request = pb.DestroyControllerRequest(
            request_id=request_id(),
            all_models=in_use,
            force=force,
            storage=fate(destroy_storage, release_storage),
        )
        for uuid in (await self.connection.call(self._stub.DestroyController, request)).names:
            await self.model_by_uuid(uuid).wait_until_gone(timeout)

    async def _change(self, method: Callable[..., Awaitable[pb.Names]], request: Any) -> list[str]:
        request.request_id = request_id()
        return list((await self.connection.call(method, request, CLOUD_SECONDS)).names)
