"""Where a service's files come from: a folder or a CSAR, and never the network."""

import json
import os
import posixpath
import re
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

from covey_core import limits
from covey_core.errors import Invalid
from covey_formats.tosca.model import Artifact
from covey_formats.yaml_file import read_bytes
from covey_system.archives import Archive, open_archive

_VERSION = re.compile(r"""(^\ufeff?|[{,]\s*|\A\s*|\{\n\s+)["']?tosca_definitions_version["']?\s*:""", re.M)
URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:")
_METAS = "TOSCA.meta", "TOSCA-Metadata/TOSCA.meta"
_TARBALLS = ".tar", ".tar.gz", ".tgz"
_YAML = ".yaml", ".yml"


class Source(NamedTuple):
    """Names are relative to the top of the CSAR, or to the main file's folder."""

    main: str
    read: Callable[[str], bytes]
    neighbours: Callable[[str], list[str]]
    """The YAML files among which the named one may find a profile."""
    lacks: Callable[[str], bool] = lambda _: False
    """Whether a file is known to be absent. Raises `Invalid` for one that it could never have."""
    others: Sequence[str] = ()
    """Files to read although nothing imports them, for their substitution mappings."""
    open: Callable[[str], IO[bytes] | None] = lambda _: None
    """For an artifact, which may be large."""


def local_path(url: str) -> str | None:
    path = url.removeprefix("file:")
    return None if URL.match(path) or path.startswith("//") else path


def beside(file: str, path: str) -> str:
    """A leading slash means the top of the service, not of the disk."""
    return posixpath.normpath(posixpath.join(posixpath.dirname(file), path).lstrip("/"))


def candidates(artifact: Artifact) -> list[str]:
    """Beside the file that names it, then from the top of the service. None for a URL or a repository."""
    if artifact.repository or not (path := local_path(artifact.file)):
        return []
    near, top = beside(artifact.place.file if artifact.place else "", path), beside("", path)
    return [near] if top == near or top.startswith("..") else [near, top]


def decode(data: bytes) -> str:
    return data.decode(json.detect_encoding(data), errors="replace")


def is_tosca(path: Path) -> bool:
    """By a name or key alone, so that a broken service still gets a service's errors."""
    if path.suffix == ".charm" or not os.path.isfile(path):
        return False
    with suppress(Invalid, OSError):
        if path.name.endswith((".csar", *_TARBALLS)):
            return True
        if not zipfile.is_zipfile(path):
            text = decode(read_bytes(path))
            return "tosca_definitions_version" in text and bool(_VERSION.search(text))
        with open_archive(path) as archive:
            return not archive.files.keys() & {"metadata.yaml", "bundle.yaml"} and bool(
                archive.files.keys() & _METAS or _at_top(archive)
            )
    return False


def is_archive(path: Path) -> bool:
    return path.name.endswith((".csar", ".zip", *_TARBALLS)) or zipfile.is_zipfile(path)


@contextmanager
def open_source(path: Path) -> Iterator[Source]:
    if not os.path.isfile(path):
        raise Invalid(f"cannot read {path}: it is not a file")
    if path.name.endswith(_TARBALLS):
        from covey_formats.tosca.tarballs import rezip

        with tempfile.TemporaryFile() as copy:
            rezip(path, copy)
            with open_archive(copy) as archive:
                yield _csar(archive)
    elif is_archive(path):
        with open_archive(path) as archive:
            yield _csar(archive)
    else:
        yield _folder(path)


def _folder(main: Path) -> Source:
    def read(name: str) -> bytes:
        if not os.path.isfile(main.parent / name):
            raise Invalid(f'there is no file "{name}"')
        return read_bytes(main.parent / name)

    def neighbours(name: str) -> list[str]:
        folder = posixpath.dirname(name)
        files = (file for file in (main.parent / folder).glob("*") if file.suffix in _YAML and file.is_file())
        return sorted(posixpath.join(folder, file.name) for file in files)

    def open_file(name: str) -> IO[bytes] | None:
        try:
            return (main.parent / name).open("rb") if os.path.isfile(main.parent / name) else None
        except OSError as error:
            raise Invalid(f"cannot read {name}: {error.strerror}") from None

    return Source(
        main.name, read, neighbours, lambda name: not os.path.exists(main.parent / name), (), open_file
    )


def _csar(archive: Archive) -> Source:
    def inside(name: str) -> str:
        try:
            return archive.resolve(name)
        except Invalid:
            raise Invalid(f'"{name}" is outside the CSAR') from None

    def read(name: str) -> bytes:
        if (data := archive.read(inside(name), limits.YAML_BYTES + 1)) is None:
            raise Invalid(f'the CSAR has no file "{name}"')
        return data

    others = []
    if meta := next((name for name in _METAS if name in archive.files), None):
        text = "\n".join(decode(read(meta)).splitlines()).replace(
            "\n ", " "
        )  # a value may go on in an indented line
        values = dict(re.findall(r"^([\w-]+):[ \t]*(\S.*)", text, re.MULTILINE)[::-1])
        if "Entry-Definitions" not in values:
            raise Invalid(f"{meta} has no Entry-Definitions")
        main = beside("", values["Entry-Definitions"].strip().strip('"'))
        others = [
            beside("", n.strip('"')) for n in re.findall(r'"[^"]*"|\S+', values.get("Other-Definitions", ""))
        ]
    elif len(top := _at_top(archive)) == 1:
        main = top[0]
    else:
        way_out = "name one as Entry-Definitions" if top else "pack what is in the folder, not the folder"
        raise Invalid(
            f"a CSAR with no TOSCA.meta needs exactly one YAML file at its top, not {len(top)}; {way_out}"
        )
    names = sorted(name for name in archive.files if name.endswith(_YAML))
    there = {*archive.files, *map(posixpath.dirname, archive.files)}
    return Source(
        main,
        read,
        lambda _: names,
        lambda name: inside(name) not in there,
        others,
        lambda name: archive.open(inside(name)),
    )


def _at_top(archive: Archive) -> list[str]:
    """Without hidden files, which macOS adds."""
    return [name for name in archive.files if "/" not in name and name.endswith(_YAML) and name[0] != "."]
