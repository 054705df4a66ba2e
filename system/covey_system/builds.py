"""Tells one build of Covey from another, by its source, wherever that is installed."""

import hashlib
from functools import cache
from importlib.util import find_spec
from pathlib import Path

AGENT_PACKAGES = ("covey_agent", "covey_core", "covey_proto", "covey_system")
CONTROLLER_PACKAGES = (*AGENT_PACKAGES, "covey_controller", "covey_formats", "covey_providers")


def folder_of(package: str) -> Path:
    spec = find_spec(package)
    assert spec and spec.submodule_search_locations, package
    return Path(next(iter(spec.submodule_search_locations)))


@cache
def build_of(packages: tuple[str, ...]) -> str:
    """Ask at the start, since the files may be replaced under a running process."""
    digest = hashlib.sha256()
    for folder in map(folder_of, packages):
        for file in sorted(folder.rglob("*")):
            if file.suffix in (".py", ".sh"):
                digest.update(f"{file.relative_to(folder.parent)}\0".encode() + file.read_bytes())
    return digest.hexdigest()[:12]
