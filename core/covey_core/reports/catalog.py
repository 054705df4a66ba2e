"""Looking through the controller's catalog."""

from collections.abc import Sequence

from msgspec.structs import replace

from covey_core.charm import CharmMeta
from covey_core.documents.catalog import Listing
from covey_core.records import Blueprint, Release
from covey_core.state import Records


def listing_of(meta: CharmMeta, source: str, channels: dict[str, int]) -> Listing:
    def interfaces(role: str) -> dict[str, str]:
        return {
            name: endpoint.interface for name, endpoint in meta.endpoints.items() if endpoint.role == role
        }

    return Listing(
        meta.name,
        source,
        meta.summary,
        "",
        channels,
        interfaces("provider"),
        interfaces("requirer"),
        meta.subordinate,
        meta.options,
    )


def listed(directory: Records, name: str) -> Listing | None:
    """As its newest revision in a channel describes it."""
    releases = directory.find(Release, "name", name)
    if not releases:
        return None
    newest = max(releases, key=lambda release: (bool(release.channels), release.revision))
    return listing_of(
        newest.meta, "catalog", dict(sorted((c, r.revision) for r in releases for c in r.channels))
    )


def search(
    directory: Records, text: str = "", provides: Sequence[str] = (), requires: Sequence[str] = ()
) -> list[Listing]:
    listings = (
        listed(directory, name) for name in sorted({release.name for release in directory.all(Release)})
    )
    templates = (
        Listing(one.id, "catalog", f"TOSCA, for {one.types[0]}. {one.description}".strip(), template=True)
        for one in sorted(directory.all(Blueprint), key=lambda one: one.id)
    )
    return [
        replace(listing, config={})
        for listing in (*filter(None, listings), *templates)
        if text.casefold() in f"{listing.name} {listing.summary}".casefold()
        and set(provides) <= set(listing.provides.values())
        and set(requires) <= set(listing.requires.values())
    ]


def with_fits(directory: Records, listing: Listing) -> Listing:
    others = search(directory)
    fits = {
        endpoint: [other.name for other in others if interface in other.provides.values()]
        for endpoint, interface in listing.requires.items()
    }
    return replace(listing, fits=fits)
