"""Collecting a stack's files on the client."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from covey_core.errors import Invalid
from covey_core.stacks.files import FILES_BYTES, StackFiles, check_totals
from covey_core.stacks.types import TYPES
from covey_formats.heat.environment import beside
from covey_formats.heat.library import Library
from covey_formats.heat.paths import select_path
from covey_formats.heat.template import Template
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
    """The template, with every file that it needs."""
    return _complete(open_library(path, environments, parameters))


def gather_from(
    read: Callable[[str], bytes], main: str, parameters: Mapping[str, Any] | None = None
) -> StackFiles:
    """The same from elsewhere than a disk. `read` raises `Invalid` for a name that it will not give."""
    return _complete(_Gatherer(StackFiles(main, {}, (), dict(parameters or {})), read))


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


def _complete(library: Library) -> StackFiles:
    try:
        library.environment  # noqa: B018 (reads its files)
        templates = [library.main]
        for template in templates:  # which grows
            templates += [nested for nested in dict.fromkeys(_nested(template)) if nested not in templates]
            for call in template.calls():
                if call.name == "get_file":
                    library.text(beside(template.name, call.arguments))
    except Invalid:
        library.check()  # which says where, and what else is wrong
        raise
    return library.files


def _nested(template: Template) -> Iterator[Template]:
    for name, definition in template.resources.items():
        type_name, properties = definition.type, definition.properties
        while isinstance(type_name, str):
            kind = template.library.follow(type_name, template, name)
            if isinstance(kind, Template):
                yield kind
                break
            member = select_path(properties, [TYPES[kind].member]) if kind in TYPES else None
            type_name, properties = select_path(member, ["type"]), select_path(member, ["properties"])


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
