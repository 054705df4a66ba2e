"""Ships log lines to the controller in batches."""

import asyncio
import logging
import secrets
import time
from collections import deque
from contextlib import suppress

import msgspec

from covey_agent.calls import Calls
from covey_agent.link import Link
from covey_core import limits
from covey_core.documents.logs import STATUS_MODULE, LogLine, entity_tag
from covey_core.errors import CoveyError
from covey_proto.agent_pb2 import LogBatch

_LINGER_SECONDS = 0.25
_BATCH_BYTES = 256 * 1024
_SMALL_BYTES = 8 * 1024
_LINE_OVERHEAD_BYTES = 120

log = logging.getLogger(__name__)


class Logbook:
    def __init__(self, link: Link, calls: Calls, machine: str) -> None:
        self._link = link
        self._calls = calls
        self._machine = machine
        self._lines: deque[LogLine] = deque()
        self._statuses: dict[tuple[str, str], tuple[str, str]] = {}
        self._bytes = 0
        self._dropped = 0
        self._written = 0
        self._shipped = 0
        self._has_lines = asyncio.Event()
        self._hurry = asyncio.Event()
        self._progress = asyncio.Condition()

    def write(self, source: str, level: str, module: str, message: str) -> None:
        """`source` is a unit's name or the machine's number."""
        line = LogLine(time.time(), entity_tag(source), level, module, message[: limits.LOG_LINE_CHARACTERS])
        self._lines.append(line)
        self._written += 1
        self._bytes += _size(line)
        while self._bytes > limits.AGENT_LOG_BACKLOG_BYTES:
            self._bytes -= _size(self._lines.popleft())
            self._dropped += 1
        self._has_lines.set()
        if self._bytes > _BATCH_BYTES:
            self._hurry.set()

    def status(self, source: str, kind: str, state: str, message: str = "") -> None:
        """Adds to the history of a status, if it has changed."""
        if self._statuses.get((source, kind)) != (state, message):
            self._statuses[source, kind] = state, message
            self.write(source, "INFO", f"{STATUS_MODULE}.{kind}", f"{state}: {message}")

    async def flush(self) -> None:
        """Returns when the lines written so far are stored, whatever a chatty daemon adds meanwhile."""
        wanted = self._written
        async with self._progress:
            while self._shipped < wanted:
                self._hurry.set()
                await self._progress.wait()

    async def ship_forever(self) -> None:
        while True:
            await self._has_lines.wait()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._hurry.wait(), _LINGER_SECONDS)
            batch = LogBatch(id=secrets.token_hex(8), lines=msgspec.json.encode(self._take()))
            taken = self._written - len(self._lines)
            # The few lines of a usual hook are not worth a second connection.
            by_stream = len(batch.lines) < _SMALL_BYTES and self._link.takes_logs
            try:
                await (self._link if by_stream else self._calls).write_logs(batch)
            except CoveyError as error:
                log.warning("the controller refused log lines: %s", error)
            async with self._progress:
                self._shipped = taken
                self._progress.notify_all()

    def _take(self) -> list[LogLine]:
        lines, rest = [], self._bytes - _BATCH_BYTES
        if self._dropped:
            message = f"{self._dropped} log lines were dropped: they came faster than they could be sent"
            lines.append(LogLine(time.time(), entity_tag(self._machine), "WARNING", "covey.agent", message))
            self._dropped = 0
        while self._lines and self._bytes > rest:
            lines.append(self._lines.popleft())
            self._bytes -= _size(lines[-1])
        if not self._lines:
            self._has_lines.clear()
            self._hurry.clear()
        return lines


def _size(line: LogLine) -> int:
    return len(line.message) + _LINE_OVERHEAD_BYTES
