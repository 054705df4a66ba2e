"""Lends this installation's Python and libraries to a sandbox, read-only and without their paths."""

import shlex
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

from covey_providers.libraries import SYSTEM_PATH, places_of
from covey_system.builds import AGENT_PACKAGES, build_of, folder_of
from covey_system.files import locked, remove_tree

RUNTIME = "/run/covey"
PATH = f"{SYSTEM_PATH}:{RUNTIME}/bin"
"""Ends with Covey's own `python3`, for hosts that have none."""


def python_mounts() -> tuple[list[str], str]:
    """Arguments for bubblewrap, and a script that starts this Python inside."""
    prefix = Path(sys.base_prefix).resolve()
    program = prefix / "bin" / f"python{sys.version_info.major}.{sys.version_info.minor}"
    if prefix.is_relative_to("/usr"):
        return [], f'#!/bin/sh\nexec {shlex.quote(str(program))} "$@"\n'
    home = f"{RUNTIME}/python"
    mounts = [
        "--ro-bind",
        str(program),
        f"{home}/bin/python3",
        "--ro-bind",
        str(prefix / "lib"),
        f"{home}/lib",
    ]
    for site in (prefix / "lib").glob("python*/site-packages"):
        if site.resolve() == site:  # a link leads to another of these, or to nothing that is lent
            mounts += ["--tmpfs", f"{home}/{site.relative_to(prefix)}"]
    return mounts, f'#!/bin/sh\nLD_LIBRARY_PATH={home}/lib exec {home}/bin/python3 "$@"\n'


def package_mounts(
    packages: Iterable[str], libraries: Iterable[str] = (), copies: Iterable[Path] = ()
) -> tuple[list[str], str]:
    """Arguments for bubblewrap, and the PYTHONPATH. A library comes with those that it requires."""
    home = f"{RUNTIME}/packages"
    places = places_of(packages, libraries) | {copy.name: copy for copy in copies}
    mounts = [word for name, path in places.items() for word in ("--ro-bind", str(path), f"{home}/{name}")]
    return mounts, home


def agent_copy(builds: Path) -> list[Path]:
    """The agent's packages, copied so that installing another Covey takes nothing from running machines."""
    home, draft = builds / build_of(AGENT_PACKAGES), builds / "draft"
    with locked(builds):
        if not home.exists():
            remove_tree(draft)
            for package in AGENT_PACKAGES:
                shutil.copytree(folder_of(package), draft / package)
            draft.rename(home)
    return [home / package for package in AGENT_PACKAGES]
