"""Which node serves which model. A scope's `owner` in the database is the one truth of that."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

import pymongo
import structlog
from pymongo.errors import PyMongoError

from covey_controller.hosted import HostedModel
from covey_controller.store.database import Document
from covey_controller.store.lease import CALL_SECONDS, LEASE_SECONDS
from covey_controller.store.shared import DIRECTORY
from covey_core.errors import CoveyError, Unavailable
from covey_core.records import ModelEntry
from covey_core.routes import Elsewhere

if TYPE_CHECKING:
    from covey_controller.runtime import Runtime

_SURVEY_SECONDS = 0.25
_SETTLING_SECONDS = 3.0
"""A node gets models only once it has been serving for so long, and so none if it keeps failing."""
_LOADS_AT_ONCE = 16
_AGENTS_A_ROUND = 100
_MODELS = {"_id": {"$ne": DIRECTORY}}

log = structlog.get_logger()


class Placer:
    def __init__(self, runtime: "Runtime") -> None:
        self._runtime = runtime
        self._lease = runtime.store.lease
        self._scopes = runtime.store.database.scopes
        self._ready_since: dict[str, float] = {}

    async def place_forever(self) -> None:
        while True:
            await asyncio.sleep(_SURVEY_SECONDS if len(self._lease.peers) > 1 else 1)
            if len(self._lease.peers) > 1 and self._lease.is_good:
                with suppress(PyMongoError):  # if that lasts, the lease ends the runtime
                    await self._survey()

    async def counts(self) -> Counter[str]:
        """Of each node's models."""
        stages: list[Document] = [{"$match": _MODELS}, {"$group": {"_id": "$owner", "count": {"$sum": 1}}}]
        with pymongo.timeout(CALL_SECONDS):
            return Counter({one["_id"]: one["count"] async for one in await self._scopes.aggregate(stages)})

    async def take_up(self) -> None:
        """Loads what is this node's, and not yet in its memory."""
        runtime, store, turns = self._runtime, self._runtime.store, asyncio.Semaphore(_LOADS_AT_ONCE)
        with pymongo.timeout(CALL_SECONDS):
            own = await self._scopes.distinct("_id", _MODELS | {"owner": self._lease.node})
        await store.flush()  # a model that this process has just added is then in its memory
        await store.catch_up()

        async def load(id: str) -> None:
            async with turns, runtime.moves.lock(id):
                if not runtime.directory.committed.get(ModelEntry, id):
                    await runtime.moves.erase_locked(id)
                elif not runtime.holds(id):
                    with pymongo.timeout(10 * LEASE_SECONDS):
                        scope = await store.load(id)
                    runtime.adopt(scope)

        missing = [id for id in own if not runtime.holds(id)]
        for failure in await asyncio.gather(*map(load, missing), return_exceptions=True):
            if failure:
                raise failure

    async def redirect(self, model: str) -> CoveyError:
        """For a caller who asks after a model that this process does not hold."""
        with suppress(PyMongoError), pymongo.timeout(CALL_SECONDS):
            owner = self._lease.peers.get(await self._lease.owner(model))
            if owner and owner.id != self._lease.node and owner.is_prompt:
                return Elsewhere(owner.card.door)
        return Unavailable("the model is passing to another of the controller's nodes")

    async def _survey(self) -> None:
        runtime, lease = self._runtime, self._lease
        await runtime.store.catch_up()
        counts = await self.counts()
        for node in [node for node in counts if lease.has_lapsed(node)]:
            await self._share_out(node, counts)
        if counts[lease.node] != len(runtime.models) + len(runtime.moves.dormant):
            await self.take_up()
        if lapsed := any(map(lease.has_lapsed, lease.peers)):
            runtime.moves.take_up_strays()
        for node in (node for node, peer in list(lease.peers.items()) if lapsed and peer.seconds):
            with pymongo.timeout(CALL_SECONDS):
                await lease.oust(node)  # also one with no models, so that all agree that it is gone
        await self._shed(counts)

    async def _share_out(self, node: str, counts: Counter[str]) -> None:
        lease, gifts = self._lease, []
        heirs = [peer.id for peer in lease.members if peer.is_ready and peer.is_prompt] or [lease.node]
        with pymongo.timeout(CALL_SECONDS):
            scopes = await self._scopes.find(_MODELS | {"owner": node}).sort("_id").to_list()
            if not await lease.oust(node):
                return
            for scope in scopes:
                heir = min(heirs, key=lambda heir: (counts[heir], heir))
                counts[heir] += 1
                gifts.append((scope["_id"], scope["epoch"], heir))
            await lease.give(gifts)
        del counts[node]
        log.info("shared out a node's models", node=lease.peers[node].card.number, models=len(gifts))

    async def _shed(self, counts: Counter[str]) -> None:
        """Only the fullest node gives, so that two never fill the same gap."""
        runtime, lease, now = self._runtime, self._lease, time.monotonic()
        ready = (peer.id for peer in lease.members if peer.is_ready and peer.is_prompt)
        self._ready_since = {node: self._ready_since.get(node, now) for node in ready}
        takers = [node for node, since in self._ready_since.items() if now - since > _SETTLING_SECONDS]

        def fullness(node: str) -> tuple[int, str]:
            return counts[node], node

        if not takers or max(self._ready_since, key=fullness) != lease.node:
            return
        gifts = []
        for model in self._movable():
            if counts[taker := min(takers, key=fullness)] + 1 >= counts[lease.node]:
                break
            counts.update({taker: 1, lease.node: -1})
            runtime.let_go(model)
            gifts.append((model.uuid, model.scope.epoch, taker))
        if gifts:
            await runtime.store.flush()
            try:
                with pymongo.timeout(CALL_SECONDS):
                    await lease.give(gifts)
            finally:
                runtime.check_calls()
            log.info("handed models over", models=[id for id, _, _ in gifts])

    def _movable(self) -> Iterator[HostedModel]:
        """Those with the fewest agents, which must all connect anew; and none that a move would disturb."""
        agents = 0
        for model in sorted(self._runtime.models.values(), key=lambda one: len(one.sessions.by_machine)):
            is_busy = model.gone or model.moving or model.cloud_calls or model.sessions.tunnels
            if agents < _AGENTS_A_ROUND and not is_busy and not model.record.retagging:
                agents += len(model.sessions.by_machine) + 1
                yield model
