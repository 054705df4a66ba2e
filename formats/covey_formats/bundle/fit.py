"""Checks a bundle against those of its charms that are at hand."""

from collections.abc import Collection, Iterator, Mapping
from functools import partial

from covey_core.bundle import Bundle, BundleApplication
from covey_core.charm import IMPLICIT_ENDPOINTS, CharmMeta, Endpoint
from covey_core.errors import abridge, suggest
from covey_core.options import coerce
from covey_formats.bundle.overlays import Draft, application_at
from covey_formats.bundle.references import units
from covey_formats.yaml_file import Entry


def check_fit(draft: Draft, bundle: Bundle, charms: Mapping[str, CharmMeta]) -> None:
    """`charms` is keyed by application."""
    for name, charm in charms.items():
        _check_application(draft.applications[name], bundle.applications[name], charm)
    for first, second in draft.relations:
        left, right = _endpoints(first, charms), _endpoints(second, charms)
        if left and right:
            _check_relation(first, second, left, right)


def _check_application(entry: Entry, application: BundleApplication, charm: CharmMeta) -> None:
    for name, written in _declared(entry["options"], "option", charm.options):
        if (value := application.options[name]) is not None:
            written.parse(partial(coerce, name, charm.options[name].type), str(value))
    for name, written in _declared(entry["storage"], "storage", charm.storage):
        need, count = charm.storage[name], application.storage[name].count
        if count is not None and count < need.least:
            written.report(f"the charm needs a count of at least {need.least}")
        elif count is not None and need.most is not None and count > need.most:
            written.report(f"the charm takes a count of at most {need.most}")
    endpoints = ("", *IMPLICIT_ENDPOINTS, *charm.endpoints, *charm.extra_bindings)
    _declared(entry["bindings"], "endpoint", endpoints)
    _declared(entry["exposed-endpoints"], "endpoint", endpoints)
    for offer in entry["offers"].mapping().values():
        for item in offer["endpoints"].items():
            if item.text() not in (known := IMPLICIT_ENDPOINTS | charm.endpoints):
                item.report(f'the charm has no endpoint "{item.text()}"{suggest(item.text(), known)}')
    if not charm.unmet:  # images are not among a charm's file resources
        _declared(entry["resources"], "resource", charm.resources)
    if charm.subordinate and application.units:
        units(entry).report("a subordinate has no units of its own; they come with its relations")


def _declared(section: Entry, what: str, known: Collection[str]) -> list[tuple[str, Entry]]:
    """Reports the entries that the charm does not declare, and returns the others."""
    for name, entry in section.mapping().items():
        if name not in known:
            entry.report(f'the charm has no {what} "{name}"{suggest(name, filter(None, known))}')
    return [(name, entry) for name, entry in section.mapping().items() if name in known]


def _endpoints(side: Entry, charms: Mapping[str, CharmMeta]) -> dict[str, Endpoint]:
    """Those that the side could mean, or none if we cannot tell."""
    application, _, name = side.text().partition(":")
    if application not in charms:
        return {}
    endpoints = IMPLICIT_ENDPOINTS | charms[application].endpoints
    if name and name not in endpoints:
        side.report(f'"{application}" has no endpoint "{name}"{suggest(name, endpoints)}')
    return {key: endpoint for key, endpoint in endpoints.items() if name in ("", key)}


def _check_relation(
    first: Entry, second: Entry, left: dict[str, Endpoint], right: dict[str, Endpoint]
) -> None:
    def pairs(implicit: bool) -> Iterator[str]:
        for a, one in left.items():
            for b, other in right.items():
                fits = one.interface == other.interface and {one.role, other.role} == {"provider", "requirer"}
                if fits and ((a if one.role == "provider" else b) in IMPLICIT_ENDPOINTS) == implicit:
                    yield f"[{application_at(first)}:{a}, {application_at(second)}:{b}]"

    found = list(pairs(implicit=False)) or list(pairs(implicit=True))
    if not found:
        first.report(f'neither of "{first.text()}" and "{second.text()}" provides what the other requires')
    elif len(found) > 1:
        first.report(f"this could be any of {abridge(found)}; name one")
