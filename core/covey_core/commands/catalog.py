"""The controller's own store of charms, and of templates that can stand in for a TOSCA node."""

from msgspec.structs import replace

from covey_core.charm import CharmMeta
from covey_core.commands.applications import check_resources
from covey_core.directives import RISKS, parse_channel
from covey_core.errors import AlreadyExists, NotFound
from covey_core.names import check_name
from covey_core.records import Blueprint, Release
from covey_core.specs import CharmQuery, Publication
from covey_core.state import Records, Transaction

DEFAULT_CHANNEL = "latest/stable"


def publish(directory: Transaction, spec: Publication, meta: CharmMeta) -> str:
    """Returns the release's id. Publishing the same archive again only moves channels and resources."""
    check_resources(meta, spec.charm.resources)
    releases, sha256 = directory.find(Release, "name", meta.name), spec.charm.sha256
    same = [release.revision for release in releases if release.sha256 == sha256]
    unused = max((release.revision for release in releases), default=0) + 1
    revision = max(same, default=unused) if spec.revision is None else spec.revision
    id = f"{meta.name}/{revision}"
    release = directory.get(Release, id) or Release(id=id, revision=revision, sha256=sha256, meta=meta)
    if release.sha256 != sha256:
        raise AlreadyExists(f'"{meta.name}" already has a revision {revision}; the next free one is {unused}')
    channels = set(map(parse_channel, spec.channels or [DEFAULT_CHANNEL]))
    for other in releases:
        directory.put(replace(other, channels=tuple(sorted(set(other.channels) - channels))))
    resources = release.resources | spec.charm.resources
    directory.put(
        replace(release, channels=tuple(sorted({*release.channels, *channels})), resources=resources)
    )
    return id


def publish_template(directory: Transaction, blueprint: Blueprint) -> None:
    """It replaces one of its name. Services keep their own copies until they are next deployed."""
    if directory.has(Release, "name", check_name("stack", blueprint.id)):
        raise AlreadyExists(f'the catalog has a charm named "{blueprint.id}"; give the file another name')
    directory.put(blueprint)


def unpublish(directory: Transaction, name: str, revision: int | None) -> None:
    if revision is None and directory.get(Blueprint, name):
        return directory.drop(Blueprint, name)
    found = [r for r in directory.find(Release, "name", name) if revision in (None, r.revision)]
    if not found:
        raise NotFound(
            f'the catalog has no "{name}"' + ("" if revision is None else f" at revision {revision}")
        )
    for release in found:
        directory.drop(Release, release.id)
    return None


def find_release(directory: Records, query: CharmQuery) -> Release | None:
    """None if the catalog lacks the name. A name that it has never falls through to a stranger's charm."""
    releases = directory.find(Release, "name", query.name)
    if not releases:
        return None
    if query.revision is not None:
        wanted, found = f"revision {query.revision}", [r for r in releases if r.revision == query.revision]
    else:
        wanted = parse_channel(query.channel or DEFAULT_CHANNEL)
        track, risk, *_ = wanted.split("/")
        # As in Charmhub, an empty channel follows the next safer one.
        channels = [wanted, *(f"{track}/{safer}" for safer in RISKS[RISKS.index(risk) :: -1])]
        found = [release for channel in channels for release in releases if channel in release.channels]
    if not found:
        held = ", ".join(f"{channel} (revision {r.revision})" for r in releases for channel in r.channels)
        raise NotFound(f'the catalog has "{query.name}", but not in {wanted}; it has {held or "no channel"}')
    return found[0]
