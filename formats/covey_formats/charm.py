"""Reads and checks a built charm."""

import codecs
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from posixpath import normpath
from typing import IO

from msgspec.structs import replace

from covey_core import JUJU_VERSION, limits
from covey_core.charm import JUJU_INFO, Base, CharmMeta, Endpoint, Role, StorageNeed
from covey_core.errors import Invalid
from covey_core.names import check_name
from covey_core.options import Option, OptionType, coerce
from covey_core.sizes import parse_size
from covey_core.stacks.files import StackFiles
from covey_formats.actions import is_reserved, parse_actions
from covey_formats.problems import Problem, all_at_once, report
from covey_formats.series import KUBERNETES, SERIES
from covey_formats.yaml_file import Entry, read_yaml
from covey_formats.yaml_file import refuse_misspellings as refuse_misspellings
from covey_system.archives import open_archive

Read = Callable[[str, int], bytes | None]
"""Gives at most so many bytes of one of a charm's files, or None if there is none."""

_ROLES: dict[str, Role] = {"provides": "provider", "requires": "requirer", "peers": "peer"}
_OPTION_TYPES: tuple[OptionType, ...] = ("string", "int", "float", "boolean", "secret")
_AGENTS_OWN = tuple(
    map(
        PurePosixPath,
        ("/var/lib/juju/agents", "/var/lib/juju/tools", "/var/lib/covey", "/run", "/usr", "/etc"),
    )
)
STACK_FILE = "stack.yaml"
METADATA_KEYS = (
    *_ROLES,
    *("name", "summary", "description", "extra-bindings", "storage", "resources", "subordinate"),
    *("assumes", "containers", "devices", "terms", "charm-user"),
)


@all_at_once
def read_charm(file: Path | IO[bytes]) -> CharmMeta:
    with open_archive(file) as archive:
        archive.verify()
        check_scripts((*archive.files, *archive.links), archive.read)
        return read_charm_files(archive.read)


@all_at_once
def read_charm_files(read: Read) -> CharmMeta:
    if read("metadata.yaml", 1) is None:
        raise Invalid("not a charm: there is no metadata.yaml at its top level")
    metadata, config, actions, manifest = (
        read_yaml(name, read(name, limits.YAML_BYTES + 1) or b"")
        for name in ("metadata.yaml", "config.yaml", "actions.yaml", "manifest.yaml")
    )
    return replace(parse_charm(metadata, config, actions, manifest["bases"]), stack=_read_stack(read))


def _read_stack(read: Read) -> StackFiles | None:
    """A file of that name that is no template is the charm's own affair."""
    if not (main := read(STACK_FILE, limits.YAML_BYTES + 1)):
        return None
    from covey_formats.heat import Library, gather_from, is_template

    def read_or_refuse(name: str) -> bytes:
        if name.startswith(("/", "../")) or (data := read(name, limits.YAML_BYTES + 1)) is None:
            raise Invalid(f"the charm has no file {name}")
        return data

    return Library(gather_from(read_or_refuse, STACK_FILE)).check().files if is_template(main) else None


@all_at_once
def parse_charm(metadata: Entry, config: Entry, actions: Entry, bases: Entry) -> CharmMeta:
    refuse_misspellings(metadata, METADATA_KEYS)
    name = metadata["name"].parse(partial(check_name, "application")) or ""
    # A series that we do not know is no reason to refuse a charm that may list others.
    old_bases = [SERIES[text] for item in metadata["series"].one_or_more() if (text := item.text()) in SERIES]
    return CharmMeta(
        name=name,
        endpoints=_endpoints(metadata, name),
        extra_bindings=tuple(metadata["extra-bindings"].mapping()),
        options=parse_options(config),
        bases=tuple([Base(b["name"].text(), b["channel"].text()) for b in bases.items()] or old_bases),
        summary=metadata["summary"].text("").strip(),
        subordinate=metadata["subordinate"].boolean(),
        actions=parse_actions(actions, name),
        storage={key: _storage(key, entry) for key, entry in metadata["storage"].mapping().items()},
        resources=dict(_file_resources(metadata["resources"])),
        unmet=tuple(_unmet_needs(metadata)),
    )


def parse_options(config: Entry) -> dict[str, Option]:
    refuse_misspellings(config, ("options",))
    return {name: _option(name, entry) for name, entry in config["options"].mapping().items()}


def _option(name: str, entry: Entry) -> Option:
    refuse_misspellings(entry, ("type", "default", "description"))
    kind, written = entry["type"].choice(_OPTION_TYPES, "string"), entry["default"]
    default = None
    if written and not entry["type"].faulty:
        value = (
            written.boolean() if kind == "boolean" else written.integer() if kind == "int" else written.text()
        )
        default = written.parse(partial(coerce, name, kind), str(value))
    return Option(kind, default, entry["description"].text(""))


def _endpoints(metadata: Entry, charm: str) -> dict[str, Endpoint]:
    endpoints: dict[str, Endpoint] = {}
    subordinate = metadata["subordinate"].boolean()
    for section, role in _ROLES.items():
        for name, entry in metadata[section].mapping().items():
            entry.parse(partial(check_name, "endpoint"), name)
            if name in endpoints:
                entry.report("another endpoint has this name")
            if is_reserved(name, charm) and name != JUJU_INFO and not subordinate:
                entry.report('names that start with "juju" are reserved')
            endpoints[name] = _endpoint(role, entry)
    if subordinate and not any(e.role == "requirer" and e.scope == "container" for e in endpoints.values()):
        metadata["subordinate"].report('a subordinate needs a "requires" endpoint with "scope: container"')
    return endpoints


def _endpoint(role: Role, entry: Entry) -> Endpoint:
    if not entry.is_mapping:
        return Endpoint(role, entry.text())
    refuse_misspellings(entry, ("interface", "limit", "scope", "optional"))
    scope = entry["scope"].choice(("global", "container"), "global")
    interface, limit = entry["interface"].text(), entry["limit"].count()
    return Endpoint(role, interface, limit, "container" if scope == "container" else "global")


def _storage(name: str, entry: Entry) -> StorageNeed:
    entry.parse(_plain_name, name)
    refuse_misspellings(entry, ("type", "location", "multiple", "minimum-size", "read-only", "shared"))
    refuse_misspellings(entry["multiple"], ("range",))
    block = entry["type"].choice(("filesystem", "block"), "filesystem") == "block"
    location, counts, size = entry["location"].text(""), entry["multiple"]["range"], entry["minimum-size"]
    if block and location:
        entry["location"].report('only storage of type "filesystem" has a location')
    folder = PurePosixPath(normpath(location))
    if location and (not folder.is_absolute() or any(own.is_relative_to(folder) for own in _AGENTS_OWN)):
        entry["location"].report("expected an absolute path that hides none of the agent's files")
    least, most = counts.parse(_range, counts.text("1")) or (1, 1)
    return StorageNeed(
        kind="block" if block else "filesystem",
        location=location,
        least=least,
        most=most,
        minimum_size=size.parse(parse_size, size.text("0")) or 0,
        read_only=entry["read-only"].boolean(),
    )


def _range(text: str) -> tuple[int, int | None]:
    if match := re.fullmatch(r"([0-9]{1,9})(?:([-+])|-([0-9]{1,9}))?", text):
        least, most = int(match[1]), None if match[2] else int(match[3] or match[1])
        if most is None or most >= max(least, 1):
            return least, most
    raise Invalid(f'"{text}" is not a range of counts: write it like 2, 0-10 or 1+')


def _file_resources(resources: Entry) -> Iterator[tuple[str, str]]:
    for name, entry in resources.mapping().items():
        entry.parse(_plain_name, name)
        refuse_misspellings(entry, ("type", "filename"))
        if entry["type"].choice(("file", "oci-image"), "file") == "file" and not entry["type"].faulty:
            yield name, entry["filename"].parse(_plain_name) or ""


def _plain_name(text: str) -> str:
    """It becomes one part of a path on a machine."""
    if text in ("", ".", "..") or "/" in text or "\0" in text or len(text.encode()) > 255:
        raise Invalid(f'"{text}" is not a plain name: it must fit a file, and have no "/"')
    return text


def _unmet_needs(metadata: Entry) -> Iterator[str]:
    images = [r for r in metadata["resources"].mapping().values() if r["type"].text("") == "oci-image"]
    signs = [metadata[key] for key in ("containers", "devices") if metadata[key].mapping()]
    signs += [series for series in metadata["series"].one_or_more() if series.text() == KUBERNETES]
    for sign in (signs + images)[:1]:
        yield sign.needs("Kubernetes")
    for storage in metadata["storage"].mapping().values():
        if storage["shared"].boolean():
            yield storage["shared"].needs("shared storage")
    if metadata["terms"].items():
        yield metadata["terms"].needs("agreement to terms")
    for assumption in metadata["assumes"].items():
        if not _holds(assumption):
            yield assumption.needs("features" if assumption.is_mapping else assumption.text())


def _holds(assumption: Entry) -> bool:
    if assumption.is_mapping:
        assumption.refuse_other_keys(("any-of", "all-of"))
        groups = assumption.mapping().items()
        return all((any if key == "any-of" else all)(map(_holds, group.items())) for key, group in groups)
    match = re.fullmatch(r"juju(?:\s*(>=|<)\s*(\d{1,9}(?:\.\d{1,9})*)(?:-\S+)?)?", assumption.text().strip())
    if not match or not match[1]:
        return match is not None
    ours, theirs = ([int(part) for part in version.split(".")] for version in (JUJU_VERSION, match[2]))
    return (ours >= theirs) == (match[1] == ">=")


def check_scripts(names: Iterable[str], read: Read) -> None:
    """The kernel's own errors for these name neither the cause nor the cure."""
    for name in names:
        if re.fullmatch(r"dispatch|hooks/[^/.]+|src/charm\.py", name):
            first_line = (read(name, 512) or b"").partition(b"\n")[0]
            if name.endswith(".py") and b"exec ./src/charm.py" not in (read("dispatch", 4096) or b""):
                continue  # Python itself reads it, and accepts both
            if first_line.startswith(codecs.BOM_UTF8 + b"#!"):
                report(Problem(name, 1, "", "the script starts with a byte order mark; save it without one"))
            if first_line.startswith(b"#!") and first_line.endswith(b"\r"):
                report(Problem(name, 1, "", "the script has Windows line endings; save it with LF endings"))
