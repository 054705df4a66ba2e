"""Lends a unit's hook context to a process on the machine: `juju-exec`, or the shell of `debug-hooks`.

The visitor, visitor.py, sends a line of JSON, gets the environment when its turn comes, runs its own
program, sends its pid (unless it is a shell) and then its exit code, and
hears whether its writes were accepted.
"""

import asyncio
import fnmatch
import os
import shlex
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

import msgspec

from covey_agent import paths
from covey_agent.hooks.processes import Job
from covey_agent.tools.relay import Relay
from covey_core.documents.logs import entity_tag
from covey_core.errors import CoveyError, NotFound, Refused, suggest
from covey_core.lookups import charm_of
from covey_core.names import application_of
from covey_core.progress import hook_names
from covey_core.records import Unit
from covey_core.state import Records
from covey_system.files import write_program


class Request(msgspec.Struct):
    unit: str
    context: str
    """The visitor's own, if it has one."""
    hooks: list[str] | None
    """For a debugging shell: patterns of the hooks to stop at, or none for all."""


class Visit:
    def __init__(self, unit: str, request: Request, writer: asyncio.StreamWriter) -> None:
        self.unit = unit
        self.hooks = request.hooks
        self.code = asyncio.Future[int]()
        self.job = Job()
        self._writer = writer

    async def lend(self, env: Mapping[str, str], job: Job) -> int:
        self.job = job
        job.stops_by(self._writer.close)
        self._writer.write(msgspec.json.encode({"env": env}) + b"\n")
        return await self.code

    def finish(self, problem: str) -> None:
        if not self._writer.is_closing():
            self._writer.write(msgspec.json.encode({"problem": problem}) + b"\n")
            self._writer.close()


class Visits:
    def __init__(self, view: Records, relay: Relay, on_arrival: Callable[[], None]) -> None:
        self._view = view
        self._relay = relay
        self._on_arrival = on_arrival
        self._waiting: list[Visit] = []

    async def listen(self) -> None:
        _install_programs()
        await asyncio.start_unix_server(self._receive, paths.VISITS)

    def command_for(self, unit: str) -> Visit | None:
        return next((visit for visit in self._waiting if visit.unit == unit and visit.hooks is None), None)

    def debugger_for(self, unit: str, hook: str) -> Visit | None:
        for visit in self._waiting:
            if (
                visit.unit == unit
                and visit.hooks is not None
                and any(fnmatch.fnmatch(hook, p) for p in visit.hooks or "*")
            ):
                return visit
        return None

    def take(self, visit: Visit) -> None:
        self._waiting.remove(visit)

    def turn_away(self, unit: str) -> None:
        for visit in self._waiting:
            if visit.unit == unit:
                visit.finish(f"unit {unit} was removed")

    async def _receive(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            request = msgspec.json.decode(await reader.readline(), type=Request)
            visit = Visit(self._unit(request), request, writer)
        except (CoveyError, ValueError, ConnectionError) as error:
            writer.write(msgspec.json.encode({"problem": str(error)}) + b"\n")
            writer.close()
            return
        self._waiting.append(visit)
        self._on_arrival()
        try:
            if visit.hooks is None:
                pid = int(await reader.readline())  # by when it has been given its job
                visit.job.started(pid)
            code = int(await reader.readline())
        except (ValueError, ConnectionError):
            visit.job.end("its caller hung up")
            code = 1
        visit.code.set_result(code)
        if visit in self._waiting:
            self.take(visit)
            writer.close()

    def _unit(self, request: Request) -> str:
        if self._relay.is_serving(request.context):
            raise Refused("this cannot be used inside a hook, whose end it would wait for")
        units = [unit.id for unit in self._view.all(Unit)]
        found = [name for name in units if request.unit in ("", name, entity_tag(name))]
        if len(found) != 1:
            raise NotFound(f'unit "{request.unit}" not found on this machine{suggest(request.unit, units)}')
        hooks = hook_names(charm_of(self._view, application_of(found[0])).meta)
        for pattern in request.hooks or ():
            if not fnmatch.filter(hooks, pattern):
                raise NotFound(f'{found[0]} has no hook "{pattern}"{suggest(pattern, hooks)}')
        return found[0]


def _install_programs() -> None:
    libraries = shlex.quote(os.environ.get("LD_LIBRARY_PATH", ""))
    visitor = shlex.join(
        [sys.executable, "-I", "-S", str(Path(__file__).with_name("visitor.py")), str(paths.VISITS)]
    )
    script = f'#!/bin/sh\nLD_LIBRARY_PATH={libraries} exec {visitor} "${{0##*/}}" "$@"\n'.encode()
    paths.PROGRAMS.mkdir(exist_ok=True)
    write_program(paths.PROGRAMS / "covey-debug-hooks", script)
    packages, python = (shlex.quote(text) for text in (os.environ.get("PYTHONPATH", ""), sys.executable))
    signaller = (
        f"LD_LIBRARY_PATH={libraries} PYTHONPATH={packages} exec {python} -P -S -m covey_agent.signaller"
    )
    for name in ("covey-signal", "covey-notify"):
        write_program(paths.PROGRAMS / name, f'#!/bin/sh\n{signaller} {name} "$@"\n'.encode())
    for name in ("juju-exec", "juju-run"):
        write_program(paths.PROGRAMS / name, script)
        if os.access("/usr/bin", os.W_OK) and not os.path.lexists(link := Path("/usr/bin", name)):
            link.symlink_to(paths.PROGRAMS / name)  # where charms look for it
