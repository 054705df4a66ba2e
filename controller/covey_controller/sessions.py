"""Connected agents, and the deltas that keep each one's view current.

A commit only marks keys as dirty. The records are read when the stream is ready to send, so a slow
agent costs a set of keys, and changes that it never needed to see are merged away.
"""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from itertools import takewhile
from typing import NamedTuple

import msgspec

from covey_controller.pacing import Pace
from covey_controller.store.store import Scope
from covey_core import limits
from covey_core.records import Machine
from covey_core.routes import Route
from covey_core.state import Change, Key, Query
from covey_core.view import SHAPING_KINDS, finders, view_queries
from covey_proto import agent_pb2
from covey_proto.records import to_message

_MESSAGE_BYTES = 16_384
_REMEMBERED_CHANGES = 2_000
_LOG_CREDIT_SECONDS = 8


class Tunnel(NamedTuple):
    from_user: AsyncIterator[bytes]
    from_agent: asyncio.Future[AsyncIterator[bytes]]


class Session:
    def __init__(self, machine: str) -> None:
        self.machine = machine
        self.queries: set[Query] = set()
        self.dirty: set[Key] = set()
        self.reset = False
        self.verdicts: list[agent_pb2.Verdict] = []
        self.heartbeat: agent_pb2.Heartbeat | None = None
        self.wake = asyncio.Event()
        self.room = asyncio.Semaphore(limits.UNANSWERED_PER_AGENT)
        """Each request holds a place until its answer is sent. With none left, the stream is not read."""
        self.closed = False
        self.sent_revision = 0
        self.idle_revision = -1
        self.since = time.time()
        self.unit = ""
        self.activity = ""
        self.rebooting = False
        self.leaving = False
        self.invitations: list[str] = []
        self.build = ""
        self.upgrade = agent_pb2.FailedUpgrade()
        self.standby: bytes | None = None
        """As it was last told."""
        self.standing_by = ""

    @property
    def busy(self) -> bool:
        return bool(self.dirty) or self.reset or self.idle_revision < self.sent_revision

    def invite(self, tunnel: str) -> None:
        self.invitations.append(tunnel)
        self.wake.set()

    def report(self, activity: agent_pb2.Activity) -> None:
        self.rebooting, self.leaving = activity.rebooting, activity.leaving
        self.idle_revision = activity.idle_at if activity.HasField("idle_at") else -1
        doing = activity.unit[: limits.STATUS_CHARACTERS], activity.description[: limits.STATUS_CHARACTERS]
        if doing != (self.unit, self.activity):
            (self.unit, self.activity), self.since = doing, time.time()


class Sessions:
    """All the sessions of one model."""

    def __init__(self, scope: Scope) -> None:
        self.by_machine: dict[str, Session] = {}
        self.rebooting: set[str] = set()
        self.left: set[str] = set()
        self.tunnels: dict[tuple[str, str], Tunnel] = {}
        self.commit_turns = asyncio.Semaphore(limits.COMMITS_PER_MODEL)
        self.log_pace = Pace(_LOG_CREDIT_SECONDS)
        self._on_removal: dict[Callable[[], None], str] = {}
        self._standby = b""
        self._scope = scope
        self._audiences: dict[Query, set[Session]] = {}
        self._recent: deque[tuple[int, Key, tuple[Query, ...]]] = deque()
        self._recent_since = scope.revision

    def open(self, machine: str, revision: int) -> Session:
        """`revision` is that of the view that the agent still holds."""
        if previous := self.by_machine.get(machine):
            self.close(previous)
        session = self.by_machine[machine] = Session(machine)
        self.rebooting.discard(machine)
        self.left.discard(machine)
        queries = view_queries(self._scope.committed, machine)
        no_gap = 0 < revision <= self._scope.revision and revision >= self._recent_since
        since = takewhile(lambda change: change[0] > revision, reversed(self._recent)) if no_gap else ()
        missed = {key for _, key, found_by in since if not queries.isdisjoint(found_by)}
        if no_gap and not any(kind in SHAPING_KINDS for kind, _ in missed):
            session.dirty = missed
            self._subscribe(session, queries)
        else:
            session.reset = True
        session.wake.set()
        return session

    def close(self, session: Session) -> None:
        session.closed = True
        session.wake.set()
        self._subscribe(session, set())
        if self.by_machine.get(session.machine) is session:
            del self.by_machine[session.machine]
            if session.rebooting:
                self.rebooting.add(session.machine)
            if session.leaving:
                self.left.add(session.machine)

    @contextmanager
    def until_removed(self, machine: str, end: Callable[[], None]) -> Iterator[None]:
        """For a machine's call outside its stream."""
        self._on_removal[end] = machine
        try:
            yield
        finally:
            del self._on_removal[end]

    def stand_by(self, route: Route | None) -> None:
        """Has every agent keep a second stream open, to the controller that may take the model over."""
        self._standby = msgspec.json.encode(route) if route else b""
        for session in self.by_machine.values():
            session.standing_by = ""
            session.wake.set()

    def publish(self, changes: list[Change]) -> None:
        for key, old, new in changes:
            found_by = finders(old, new)
            for query in found_by:
                for session in self._audiences.get(query, ()):
                    session.dirty.add(key)
                    session.wake.set()
            self._recent.append((self._scope.revision, key, tuple(found_by)))
            if isinstance(old, Machine) and not new:
                self._turn_out(old.id)
        while len(self._recent) > _REMEMBERED_CHANGES:
            self._recent_since = self._recent.popleft()[0]

    def _turn_out(self, machine: str) -> None:
        if session := self.by_machine.get(machine):
            self.close(session)
        for end in [end for end, whose in self._on_removal.items() if whose == machine]:
            end()

    def drain(self, session: Session) -> list[agent_pb2.ToAgent]:
        """All that the agent has yet to hear, as of one revision."""
        messages, size = [agent_pb2.ToAgent(reset=session.reset)], 0
        for record in self._delta(session):
            session.sent_revision = self._scope.revision
            if size > _MESSAGE_BYTES:
                messages[-1].more = True
                messages.append(agent_pb2.ToAgent())
                size = 0
            messages[-1].records.append(record)
            size += record.ByteSize()
        last = messages[-1]
        last.revision = self._scope.revision
        for verdict in session.verdicts:
            last.verdicts.append(verdict)
            session.room.release()
        if session.heartbeat:
            last.heartbeat.sent = session.heartbeat.sent
        if session.invitations:
            last.tunnels.extend(session.invitations)
        if session.standby != self._standby:
            last.takes_logs = True
            last.standby = session.standby = self._standby
        session.dirty, session.reset, session.verdicts, session.heartbeat = set(), False, [], None
        session.invitations = []
        return messages

    def _delta(self, session: Session) -> Iterator[agent_pb2.Record]:
        records, keys = self._scope.committed, session.dirty
        if session.reset or any(kind in SHAPING_KINDS for kind, _ in keys):
            queries = view_queries(records, session.machine)
            for query in queries ^ session.queries:
                keys.update((query[0], record.id) for record in records.find(*query))
            self._subscribe(session, queries)
        for key in keys:
            record = records.get(*key)
            visible = record is not None and not session.queries.isdisjoint(finders(record))
            yield to_message(key, record if visible else None)

    def _subscribe(self, session: Session, queries: set[Query]) -> None:
        for query in session.queries - queries:
            self._audiences[query].discard(session)
            if not self._audiences[query]:
                del self._audiences[query]
        for query in queries - session.queries:
            self._audiences.setdefault(query, set()).add(session)
        session.queries = queries
