"""The source's side of a move: it copies the model, decides, and delivers the decision."""

import asyncio
import time
from collections.abc import Awaitable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeVar

import grpc
import msgspec
import structlog
from msgspec.structs import replace

from covey_controller.hosted import HostedModel
from covey_controller.moves import cargo, prospects
from covey_core.cloud import MOVE_TAG
from covey_core.commands import departures
from covey_core.commands.clouds import open_site
from covey_core.commands.leadership import TENURE_SECONDS
from covey_core.documents.moves import Prospects
from covey_core.errors import CoveyError, Refused, TimedOut, Unavailable, abridge
from covey_core.moves import Manifest, Seal, Ticket
from covey_core.names import natural
from covey_core.records import Departure, Model
from covey_core.records.moves import News
from covey_core.routes import Elsewhere, Endpoints, Route
from covey_core.state import Transaction
from covey_proto import client_pb2 as pb
from covey_proto.client_pb2_grpc import HandoverStub
from covey_proto.wire import error_from, open_channel

if TYPE_CHECKING:
    from covey_controller.runtime import Runtime

T = TypeVar("T")

STANDBY_SECONDS = TENURE_SECONDS + 15  # by then, the session of an agent that has hung is over
FROZEN_SECONDS = 15
_CALL_SECONDS = 100
_REDIRECTS = 3
_DRAIN_SECONDS = 300
_CATCH_UP_SECONDS = 1
_DELIVERY_PAUSES = 0.1, 60.0

log = structlog.get_logger()


class Target:
    """The other controller."""

    def __init__(self, route: Route, ticket: Ticket) -> None:
        self.route = route
        self._pems = [text.encode() for text in (route.ca_certificate, ticket.key, ticket.certificate)]
        self._endpoints = Endpoints(route.addresses, route.enrolment_addresses)
        self._channel = open_channel(route.addresses, *self._pems)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._channel.close()

    async def call(self, method: str, request: Any, kind: type[T], seconds: float = _CALL_SECONDS) -> T:
        for _ in range(_REDIRECTS):
            try:
                reply = await getattr(HandoverStub(self._channel), method)(request, timeout=seconds)
                return msgspec.json.decode(reply.json, type=kind)
            except grpc.aio.AioRpcError as failure:
                if not isinstance(error := error_from(failure), Unavailable | TimedOut):
                    raise Refused(f"the target says: {error}") from None
            await self._channel.close()
            self._channel = open_channel(self._endpoints.after(error).api, *self._pems)
            if not isinstance(error, Elsewhere):
                break
        raise Refused(f"the source cannot reach the target at {', '.join(self.route.addresses)}")

    async def prospects(self, model: HostedModel, manifest: Manifest) -> Prospects:
        """Every blocker on both sides, and not just the first."""
        try:
            theirs = await self.call("CheckArrival", _document(manifest), Prospects)
        except Refused as error:
            theirs = Prospects([str(error)], [])
        blockers, notes = (
            [*prospects.blockers(model), *theirs.blockers],
            [*prospects.notes(model), *theirs.notes],
        )
        return replace(theirs, blockers=blockers, notes=notes)


class Attempt:
    """All up to the decision. None of its progress is stored, since a restart aborts it."""

    def __init__(self, runtime: "Runtime", model: HostedModel, target: Target, manifest: Manifest) -> None:
        self.frozen_at = 0.0
        self._runtime = runtime
        self._model = model
        self._target = target
        self._manifest = manifest
        self._loader = cargo.Loader(runtime, model)

    async def run(self) -> None:
        model = self._model
        try:
            self._step("copying the model")
            await self._runtime.store.flush()  # the target must hear of no move that a crash could forget
            route = await self._target.call("PrepareArrival", _document(self._manifest), Route)
            await self._ship()
            self._step("connecting the agents to the target")
            await self._stand_by(route)
            self._step("waiting for calls to the cloud to end")
            model.cloud_is_closed = True
            await self._within(_DRAIN_SECONDS, model.until(lambda: not model.cloud_calls))
            self._step("marking the cloud's resources")
            await self._mark()
            await self._ship()
            self._step("handing over")
            self.frozen_at, model.scope.frozen = time.monotonic(), asyncio.Event()
            seal = await self._within(FROZEN_SECONDS, self._seal())
            await self._runtime.store.run(lambda tx: self._commit(tx, route, seal), self._runtime.directory)
        except Exception as error:
            log.warning("move failed", model=model.uuid, exc_info=not isinstance(error, CoveyError))
            reason = f"while {model.moving}: {error}"
            await self._runtime.store.run(
                lambda tx: departures.abort(tx, self._manifest.move, reason), self._runtime.directory
            )

    def close(self) -> None:
        """For when the decision is durable, or the whole runtime is ending."""
        model = self._model
        self._loader.close()
        if not model.gone:
            model.moving, model.cloud_is_closed = "", False
            model.scope.thaw()
            self._runtime.tell_agents(model)
            self._runtime.revisit(model)
            model.touch()

    def _step(self, step: str) -> None:
        self._model.moving = step
        self._runtime.moves.touch()

    async def _within(self, seconds: float, work: Awaitable[T]) -> T:
        try:
            return await asyncio.wait_for(work, seconds)
        except TimeoutError:
            raise TimedOut(f"that took more than {seconds:g} s") from None

    async def _ship(self, seal: Seal | None = None) -> None:
        held = None
        async for load in self._loader.loads():
            if held:
                await self._target.call("Unload", held, type(None))
            held = load
        assert held
        held.seal = msgspec.json.encode(seal) if seal else b""
        if held.items or seal:
            await self._target.call("Unload", held, type(None))

    async def _stand_by(self, route: Route) -> None:
        """Agents that are here must prove that they can reach the target.

        Those that are away follow later.
        """
        model, sessions = self._model, self._model.sessions.by_machine
        model.sessions.stand_by(route)
        deadline = time.monotonic() + STANDBY_SECONDS + len(sessions) / 50

        def unready() -> list[str]:
            return [
                machine for machine, session in sessions.items() if session.standing_by != route.controller
            ]

        while unready():
            if time.monotonic() > deadline:
                machines, where = abridge(sorted(unready(), key=natural)), ", ".join(route.addresses)
                raise Refused(f"the agents of machines {machines} cannot reach the target at {where}")
            try:
                await asyncio.wait_for(model.until(lambda: not unready()), _CATCH_UP_SECONDS)
            except TimeoutError:
                await self._ship()  # the target needs the keys of those that have just enrolled
                await self._target.call("Unload", pb.Cargo(), type(None))  # and it may have died

    async def _mark(self) -> None:
        model, tags = self._model, self._runtime.tags(self._model.uuid)
        provider, mark = self._runtime.clouds.of(model.record), {MOVE_TAG: self._target.route.controller}
        await model.run(lambda tx: tx.put(replace(tx.only(Model), retagging=True)))
        marking = asyncio.ensure_future(provider.amend(tags, mark))
        try:
            await asyncio.shield(marking)
        finally:
            await asyncio.wait([marking])  # or a mark could land after an abort had cleared it
        if unseen := prospects.missing(
            prospects.creations(model.records), await provider.resources(tags | mark)
        ):
            raise Refused(f"the cloud does not show the mark on {abridge(unseen)}")

    async def _seal(self) -> Seal:
        runtime, model = self._runtime, self._model
        await runtime.store.flush()
        seal = Seal(
            cargo.checksum(runtime, model.records), departures.visitors(runtime.directory.head, model.uuid)
        )
        await self._ship(seal)
        return seal

    def _commit(self, directory: Transaction, route: Route, seal: Seal) -> None:
        model, manifest, runtime = self._model, self._manifest, self._runtime
        access = runtime.clouds.as_used(open_site(directory, runtime.vault, model.record.site))
        now = model.record.name, access, departures.visitors(directory, model.uuid)
        if now != (manifest.model.name, manifest.access, seal.visitors):
            raise Refused("the model's name, credential or grants have changed meanwhile; try again")
        for blocker in prospects.absent_hosts(model):
            raise Refused(blocker)
        departures.commit(directory, manifest.move, route)


async def deliver(runtime: "Runtime", id: str, target: Target, frozen_at: float = 0) -> None:
    """Until the target has acknowledged the decision, and after a commit, until it has no more to tell."""
    began = time.monotonic()
    while (departure := runtime.directory.committed.get(Departure, id)) and not departure.is_finished:
        patience = min(max((time.monotonic() - began) / 10, _DELIVERY_PAUSES[0]), _DELIVERY_PAUSES[1])
        request = pb.Decision(
            commit=departure.decision == "commit", wait=(1 + patience) * departure.delivered
        )
        again = time.monotonic() + patience
        try:
            news = await target.call("Settle", request, News, request.wait + FROZEN_SECONDS)
        except Refused as error:
            await _note_problem(runtime, id, str(error))
        else:
            pause = frozen_at and time.monotonic() - frozen_at
            await runtime.store.run(
                partial(departures.hear, id=id, news=news, pause=pause), runtime.directory
            )
            if departure.delivered:  # not sooner, since agents are then changing over
                await runtime.moves.erase(departure.model)
        if runtime.directory.committed.get(Departure, id) == departure:
            await asyncio.sleep(again - time.monotonic())
    if departure:
        await runtime.moves.erase(departure.model)


async def _note_problem(runtime: "Runtime", id: str, problem: str) -> None:
    def note(directory: Transaction) -> None:
        departure = directory.need(Departure, id)
        directory.put(replace(departure, news=replace(departure.news, problem=problem)))

    with suppress(CoveyError):  # the model has come back
        await runtime.store.run(note, runtime.directory)


def _document(value: object) -> pb.Document:
    return pb.Document(json=msgspec.json.encode(value))
