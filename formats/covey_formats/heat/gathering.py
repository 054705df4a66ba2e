"""Collecting a stack's files on the client."""

import json
import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from covey_core.errors import Invalid
from covey_core.stacks.files import FILES_BYTES, StackFiles, check_totals
from covey_formats.heat.library import Library
from covey_formats.heat.versions import VERSION_KEYS
from covey_formats.yaml_file import read_bytes

_VERSION = re.compile(rf"""(^[ \t]*|[{{,]\s*)["']?({"|".join(VERSION_KEYS)})["']?\s*:""", re.MULTILINE)


def is_template(text: str | bytes) -> bool:
    """By its version key alone, so that a broken template still gets a template's errors."""
    if isinstance(text, bytes):
        text = text.decode(json.detect_encoding(text), errors="replace")
    return any(key in text for key in VERSION_KEYS) and bool(_VERSION.search(text.lstrip("\ufeff")))


def is_template_file(path: Path) -> bool:
    try:
        return os.path.isfile(path) and path.suffix != ".charm" and is_template(read_bytes(path))
    except Invalid:
        return False


def gather(
    path: Path, environments: Iterable[Path] = (), parameters: Mapping[str, Any] | None = None
) -> StackFiles:
    """The template, with every file that it needs. They are checked on the way."""
    return open_library(path, environments, parameters).check().files


def gather_from(
    read: Callable[[str], bytes], main: str, parameters: Mapping[str, Any] | None = None
) -> StackFiles:
    """The same from elsewhere than a disk. `read` raises `Invalid` for a name that it will not give."""
    return _Gatherer(StackFiles(main, {}, (), dict(parameters or {})), read).check().files


def open_library(
    path: Path, environments: Iterable[Path] = (), parameters: Mapping[str, Any] | None = None
) -> Library:
    """One that reads each file from disk when it is first needed."""

    def read(name: str) -> bytes:
        file = Path(os.path.normpath(path.parent / name))
        if "\0" in name or (os.path.exists(file) and not os.path.isfile(file)):
            raise Invalid(f"cannot read {file}: it is not a file")
        return read_bytes(file, FILES_BYTES + 1)

    names = tuple(os.path.relpath(environment, path.parent) for environment in environments)
    return _Gatherer(StackFiles(path.name, {}, names, dict(parameters or {})), read)


class _Gatherer(Library):
    def __init__(self, files: StackFiles, read: Callable[[str], bytes]) -> None:
        super().__init__(files)
        self._read = read
        self._size = 0

    def text(self, name: str) -> str:
        files = self.files.files
        if name not in files:
            data = self._read(name)
            self._size += len(data)
            check_totals(len(files) + 1, self._size)
            try:
                files[name] = data.decode(json.detect_encoding(data)).replace("\r\n", "\n")
            except UnicodeError:
                raise Invalid(f"{name} is not text; save the file as UTF-8") from None
        return files[name]
