"""Runtimes: archives that hold a Python and Covey's code, and run on any glibc Linux of this architecture."""

import gzip
import hashlib
import re
import subprocess
import sys
import tarfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from covey_providers.libraries import AGENT_LIBRARIES, places_of
from covey_system.builds import AGENT_PACKAGES
from covey_system.files import cache_folder, locked
from covey_system.programs import Program, Report

_VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"
PYTHON = Program("python3", sys.version_info[:2], f"python={_VERSION}", "PSF")
_UNUSED = re.compile(
    r"site-packages|config-.*|test|idlelib|tkinter|turtledemo|ensurepip|lib2to3|pydoc_data|distutils|_tkinter.*|_test.*"
)
_KEPT = 4


def folder() -> Path:
    return cache_folder() / "runtimes"


def agent_runtime(report: Report = lambda message: None) -> Path:
    """Blocks while it builds. It is not compressed, since unpacking would cost each machine a second."""
    return build_runtime(places_of(AGENT_PACKAGES, AGENT_LIBRARIES), [], report, compress=False)


def build_runtime(
    packages: Mapping[str, Path], programs: Iterable[Program], report: Report, compress: bool
) -> Path:
    """A tar file, named by its BLAKE2b-256, of bin/python3, packages/ and programs/NAME/bin/NAME."""
    files = {f"packages/{name}": path for name, path in packages.items()} | _python(report)
    for program in programs:
        binary = program.installed(report)
        files |= {
            f"programs/{program.name}/{name}": path
            for name, path in _with_libraries(binary.parents[1], [binary])
        }
    files = dict(sorted(leaf for name, path in files.items() for leaf in _leaves(name, path)))
    marks = [
        (name, path.stat().st_size, path.stat().st_mtime)
        for name, path in files.items()
        if path.suffix != ".pyc"
    ]
    known = folder() / f"of-{hashlib.sha256(repr((compress, marks)).encode()).hexdigest()}"
    with locked(folder()):
        if not known.exists():
            report("Packing the runtime for machines")
            known.unlink(missing_ok=True)
            known.symlink_to(_write(files, compress).name)
            for old in sorted(folder().glob("of-*"), key=lambda link: link.lstat().st_mtime)[:-_KEPT]:
                old.resolve().unlink(missing_ok=True)
                old.unlink()
        return known.resolve()


def _write(files: Mapping[str, Path], compress: bool) -> Path:
    draft = folder() / "draft"
    with (
        gzip.open(draft, "wb", 1) if compress else draft.open("wb") as out,
        tarfile.open(None, "w", out, dereference=True) as archive,
    ):
        for name, path in files.items():
            archive.add(path, name)
    with draft.open("rb") as file:
        return draft.rename(
            folder() / hashlib.file_digest(file, lambda: hashlib.blake2b(digest_size=32)).hexdigest()
        )


def _python(report: Report) -> dict[str, Path]:
    own = Path(sys.prefix)
    # A controller that itself runs from a runtime passes that Python on, and needs no way out for it.
    prefix = own if (own / "packages/covey_core").is_dir() else PYTHON.installed(report).parents[1]
    standard = prefix / f"lib/python{_VERSION}"
    parts = [
        path
        for path in (*standard.iterdir(), *standard.glob("lib-dynload/*"))
        if not _UNUSED.fullmatch(path.name)
    ]
    parts = [path for path in parts if path.name != "lib-dynload"]
    binaries = [prefix / "bin/python3", *(path for path in parts if path.suffix == ".so")]
    return {str(path.relative_to(prefix)): path for path in parts} | dict(_with_libraries(prefix, binaries))


def _with_libraries(prefix: Path, binaries: list[Path]) -> Iterator[tuple[str, Path]]:
    """The binaries, and those libraries of the prefix that they load, each by its place in the prefix."""
    loaded = subprocess.run(
        ["ldd", *binaries], capture_output=True, text=True, check=False, env={"PATH": "/usr/bin:/bin"}
    ).stdout
    yield from ((str(binary.relative_to(prefix)), binary) for binary in binaries)
    for name, path in re.findall(r"(?m)^\s*(\S+) => (.+) \(0x", loaded):
        if Path(path).resolve().is_relative_to(prefix.resolve()):
            yield f"lib/{name}", Path(path).resolve()


def _leaves(name: str, path: Path) -> Iterator[tuple[str, Path]]:
    for file in path.rglob("*") if path.is_dir() else [path]:
        if file.is_file() and ".opt-" not in file.name:
            yield str(name / file.relative_to(path)), file
