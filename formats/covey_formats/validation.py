"""Checks whatever file or folder a user points at, with no controller and no building."""

import os
import zipfile
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, cast

from msgspec import Struct, structs

from covey_core import limits
from covey_core.bundle import Bundle
from covey_core.charm import CharmMeta
from covey_core.errors import Invalid
from covey_core.stacks.files import StackFiles
from covey_core.stacks.schema import Offering
from covey_formats import problems
from covey_formats.actions import parse_actions
from covey_formats.bundle.files import BUNDLE_FILE, CHARM_FILES, is_bundle, read_layers
from covey_formats.bundle.fit import check_fit
from covey_formats.bundle.overlays import Draft
from covey_formats.bundle.reading import parse_bundle
from covey_formats.bundle.references import is_overlay
from covey_formats.charm import check_scripts, parse_charm, parse_options, read_charm, read_charm_files
from covey_formats.charmcraft import read_project
from covey_formats.heat import Library
from covey_formats.heat.gathering import is_template_file, open_library
from covey_formats.problems import Problem, Result, examine
from covey_formats.tosca.sources import is_archive, is_tosca
from covey_formats.yaml_file import read_bytes, read_yaml

if TYPE_CHECKING:
    from covey_formats.tosca.model import Service


class Verdict(Struct):
    file: str
    kind: Literal["charm", "bundle", "overlay", "template", "TOSCA file"]
    valid: bool = False
    errors: list[Problem] = []
    warnings: list[Problem] = []


def validate(
    path: Path,
    overlays: Sequence[Path] = (),
    environments: Sequence[Path] = (),
    parameters: Mapping[str, str] | None = None,
    against: Offering | None = None,
    standard: bool = False,
    closed: bool = False,
) -> Verdict:
    if standard or closed or is_tosca(path):

        def check_service() -> None:
            if os.path.exists(path) and not is_tosca(path):
                raise Invalid(
                    "--standard and --closed are for TOSCA, and this has no tosca_definitions_version"
                )
            if overlays or environments or parameters or against:
                raise Invalid("--overlay, --env, --param and --against do not go with TOSCA")
            if closed:
                from covey_formats.tosca.closure import check_closed

                with_service(path, check_closed, standard)
            else:
                with_service(path, lambda service: service, standard)

        return _judge(Verdict(str(path), "TOSCA file"), check_service)
    if is_template_file(path):

        def check_template() -> None:
            if overlays:
                raise Invalid("this is a template, and only a bundle takes an overlay")
            _within(path.parent, lambda: open_library(path, environments, parameters).check(against), path)

        return _judge(Verdict(str(path), "template"), check_template)
    verdict = Verdict(str(path), "charm" if _is_charm(path) else "bundle")

    def check() -> None:
        if not os.path.exists(path):
            raise Invalid("no such file or folder")
        if environments or parameters or against:
            raise Invalid(
                "--env, --param and --against are for templates, and this has no heat_template_version"
            )
        if verdict.kind == "bundle":
            draft = Draft(read_layers(path, overlays))
            # Juju keeps this name for a whole bundle.
            if not (overlays or path.is_dir() or path.name == BUNDLE_FILE) and is_overlay(draft):
                verdict.kind = "overlay"
            _check_bundle(draft, whole=verdict.kind == "bundle")
        elif overlays:
            raise Invalid("this is a charm, and only a bundle takes an overlay")
        elif path.name in CHARM_FILES:
            _within(path.parent, partial(_check_charm_file, path))
        else:
            _within(path, partial(_read_any_charm, path))

    return _judge(verdict, check)


def with_service(path: Path, use: Callable[["Service"], Result], standard: bool = False) -> Result:
    from covey_formats.tosca.service import read_service

    return _in_service(path, lambda: use(read_service(path, standard)))


def gather_service(
    path: Path, parameters: Mapping[str, Any] = {}, spool: Path | None = None
) -> tuple[StackFiles, list["Service"]]:
    from covey_formats.tosca.gathering import gather

    return _in_service(path, lambda: gather(path, parameters, spool))


@problems.all_at_once
def _in_service(path: Path, read: Callable[[], Result]) -> Result:
    """Raises `Invalid` with every problem, and names files as the user would."""
    return cast(Result, _within(path if is_archive(path) else path.parent, read, path))


def validate_stack(files: StackFiles, against: Offering | None = None) -> Verdict:
    return _judge(Verdict(files.main, "template"), lambda: Library(files).check(against))


def _judge(verdict: Verdict, check: Callable[[], object]) -> Verdict:
    _, errors, verdict.warnings = examine(check)
    verdict.errors = [error if error.file else structs.replace(error, file=verdict.file) for error in errors]
    verdict.valid = not errors
    return verdict


def _is_charm(path: Path) -> bool:
    if os.path.isdir(path):
        return not is_bundle(path)
    archive = path.suffix == ".charm" or (os.path.isfile(path) and zipfile.is_zipfile(path))
    return archive or path.name in CHARM_FILES


def _within(folder: Path, read: Callable[[], Result], whole: Path | None = None) -> Result | None:
    """Readers name files from the top of a charm or stack, so this puts that folder in front."""
    result, errors, warnings = examine(read)
    for tell, found in ((problems.warn, warnings), (problems.report, errors)):
        for problem in found:
            tell(
                structs.replace(problem, file=str(folder / problem.file if problem.file else whole or folder))
            )
    return result


def _check_charm_file(path: Path) -> None:
    if path.name == "charmcraft.yaml":
        _read_source(path.parent)
        return
    document, nothing = read_yaml(path.name, read_bytes(path)), read_yaml("", b"")
    if path.name == "metadata.yaml":
        parse_charm(document, nothing, nothing, nothing)
    elif path.name == "config.yaml":
        parse_options(document)
    else:
        parse_actions(document)


def _read_any_charm(path: Path) -> CharmMeta:
    try:
        if path.is_file():
            return read_charm(path)
        read = partial(_read_in, path)
        hooks = sorted(f"hooks/{hook.name}" for hook in path.glob("hooks/*"))
        check_scripts(("dispatch", "src/charm.py", *hooks), read)
        if (path / "charmcraft.yaml").is_file() and not (path / "manifest.yaml").exists():
            return _read_source(path)
        if not (path / "metadata.yaml").is_file():
            raise Invalid("not a charm or a bundle: it has no metadata.yaml, charmcraft.yaml or bundle.yaml")
        return read_charm_files(read)
    except OSError as error:
        raise Invalid(f"cannot read it: {error.strerror}") from None


def _read_source(folder: Path) -> CharmMeta:
    """A recipe that only charmcraft can build is still a valid charm's."""
    read = partial(_read_in, folder)
    for problem in examine(lambda: read_project(read))[1]:
        if problem.path.partition(".")[0] in ("parts", "extensions", "charm-libs"):
            problems.warn(structs.replace(problem, message=f"Covey cannot pack this: {problem.message}"))
        else:
            problems.report(problem)
    recipe = read_yaml("charmcraft.yaml", read("charmcraft.yaml") or b"")
    sections = {"metadata.yaml": recipe, "config.yaml": recipe["config"], "actions.yaml": recipe["actions"]}
    metadata, config, actions = (
        section if (own := read(name)) is None else read_yaml(name, own) for name, section in sections.items()
    )
    return parse_charm(metadata, config, actions, read_yaml("", b""))


def _read_in(folder: Path, name: str, most: int = limits.YAML_BYTES + 1) -> bytes | None:
    return read_bytes(folder / name, most) if os.path.isfile(folder / name) else None


def _check_bundle(draft: Draft, whole: bool) -> None:
    bundle = parse_bundle(draft, whole)
    charms = {
        path: _within(Path(path), partial(_read_any_charm, Path(path))) for path in _local(draft, bundle)
    }
    known = {name: charm for name, each in bundle.applications.items() if (charm := charms.get(each.charm))}
    check_fit(draft, bundle, known)


def _local(draft: Draft, bundle: Bundle) -> list[str]:
    """The paths of the charms that are on disk. A charm or resource that is not may be built later."""
    paths = []
    for name, application in bundle.applications.items():
        entry = draft.applications[name]
        if os.path.isabs(application.charm):
            if os.path.exists(application.charm):
                paths.append(application.charm)
            else:
                entry["charm"].warn(f"not checked, because {application.charm} does not exist")
        for key, resource in application.resources.items():
            if isinstance(resource, str) and not draft.kind and not os.path.exists(resource):
                entry["resources"][key].warn(f"{resource} does not exist")
    return list(dict.fromkeys(paths))
