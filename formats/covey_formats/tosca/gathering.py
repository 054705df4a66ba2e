"""Collecting a service's files on the client, and reading them again on the controller."""

import hashlib
import json
import posixpath
import shutil
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

import msgspec
from msgspec.structs import replace

from covey_core.errors import Invalid, Refused, abridge
from covey_core.records import Blueprint
from covey_core.stacks.files import INLINE_BYTES, StackFiles
from covey_core.stacks.specs import FILES
from covey_formats.problems import all_at_once
from covey_formats.tosca.model import Artifact, Entity, Node, Service
from covey_formats.tosca.service import read_from
from covey_formats.tosca.sources import Source, candidates, open_source


@all_at_once
def gather(path: Path, parameters: Mapping[str, Any], spool: Path | None) -> tuple[StackFiles, list[Service]]:
    """With its imports and artifacts, and the templates that may stand in for its nodes.

    Large artifacts are copied into `spool`, each named by its SHA-256, to be uploaded.
    """
    with open_source(path) as source:
        files = StackFiles(source.main, {}, (), dict(parameters), "tosca", others=tuple(source.others))
        check_deployable(service := read_from(source))
        services = [
            service,
            *(read_from(source._replace(main=name, others=())) for name in service.substitutes),
        ]
        for each in services:
            _add(files, source, each, spool)
    return files, services


def service_of(files: StackFiles) -> Service:
    return _parsed(files.main, files.others, msgspec.json.encode(files.files))


@lru_cache(maxsize=32)
def _parsed(main: str, others: tuple[str, ...], texts: bytes) -> Service:
    files = msgspec.json.decode(texts, type=dict[str, str])

    def read(name: str) -> bytes:
        if name not in files:
            raise Invalid(f'there is no file "{name}"')
        return files[name].encode()

    return read_from(Source(main, read, lambda _: sorted(files), others=others))


def substitutes_among(catalog: list[Blueprint], files: StackFiles) -> dict[str, StackFiles]:
    """Those that may stand in for a node of the service, or of one another."""
    found, templates = dict[str, StackFiles](), [files]
    for each in templates:  # which grows
        service = service_of(each)
        others = (service_of(replace(each, main=name, others=())) for name in service.substitutes)
        wanted = {
            node.type.name for one in (service, *others) for node in one.nodes.values() if node.substituted
        }
        for one in catalog:
            if one.id not in found and not wanted.isdisjoint(one.types):
                templates.append(found.setdefault(one.id, one.files))
    return found


def check_deployable(service: Service) -> None:
    if service.unmet:
        raise Refused(f"{service.root.file} needs what Covey lacks: {abridge(service.unmet, 5, '; ')}")


def implementation_of(entity: Entity, artifacts: list[Artifact]) -> list[Artifact]:
    """Each may be the name of one of the node's artifacts."""
    own = entity.artifacts if isinstance(entity, Node) else {}
    return [own.get(artifact.file, artifact) for artifact in artifacts]


def stored_name(files: StackFiles, artifact: Artifact) -> str:
    return next(
        (name for name in candidates(artifact) if name in files.artifacts or name in files.uploads), ""
    )


def location(files: StackFiles, artifact: Artifact) -> str:
    """Where an operation finds it. The files keep their layout, though some may lie above the main one."""
    if not (name := stored_name(files, artifact)):
        return artifact.file
    depth = max(one.split("/").count("..") for one in (*files.artifacts, *files.uploads))
    return posixpath.normpath(posixpath.join(FILES, *["service"] * depth, name))


def _add(files: StackFiles, source: Source, service: Service, spool: Path | None) -> None:
    """An artifact that is not there may be an image, say. What an operation lacks is refused in the plan."""
    for name in service.documents:
        data = source.read(name)
        files.files[name] = data.decode(json.detect_encoding(data))
    files.check_size()
    for artifact in {id(one): one for one in _artifacts(service)}.values():
        for name in candidates(artifact):
            is_new = name not in files.artifacts and name not in files.uploads
            if (is_new or artifact.checksum) and (file := source.open(name)):
                with file:
                    _verify(artifact, file)
                    _take(files, name, file, spool)
            if stored_name(files, artifact):
                break


def _take(files: StackFiles, name: str, file: IO[bytes], spool: Path | None) -> None:
    if len(start := file.read(INLINE_BYTES + 1)) <= INLINE_BYTES:
        files.artifacts[name] = start
    elif not spool:
        raise Invalid(f"{name} is larger than {INLINE_BYTES // 1024} KiB, which the catalog does not take")
    else:
        file.seek(0)
        files.uploads[name] = _digest(file, "sha256")
        with (spool / files.uploads[name]).open("wb") as copy:
            shutil.copyfileobj(file, copy)
    files.check_size()


def _digest(file: IO[bytes], algorithm: str) -> str:
    digest: str = hashlib.file_digest(file, algorithm).hexdigest()  # type: ignore[call-overload]
    file.seek(0)
    return digest


def _artifacts(service: Service) -> Iterator[Artifact]:
    for node in service.nodes.values():
        yield from node.artifacts.values()
        relationships = [one.relationship for one in node.requirements if one.relationship]
        defined = (one.relationship for one in node.type.requirements.values() if one.relationship)
        for interfaces in (
            *(one.interfaces for one in (node, *relationships)),
            *(one.interfaces for one in defined),
        ):
            for operation in (one for each in interfaces.values() for one in each.operations.values()):
                yield from implementation_of(node, operation.implementation)


def _verify(artifact: Artifact, file: IO[bytes]) -> None:
    if artifact.checksum and artifact.place:
        algorithm, expected = artifact.checksum
        if (name := algorithm.lower().replace("-", "")) not in ("md5", "sha1", "sha256", "sha384", "sha512"):
            artifact.place.report(f'the checksum_algorithm "{algorithm}" is not supported; use SHA-256')
        elif (found := _digest(file, name)) != expected.lower():
            artifact.place.report(f"its {algorithm} checksum is {found}, not {expected}")
