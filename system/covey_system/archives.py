"""Zip archives with modes and links, none of which may reach outside the archive."""

import lzma
import shutil
import stat
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO

from covey_core import limits
from covey_core.errors import Invalid

_LINK_HOPS = 40
_NAME_BYTES = 255
_PATH_BYTES = 3000
_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, NotImplementedError, UnicodeError)


class Archive:
    """A checked archive. Open it with `open_archive`."""

    def __init__(self, zip_file: zipfile.ZipFile) -> None:
        self._zip = zip_file
        self.files: dict[str, zipfile.ZipInfo] = {}
        self.links: dict[str, str] = {}
        self._folders: set[str] = set()
        entries = zip_file.infolist()
        if len(entries) > limits.ARCHIVE_ENTRIES:
            raise Invalid(f"the archive has more than {limits.ARCHIVE_ENTRIES} entries")
        if sum(entry.file_size for entry in entries) > limits.UNPACKED_BYTES:
            raise Invalid(f"the archive unpacks to more than {limits.UNPACKED_BYTES // limits.MIB} MiB")
        for entry in entries:
            self._add(entry)
        for name in self._folders & (self.files.keys() | self.links.keys()):
            raise Invalid(f'the archive has entries beneath "{name}", which is not a folder')
        for name in self.links:
            self.resolve(name)

    def _add(self, entry: zipfile.ZipInfo) -> None:
        path, mode = PurePosixPath(entry.filename), entry.external_attr >> 16
        name = str(path)
        if path.is_absolute() or ".." in path.parts:
            raise Invalid(f'archive entry "{entry.filename}" escapes the archive')
        if len(name.encode()) > _PATH_BYTES or any(len(part.encode()) > _NAME_BYTES for part in path.parts):
            raise Invalid(f'archive entry "{name[:60]}..." has too long a name')
        if name in self.files or name in self.links:
            raise Invalid(f'archive entry "{name}" appears twice')
        if entry.flag_bits & 1:
            raise Invalid(f'archive entry "{name}" is encrypted')
        self._folders.update(map(str, path.parents))
        if entry.filename.endswith("/"):
            self._folders.add(name)
        elif not path.parts:
            raise Invalid("the archive has an entry with no name")
        elif stat.S_ISLNK(mode):
            target = self._zip.read(entry).decode() if entry.file_size <= _PATH_BYTES else ""
            if not target or "\0" in target:
                raise Invalid(f'link "{name}" has no valid target')
            self.links[name] = target
        elif stat.S_IFMT(mode) in (0, stat.S_IFREG):
            self.files[name] = entry
        else:
            raise Invalid(f'archive entry "{name}" is neither a file, a folder nor a link')

    def resolve(self, name: str) -> str:
        """Where a path leads once the archive is unpacked, following links as the kernel would."""
        here: list[str] = []
        ahead, hops = name.split("/")[::-1], 0
        while ahead:
            part = ahead.pop()
            target = self.links.get("/".join([*here, part]))
            if (part == ".." and not here) or (target and target.startswith("/")):
                raise Invalid(f'link "{name}" points outside the archive; replace it with a copy')
            if target:
                if (hops := hops + 1) > _LINK_HOPS:
                    raise Invalid(f'link "{name}" leads in a circle')
                ahead += target.split("/")[::-1]
            elif part == "..":
                here.pop()
            elif part not in ("", "."):
                here.append(part)
        return "/".join(here)

    def open(self, name: str) -> IO[bytes] | None:
        entry = self.files.get(self.resolve(name))
        return self._zip.open(entry) if entry else None

    def read(self, name: str, most: int) -> bytes | None:
        if not (file := self.open(name)):
            return None
        with file:
            return file.read(most)

    def verify(self) -> None:
        if damaged := self._zip.testzip():
            raise Invalid(f'archive entry "{damaged}" is damaged')

    def unpack(self, target: Path) -> None:
        for name in sorted(self._folders):
            (target / name).mkdir(parents=True, exist_ok=True)
        for name, entry in self.files.items():
            with self._zip.open(entry) as source, (target / name).open("xb") as copy:
                shutil.copyfileobj(source, copy)
            (target / name).chmod(0o755 if entry.external_attr >> 16 & 0o111 else 0o644)
        for name, destination in self.links.items():
            (target / name).symlink_to(destination)


@contextmanager
def open_archive(file: Path | IO[bytes]) -> Iterator[Archive]:
    try:
        with zipfile.ZipFile(file) as zip_file:
            yield Archive(zip_file)
    except _DAMAGE as error:
        raise Invalid(f"not a valid zip archive ({error}); pack or download it again") from error


def write_archive(file: Path | IO[bytes], folder: Path, names: Iterable[str]) -> None:
    """The same files always give the same bytes, so an unchanged charm keeps its checksum."""
    with zipfile.ZipFile(file, "w") as zip_file:
        for name in sorted(names):
            path, entry = folder / name, zipfile.ZipInfo(name)
            entry.compress_type = zipfile.ZIP_DEFLATED
            if path.is_symlink():
                entry.external_attr = (stat.S_IFLNK | 0o777) << 16
                zip_file.writestr(entry, str(path.readlink()))
                continue
            status = path.stat()
            entry.external_attr = (stat.S_IFREG | (0o755 if status.st_mode & 0o111 else 0o644)) << 16
            entry.file_size = status.st_size
            with path.open("rb") as source, zip_file.open(entry, "w") as copy:
                shutil.copyfileobj(source, copy)
