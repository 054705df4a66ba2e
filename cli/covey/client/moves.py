"""Moving a controller's models to another."""

import time
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

import msgspec

from covey.client.calls import CLOUD_SECONDS, Report, quiet, spec_request
from covey.client.connection import request_id
from covey_core.cloud import Site
from covey_core.documents.moves import MoveInfo, Prospects
from covey_core.errors import NotFound, Refused, Unavailable
from covey_core.moves import MoveRequest, Ticket
from covey_proto import client_pb2 as pb

if TYPE_CHECKING:
    from covey.client.controller import Controller


class Moves:
    """Each `model` is a UUID. Moving one takes a superuser of both controllers."""

    def __init__(self, controller: "Controller") -> None:
        self._controller = controller
        self._connection = controller.connection
        self._stub = controller.connection.stub

    async def check(self, model: str, target: "Controller", *, rename: str = "") -> Prospects:
        """Lists every blocker, and changes nothing."""
        request = await self._request(model, target, rename)
        return await self._connection.read(self._stub.CheckMigration, request, Prospects, CLOUD_SECONDS)

    async def start(self, model: str, target: "Controller", *, rename: str = "") -> str:
        """Returns the move's id. The source carries it out, whatever becomes of this client."""
        request = await self._request(model, target, rename)
        await self._note_sites(model, target)
        return (await self._connection.call(self._stub.Migrate, request, CLOUD_SECONDS)).names[0]

    async def migrate(
        self,
        model: str,
        target: "Controller",
        *,
        rename: str = "",
        timeout: float = 1800,
        report: Report = quiet,
    ) -> MoveInfo:
        """Returns when the target serves the model, and has re-tagged its resources or met a problem.

        Raises `Refused` if the move is blocked or aborted. After the timeout, the move goes on.
        """
        id = await self.start(model, target, rename=rename)
        try:
            async for move in self.watch(id, timeout):
                report(move.message.capitalize() or move.status.capitalize())
                if move.status == "aborted":
                    raise Refused(f'the move was aborted, and model "{move.model}" stays: {move.message}')
                if move.status == "moved" or (move.status == "re-tagging" and move.message):
                    break
        except Unavailable as error:
            raise Unavailable(
                f"{error}\nWhen it is back, it ends the move; see `covey show-migration`."
            ) from None
        if move.status in ("moved", "re-tagging"):
            await self._controller.model_by_uuid(model).info()  # which follows the redirect
        return move

    async def watch(self, id: str, timeout: float) -> AsyncIterator[MoveInfo]:
        """The move as it is now, and after each change."""
        request, deadline = pb.MoveReference(reference=id), time.monotonic() + timeout
        while not request.seen or time.monotonic() < deadline:
            reply = await self._connection.call(self._stub.ListMigrations, request)
            if reply.json != request.seen:
                if not (moves := msgspec.json.decode(reply.json, type=list[MoveInfo])):
                    raise NotFound(f"move {id} not found")
                yield moves[0]
            request.seen = reply.json

    async def all(self) -> list[MoveInfo]:
        """To and from this controller, oldest first."""
        return await self._connection.read(self._stub.ListMigrations, pb.MoveReference(), list[MoveInfo])

    async def abort(self, model: str) -> None:
        await self._connection.call(
            self._stub.AbortMigration, pb.SpecRequest(model=model, request_id=request_id())
        )

    async def claim(self, model: str, *, drop: bool = False) -> None:
        """Serves a copy that awaits word of whose it is; or drops it, without a call to its cloud."""
        await self._connection.call(self._stub.ClaimModel, pb.ClaimRequest(model=model, drop=drop))

    async def _request(self, model: str, target: "Controller", rename: str) -> pb.SpecRequest:
        there = target.connection
        ticket = await there.read(there.stub.AdmitModel, pb.MoveReference(reference=model), Ticket)
        request = spec_request(MoveRequest(await there.route(), ticket, rename))
        request.model, request.request_id = model, request_id()
        return request

    async def _note_sites(self, uuid: str, target: "Controller") -> None:
        """So that `kill-controller` knows where to sweep."""
        from covey.client.clouds import SSH, note_site

        model = self._controller.model_by_uuid(uuid)
        info, known = await model.info(), self._controller.account.sites
        sites = [Site(info.cloud, info.region, info.credential_name)] if info.type != SSH else []
        if any(site.cloud == SSH for site in known):
            hosts = {machine.instance_id for _, machine in (await model.status()).all_machines()}
            sites += [site for site in known if f"{site.cloud}:{site.region}" in hosts]
        for site in sites:
            note_site(target.home, target.uuid, site)
