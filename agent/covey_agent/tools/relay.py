"""The agent's end of relay.sh.

A tool writes its call to a slot's file, names the slot on the `calls` pipe, and waits on the slot's bell.
The agent replaces the call with a few shell commands that print the result and exit, then rings.
A warm hook's ops skips the script, and speaks lines of JSON on the `direct` socket (see hooks/shortcut.py).
"""

import asyncio
import itertools
import os
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from shlex import quote

import msgspec

from covey_agent import paths
from covey_agent.hooks.context import HookContext
from covey_agent.hooks.environment import tool_folder
from covey_agent.tools import (  # noqa: F401 (register tools)
    actions,
    leadership,
    machine,
    network,
    relations,
    secrets,
    stacks,
    status,
    storage,
    unit,
)
from covey_agent.tools.tool import TOOLS, NeedsInput, Reply, call_tool
from covey_core import JUJU_VERSION, limits
from covey_system.files import remove_tree, write_program

_SLOTS = 32
_DIRECT_CALL = msgspec.json.Decoder(tuple[str, str, list[str], str | None])
_ABANDONED_SECONDS = 60


class Relay:
    def __init__(self, machine_id: str, group: asyncio.TaskGroup) -> None:
        self._group = group
        self._contexts: dict[str, HookContext] = {}
        self._busy: set[str] = set()
        self._numbers = itertools.count()
        _install_tools(tool_folder(machine_id))
        remove_tree(paths.RELAY)
        paths.RELAY.mkdir(mode=0o700)
        for name in ("calls", *(f"{slot}.bell" for slot in range(_SLOTS))):
            os.mkfifo(paths.RELAY / name, 0o600)
        self._calls = os.open(paths.RELAY / "calls", os.O_RDWR | os.O_NONBLOCK)
        asyncio.get_running_loop().add_reader(self._calls, self._accept)

    async def listen(self) -> None:
        await asyncio.start_unix_server(
            self._converse, paths.RELAY / "direct", limit=limits.HOOK_COMMIT_BYTES
        )

    @contextmanager
    def serving(self, context: HookContext) -> Iterator[None]:
        self._contexts[context.id] = context
        try:
            yield
        finally:
            del self._contexts[context.id]
            self._clear_leftovers(context)

    def is_serving(self, context: str) -> bool:
        return context in self._contexts

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(ConnectionError, ValueError):
            while line := await reader.readline():
                writer.write(msgspec.json.encode(await self._answer_directly(line)) + b"\n")

    async def _answer_directly(self, line: bytes) -> tuple[int, str, str] | None:
        """None, with nothing done, sends the caller to the script."""
        with suppress(msgspec.DecodeError, NeedsInput):
            context_id, name, arguments, stdin = _DIRECT_CALL.decode(line)
            if context := self._contexts.get(context_id):
                return (await call_tool(context, name, arguments, [] if stdin is None else [stdin.encode()]))[
                    :3
                ]
        return None

    def _accept(self) -> None:
        for slot in os.read(self._calls, 4096).decode(errors="replace").split():
            if slot.isdecimal() and slot not in self._busy:
                self._busy.add(slot)
                self._group.create_task(self._serve(slot), name=f"tool {slot}")

    async def _serve(self, slot: str) -> None:
        call, bell = f"{paths.RELAY}/{slot}.call", f"{paths.RELAY}/{slot}.bell"
        with suppress(OSError), open(call, "r+b") as file:
            answer = await self._answer(file.read())
            file.seek(0)
            file.write(answer.replace("\0", "").encode(errors="replace"))
            file.truncate()
        self._busy.discard(slot)
        with suppress(OSError), open(bell, "r+b", buffering=0) as ringing:
            # The next caller gets a new bell, so that it cannot take this one's ring.
            os.mkfifo(f"{bell}.new", 0o600)
            os.rename(f"{bell}.new", bell)
            ringing.write(b"\n")
            os.unlink(call)

    async def _answer(self, request: bytes) -> str:
        try:
            context_id, name, inputs, *arguments, _ = (
                request.decode(errors="replace").partition("\n")[2].split("\0")
            )
        except ValueError:
            return "exit 1\n"
        context = self._contexts.get(context_id)
        if not context:
            return _script(Reply.error("the hook that this context belongs to has ended"))
        files = [
            paths.RELAY / f"{context.id}.{int(number)}" for number in inputs.split() if number.isdecimal()
        ]
        room = limits.HOOK_COMMIT_BYTES - sum(file.stat().st_size for file in files)
        try:
            if room < 0:
                reply = Reply.error(f"the input is larger than {limits.HOOK_COMMIT_BYTES // limits.MIB} MiB")
            else:
                reply = await call_tool(context, name, arguments, [file.read_bytes() for file in files])
        except NeedsInput as need:
            # The tool reads the file itself, so paths and permissions are the caller's. It holds no slot
            # meanwhile, for its input may be the output of another tool.
            number = next(self._numbers)
            copy = f"head -c {room + 1} -- {quote(need.path)} >{paths.RELAY}/{context.id}.{number}"
            return f'{copy} || exit 1\ninputs="$inputs {number}"\ncall "$@"\n'
        for file in files:
            file.unlink(missing_ok=True)
        return _script(reply)

    def _clear_leftovers(self, context: HookContext) -> None:
        """A tool that is killed leaves its input behind, and before it has called, its claim on a slot."""
        for name in os.listdir(paths.RELAY):
            owner, _, kind = name.partition(".")
            with suppress(FileNotFoundError):
                unclaimed = kind == "call" and owner not in self._busy
                if owner == context.id or (
                    unclaimed and os.stat(paths.RELAY / name).st_mtime < time.time() - _ABANDONED_SECONDS
                ):
                    os.unlink(paths.RELAY / name)


def _script(reply: Reply) -> str:
    lines = []
    if reply.stdout or reply.file:
        lines.append(
            f"printf %s {quote(reply.stdout)}" + (f" >{quote(reply.file)} || exit" if reply.file else "")
        )
    if reply.stderr:
        lines.append(f"printf %s {quote(reply.stderr)} >&2")
    return "\n".join([*lines, f"exit {reply.code}\n"])


def _install_tools(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    scripts = {
        "relay": Path(__file__).with_name("relay.sh").read_bytes(),
        # charmhelpers learns Juju's version only by running this.
        "jujud": f"#!/bin/sh\necho {JUJU_VERSION}\n".encode(),
    }
    for name, script in scripts.items():
        write_program(folder / name, script)
    for name in TOOLS:
        with suppress(FileExistsError):
            (folder / name).symlink_to("relay")
