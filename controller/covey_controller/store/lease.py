"""A process's lease, under which it owns scopes, and its view of the other nodes' leases.

No wall clock has a say. A holder counts its time from before it renews, and the others count theirs from
after they see that renewal, so the holder has always stopped before anybody takes over.
"""

import asyncio
import time
import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

import msgspec
import pymongo
from pymongo import UpdateOne
from pymongo.asynchronous.client_session import AsyncClientSession
from pymongo.errors import PyMongoError

from covey_controller.store.database import Database, Document
from covey_core.documents.nodes import Card
from covey_core.errors import Refused, Unavailable

LEASE_SECONDS = 12.0
SHARED_LEASE_SECONDS = 6.0
"""With other nodes, which are waiting to take over."""
CALL_SECONDS = 2.0
"""For a small call to the database, whose primary may have gone silent."""
_MARGIN_SECONDS = 1.0
_BEATS = 6
"""To a lease."""
_LOOKS = 4
"""At the others, to a beat."""


class Removed(Refused):
    """This node is no longer one of the controller's."""


class Peer(NamedTuple):
    """A node's lease, as it was last read."""

    id: str
    card: Card
    beat: int
    seconds: float
    """How long that beat is good for. Nothing, once the lease is given up or revoked."""
    is_ready: bool
    is_removed: bool
    heard: float

    @property
    def silence(self) -> float:
        return _now() - self.heard

    @property
    def is_prompt(self) -> bool:
        """Whether it is worth sending callers or models there."""
        return self.silence < self.seconds / 2


class Lease:
    def __init__(self, database: Database, node: str) -> None:
        self.node = node
        self.card = Card()
        self.is_ready = False
        self.peers: dict[str, Peer] = {}
        """Every node that there has been, and this one too."""
        self.on_look: Callable[[], None] = lambda: None
        self._database = database
        self._holder = uuid.uuid4().hex
        self._good_until = 0.0
        self._is_abandoned = False
        self._renewed = self._steady_since = 0.0

    @property
    def members(self) -> list[Peer]:
        """This node first."""
        present = (peer for peer in self.peers.values() if not peer.is_removed)
        return sorted(present, key=lambda peer: (peer.id != self.node, peer.card.number))

    @property
    def has_company(self) -> bool:
        return any(
            peer.id != self.node and (peer.seconds or not peer.is_removed) for peer in self.peers.values()
        )

    @property
    def is_good(self) -> bool:
        return not self._is_abandoned and _now() < self._good_until

    async def acquire(self, writer: AsyncClientSession) -> None:
        """Takes over from this node's last process at once, for that process has ended."""
        leases = self._database.leases
        if await leases.find_one({"_id": self.node, "removed": True}):
            await self._revoke({"_id": self.node})
            raise Removed("this node was removed from the controller; its settings are of no more use")
        previous = await leases.find_one_and_update(
            {"_id": self.node},
            {"$set": {"holder": self._holder, "writer": writer.session_id}, "$inc": {"beat": 1}},
            upsert=True,
        )
        if previous:
            await self._end_writer(previous)
        await self.look()
        await self.renew()
        await self.look()

    async def keep(self) -> None:
        """It rides out an election in the database. Meanwhile `check` fails, if that takes long."""
        while True:
            await asyncio.sleep(self._seconds / _BEATS)
            while not await self._renewed_in_time():
                await asyncio.sleep(0.1)

    async def watch(self) -> None:
        while True:
            await asyncio.sleep(self._seconds / _BEATS / (_LOOKS if self.has_company else 2))
            with suppress(PyMongoError):
                await self.look()

    def check(self) -> None:
        if not self.is_good:
            raise Unavailable("the controller has lost touch with its database")

    def abandon(self) -> None:
        """For good, though a renewal may still be on its way."""
        self._is_abandoned = True

    async def give_up(self) -> None:
        """For a process that has stopped acting, so that nobody need wait for it."""
        with pymongo.timeout(CALL_SECONDS):
            await self._revoke({"_id": self.node, "holder": self._holder})

    async def renew(self) -> None:
        began, seconds = _now(), self._seconds
        until = began + seconds - _MARGIN_SECONDS
        self._good_until = min(self._good_until, until)  # the write may land even if the call fails
        fields = {"seconds": seconds, "ready": self.is_ready, "card": msgspec.json.encode(self.card)}
        with pymongo.timeout(seconds / 3):
            result = await self._database.leases.update_one(
                {"_id": self.node, "holder": self._holder, "removed": {"$ne": True}},
                {"$set": fields, "$inc": {"beat": 1}},
            )
        if not result.matched_count:
            raise Unavailable("the controller's lease was taken over")
        if _now() - self._renewed > seconds / 2:
            self._steady_since = _now()
        self._renewed, self._good_until = _now(), until

    async def look(self) -> None:
        with pymongo.timeout(CALL_SECONDS):
            found = await self._database.leases.find({"card": {"$exists": True}}).to_list()
        for lease in found:
            id, known = lease["_id"], self.peers.get(lease["_id"])
            if not known or lease["beat"] >= known.beat:
                self.peers[id] = Peer(
                    id,
                    msgspec.json.decode(lease["card"], type=Card),
                    lease["beat"],
                    lease["seconds"] if lease["holder"] else 0,
                    lease["ready"] and bool(lease["holder"]),
                    lease.get("removed", False),
                    known.heard if known and known.beat == lease["beat"] else _now(),
                )
        self.on_look()

    async def remove(self, node: str) -> None:
        """It cannot renew its lease again, nor get another."""
        await self._database.leases.update_one({"_id": node}, {"$set": {"removed": True}})
        await self.look()

    def has_lapsed(self, node: str) -> bool:
        """After an outage of the database nobody has renewed, so all get a while in which to do so."""
        if node == self.node or not (peer := self.peers.get(node)):
            return False
        is_steady = self._renewed - self._steady_since >= peer.seconds / 4
        return not peer.seconds or (is_steady and peer.silence > peer.seconds)

    async def claim(self, scope: str) -> tuple[int, int]:
        """Raises the scope's epoch, which fences off its last owner. Returns the epoch and the revision."""
        scopes = self._database.scopes
        stored = await scopes.find_one({"_id": scope}, {"notes": False})
        if not stored:
            return 0, 0
        if stored["owner"] not in (self.node, "") and not await self.oust(stored["owner"]):
            raise Unavailable("another controller process holds the lease")
        claimed = await scopes.find_one_and_update(
            *_transfer(scope, stored["epoch"], self.node), {"notes": False}, return_document=True
        )
        if not claimed:
            raise Unavailable("another controller process claimed the model first")
        return claimed["epoch"], claimed["revision"]

    async def oust(self, node: str) -> bool:
        """Revokes a lease that has lapsed. Read the epochs of its scopes first: its node may come back."""
        return self.has_lapsed(node) and await self._revoke({"_id": node, "beat": self.peers[node].beat})

    async def give(self, gifts: Iterable[tuple[str, int, str]]) -> None:
        """Each is a scope that nobody is serving, its epoch, and its next owner."""
        if writes := [UpdateOne(*_transfer(*gift)) for gift in gifts]:
            await self._database.scopes.bulk_write(writes, ordered=False)

    async def owner(self, scope: str) -> str:
        stored = await self._database.scopes.find_one({"_id": scope}, {"owner": True})
        return str(stored["owner"]) if stored else ""

    @property
    def _seconds(self) -> float:
        return SHARED_LEASE_SECONDS if self.has_company else LEASE_SECONDS

    async def _renewed_in_time(self) -> bool:
        try:
            await self.renew()
        except PyMongoError:
            if _now() > self._good_until + 3 * _MARGIN_SECONDS:
                raise
            return False
        return True

    async def _revoke(self, which: Document) -> bool:
        if lease := await self._database.leases.find_one_and_update(which, {"$set": {"holder": ""}}):
            await self._end_writer(lease)
        return bool(lease)

    async def _end_writer(self, lease: Document) -> None:
        """A dead process's open transaction would otherwise hold its locks for a minute."""
        await self._database.client.admin.command("killSessions", [lease["writer"]])


def _transfer(scope: str, epoch: int, owner: str) -> tuple[Document, Document]:
    return {"_id": scope, "epoch": epoch}, {"$set": {"owner": owner}, "$inc": {"epoch": 1}}


def _now() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)  # it goes on while the host sleeps
