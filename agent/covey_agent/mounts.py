"""Puts the machine's storage where its charms expect it."""

import asyncio
import os
import signal
import subprocess
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import msgspec

from covey_agent import paths
from covey_agent.disks import ready_device
from covey_core.errors import CoveyError
from covey_core.records import Storage
from covey_core.state import Records

_GRACE_SECONDS = 5


class Mounts:
    """What is mounted is listed in a file that, like the mounts, outlives the agent but not a reboot."""

    def __init__(self, view: Records) -> None:
        self._view = view
        exists = paths.MOUNTS.exists()
        self._mounted = msgspec.json.decode(paths.MOUNTS.read_bytes(), type=dict[str, str]) if exists else {}
        self._leaving: set[str] = set()
        self._busy = asyncio.Lock()

    @property
    def stale(self) -> bool:
        return self._mounted != {location: held.source for location, held in self._wanted().items()}

    async def follow_view(self, unit: str | None = None) -> None:
        """Raises only for storage of the given unit, or with "" of a stack, so that its user says why."""
        async with self._busy:
            wanted = self._wanted()
            for location, source in list(self._mounted.items()):
                if location not in wanted or wanted[location].source != source:
                    await _unmount(location)
                    del self._mounted[location]
                    self._save()
            for held in (wanted[location] for location in wanted.keys() - self._mounted.keys()):
                with suppress(*([] if held.unit == unit else [CoveyError, OSError])):
                    await self._mount(held)

    @asynccontextmanager
    async def letting_go(self, id: str) -> AsyncIterator[None]:
        """Keeps the storage unmounted while the controller is told that its unit has done with it."""
        self._leaving.add(id)
        try:
            if id:
                await self.follow_view()
            yield
        finally:
            self._leaving.discard(id)

    def _wanted(self) -> dict[str, Storage]:
        attached = (held for held in self._view.all(Storage) if held.location and held.source)
        staying = (held for held in attached if held.unit or not held.leaving)  # a unit first runs its hook
        return {held.location: held for held in staying if held.id not in self._leaving}

    async def _mount(self, held: Storage) -> None:
        source, is_device = held.source, held.source.startswith("/dev/")
        if is_device:
            source = await ready_device(source, held.type == "filesystem")
        Path(held.location).parent.mkdir(parents=True, exist_ok=True)
        Path(held.location).mkdir(exist_ok=True) if held.type == "filesystem" else Path(held.location).touch()
        await _run("umount", "--lazy", "--", held.location)  # in case the last agent died before saving
        how = [] if is_device and held.type == "filesystem" else ["--bind"]
        problem = await _run("mount", *how, "--", source, held.location)
        if held.read_only and not problem:  # apart, so that `mount` keeps the flags that a sandbox locks
            problem = await _run("mount", "-o", "remount,bind,ro", "--", held.location)
        if problem:
            raise CoveyError(f"cannot mount storage {held.id}: {problem}")
        self._mounted[held.location] = held.source
        self._save()

    def _save(self) -> None:
        draft = paths.MOUNTS.with_suffix(".new")
        draft.write_bytes(msgspec.json.encode(self._mounted))
        draft.replace(paths.MOUNTS)


async def _unmount(location: str) -> None:
    """Whatever still uses it is ended, or it would write on beside the storage's next unit."""
    for attempt in range(_GRACE_SECONDS * 10 + 1):
        if not await _run("umount", "--", location) or not (users := _users_of(location)):
            break
        for pid in users if attempt in (0, _GRACE_SECONDS * 10) else ():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL if attempt else signal.SIGTERM)
        await asyncio.sleep(0.1)
    await _run("umount", "--lazy", "--", location)


def _users_of(location: str) -> set[int]:
    users, inside = set[int](), os.path.realpath(location)
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # it has ended
            for link in (process / "cwd", process / "exe", *(process / "fd").iterdir()):
                with suppress(OSError):
                    users |= {int(process.name)} if link.readlink().is_relative_to(inside) else set()
    return users - {1, os.getpid()}


async def _run(*command: str) -> str:
    """Returns what went wrong, if anything."""
    done = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True)
    return (done.stderr.strip() or "it gave no reason") if done.returncode else ""
