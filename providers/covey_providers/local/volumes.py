"""Volumes of the local cloud. Each is a folder, which moves into a machine's folder while it is attached.

Charms mount the `data` inside it, for moving a folder takes a permission that they might take away.

Every call blocks. Those that move data need the cloud's lock.
"""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from covey_core.cloud import CREATION_TAG, Resource, lasting
from covey_core.errors import CoveyError, NotFound
from covey_system.files import remove_tree, write_durably

SHARE = "volumes"
"""The folder of a machine that its sandbox sees as `INSIDE`."""
INSIDE = "/run/covey/volumes"


class Volume(msgspec.Struct, frozen=True):
    id: str
    tags: dict[str, str]
    machine: str = ""
    """Set before the data moves to it, and cleared after the data has moved back."""


class Volumes:
    def __init__(self, folder: Path, machines: Path, released: Path) -> None:
        self._folder = folder
        self._machines = machines
        self._released = released

    def all(self) -> list[Volume]:
        return list(filter(None, (self.get(file.stem) for file in sorted(self._folder.glob("*.json")))))

    def get(self, id: str) -> Volume | None:
        with suppress(FileNotFoundError):
            return msgspec.json.decode((self._folder / f"{id}.json").read_bytes(), type=Volume)
        return None

    def create(self, tags: Mapping[str, str]) -> str:
        id = f"volume-{tags[CREATION_TAG][:12]}"
        volume = self.get(id) or Volume(id, dict(tags))
        if lasting(volume.tags) != lasting(tags):
            raise CoveyError(f"volume {id} belongs to another model")
        self._folder.mkdir(exist_ok=True)
        self._save(volume)
        if not volume.machine:
            with suppress(FileExistsError):
                (self._home(id) / "data").mkdir(parents=True)
                (self._home(id) / "data").chmod(0o755)
        return id

    def attach(self, id: str, machine: str) -> str:
        volume = self.get(id)
        if not volume:
            raise NotFound(f"volume {id} is gone from the cloud; use detach-storage --force")
        if volume.machine != machine:
            self.detach(id)
            self._save(replace(volume, machine=machine))
        if os.path.lexists(self._home(id)):
            self._home(id).rename(self._machines / machine / SHARE / id)
        return f"{INSIDE}/{id}/data"

    def detach(self, id: str) -> None:
        volume = self.get(id)
        if volume and volume.machine:
            if not os.path.lexists(self._home(id)):
                with suppress(FileNotFoundError):  # its charm deleted it
                    (self._machines / volume.machine / SHARE / id).rename(self._home(id))
            # The machine could have put a link in its place, which nothing on the host may follow.
            if self._home(id).is_symlink() or self._home(id).is_file():
                self._home(id).unlink()
            self._save(replace(volume, machine=""))

    def retag(self, resource: Resource, tags: dict[str, str]) -> None:
        if (volume := self.get(resource.id)) and volume.tags == resource.tags:
            self._save(replace(volume, tags=tags))

    def release(self, id: str) -> None:
        if self._home(id).exists():
            self._released.mkdir(mode=0o700, exist_ok=True)
            self._home(id).rename(self._released / id)

    def remove(self, id: str) -> None:
        """For one that is detached. It may take long, and so needs no lock."""
        remove_tree(self._folder / id)
        (self._folder / f"{id}.json").unlink(missing_ok=True)

    def _home(self, id: str) -> Path:
        return self._folder / id / "movable"

    def _save(self, volume: Volume) -> None:
        write_durably(self._folder / f"{volume.id}.json", msgspec.json.encode(volume))
