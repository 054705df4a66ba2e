"""Where this installation keeps the code that machines need."""

import os
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from covey_system.builds import folder_of

if TYPE_CHECKING:
    from importlib.metadata import Distribution

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

AGENT_LIBRARIES = ("asyncssh", "cryptography", "grpcio", "msgspec", "protobuf", "pyyaml", "tenacity")
"""By the names of their distributions."""


def host_architecture() -> str:
    return architecture_named(os.uname().machine)


def architecture_named(machine: str) -> str:
    """From the kernel's name for it to that of Debian and charms."""
    return {"x86_64": "amd64", "aarch64": "arm64", "ppc64le": "ppc64el"}.get(machine, machine)


def places_of(packages: Iterable[str], libraries: Iterable[str] = ()) -> dict[str, Path]:
    """Each file or folder, by its path under PYTHONPATH. A library comes with those that it requires."""
    parts = (part for library in _with_requirements(tuple(libraries)) for part in _importable_parts(library))
    return {name: folder_of(name) for name in packages} | dict(parts)


def metadata_of(libraries: Iterable[str]) -> dict[str, Path]:
    """The same for their metadata and Covey's, in which plugins and requirements are found."""
    from importlib.metadata import distribution

    found = (*_with_requirements(tuple(libraries)), distribution("covey"))
    files = (file for library in found for file in library.files or () if file.parts[0].endswith("-info"))
    return {str(file): Path(file.locate()) for file in files if file.name != "direct_url.json"}


@cache
def _with_requirements(libraries: tuple[str, ...]) -> list["Distribution"]:
    from importlib.metadata import Distribution

    found, wanted = [], list(libraries)
    for name in wanted:  # which grows
        # One that is not installed is required only on other platforms.
        if name != "covey" and (library := next(iter(Distribution.discover(name=name)), None)):
            found.append(library)
            lines = (line for line in library.requires or () if not re.search(r";.*\bextra\b", line))
            wanted += sorted({re.split(r"[^\w.-]", line)[0] for line in lines}.difference(wanted))
    return found


@cache
def _importable_parts(library: "Distribution") -> list[tuple[str, Path]]:
    """Its packages, and its files outside them: a namespace such as `google` also holds others' code."""
    site = Path(str(library.locate_file("")))
    files = [line.rsplit(",", 2)[0] for line in (library.read_text("RECORD") or "").splitlines()]
    # A system's package manager may keep only the top-level names.
    tops = (library.read_text("top_level.txt") or "").split()
    files = files or [path.name for top in tops for path in (site / top, *site.glob(f"{top}.*"))]
    packages = tuple(file.removesuffix("__init__.py") for file in files if file.endswith("/__init__.py"))
    outer = (name for name in {*packages, *files} if not name.rstrip("/").startswith(packages))
    own = (name for name in outer if not name.startswith(("../", "/")) and "-info/" not in name)
    return [(name.rstrip("/"), site / name) for name in own if (site / name).exists()]
