"""Builds of Covey: telling them apart, and installing a newer one beside that which a machine was given."""

import hashlib
import os
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import IO

from covey_core.errors import CoveyError
from covey_system.files import remove_tree, sync_folder

AGENT_PACKAGES = ("covey_agent", "covey_core", "covey_proto", "covey_system")
CONTROLLER_PACKAGES = (*AGENT_PACKAGES, "covey_controller", "covey_formats", "covey_providers")

_LATEST = "latest"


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


def install(runtime: IO[bytes], folder: Path, module: str) -> None:
    """Blocks. The runtime becomes the latest only if the module loads in it."""
    import subprocess
    import tempfile

    folder.mkdir(exist_ok=True)
    for old in set(folder.glob("build-*")) - {Path(sys.prefix), (folder / _LATEST).resolve()}:
        remove_tree(old)
    home = Path(tempfile.mkdtemp(prefix="build-", dir=folder))
    runtime.seek(0)
    runtime.flush()
    commands = (
        ["tar", "-C", str(home), "--no-same-owner", "-xf", f"/dev/fd/{runtime.fileno()}"],
        [f"{home}/bin/python3", "-P", "-c", f"import {module}"],
        ["sync", "-f", str(home)],
    )
    for command in commands:
        done = subprocess.run(
            command,
            env=_environment(home),
            pass_fds=[runtime.fileno()],
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode:
            remove_tree(home)
            raise CoveyError(
                f"the new build does not work here: {done.stderr.strip().rpartition(chr(10))[2]}"
            )
    (home / _LATEST).symlink_to(home.name)
    (home / _LATEST).replace(folder / _LATEST)
    sync_folder(folder)


def run_latest(folder: Path) -> None:
    """Returns only if this process is of the latest build, or none was installed."""
    if (home := (folder / _LATEST).resolve()).exists() and home != Path(sys.prefix):
        python = f"{home}/bin/python3"
        os.execve(python, [python, *sys.orig_argv[1:]], _environment(home))


def _environment(home: Path) -> dict[str, str]:
    return {**os.environ, "PYTHONPATH": f"{home}/packages", "LD_LIBRARY_PATH": ""}
