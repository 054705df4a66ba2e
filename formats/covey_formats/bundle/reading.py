"""Turns a merged bundle into typed data."""

import ipaddress
import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from covey_core.bundle import EVERYWHERE, Bundle, BundleApplication, BundleMachine, BundleOffer, Exposure
from covey_core.charm import Base
from covey_core.constraints import Constraints, parse_constraints
from covey_core.directives import StorageDirective, parse_channel
from covey_core.errors import Invalid
from covey_core.names import check_name
from covey_core.offer_urls import check_offer_url
from covey_core.permissions import OFFER_LEVELS
from covey_formats.bundle.files import Includer, beside, read_layers
from covey_formats.bundle.overlays import Draft
from covey_formats.bundle.references import check_placements, is_kubernetes, placements, read_relations, units
from covey_formats.problems import all_at_once
from covey_formats.series import KUBERNETES, SERIES, parse_series
from covey_formats.yaml_file import Entry

_STORE_CHARM = re.compile(
    r"(?:c[hs]:)?(?:~[\w.+-]+/)?(?:[a-z0-9]+/)??(?:(?P<series>[a-z0-9]+)/)?"
    r"(?P<name>[a-z][a-z0-9]*(?:-[0-9]*[a-z][a-z0-9]*)*)(?:-(?P<revision>[0-9]{1,9}))?"
)


@all_at_once
def read_bundle(path: Path, overlays: Sequence[Path] = ()) -> Bundle:
    """`path` is a YAML file, or a folder that holds bundle.yaml."""
    return parse_bundle(Draft(read_layers(path, overlays)))


def parse_bundle(draft: Draft, whole: bool = True) -> Bundle:
    """What is not `whole` is an overlay alone, which may lean on a base that we have not seen."""
    whole = whole and not draft.faulty
    if whole and not draft.applications:
        draft.first.report("a bundle needs at least one application")
    reader = _Reader(draft, whole)
    bundle = Bundle(
        applications={name: reader.application(name, entry) for name, entry in draft.applications.items()},
        machines={name: reader.machine(name, entry) for name, entry in draft.machines.mapping().items()},
        relations=read_relations(draft, whole),
        unmet=tuple(_unmet_needs(draft)),
        saas={name: reader.saas(name, entry) for name, entry in draft.saas.items()},
    )
    check_placements(draft, whole)
    return bundle


class _Reader:
    def __init__(self, draft: Draft, whole: bool) -> None:
        self._draft = draft
        self._whole = whole
        self._default_base = _base(draft.defaults)
        self._includer = Includer()
        self._offered: set[str] = set()

    def saas(self, name: str, entry: Entry) -> str:
        entry.parse(partial(check_name, "application"), name)
        entry.refuse_other_keys(("url",))
        return (entry["url"].parse(check_offer_url) or "") if entry["url"] or self._whole else ""

    def machine(self, name: str, entry: Entry) -> BundleMachine:
        if not re.fullmatch("0|[1-9][0-9]{0,8}", name):
            entry.report("a machine's name must be a whole number, such as 0")
        entry.refuse_other_keys(("series", "base", "constraints", "annotations"))
        return BundleMachine(_base(entry) or self._default_base, _constraints(entry), self._notes(entry))

    def application(self, name: str, entry: Entry) -> BundleApplication:
        entry.parse(partial(check_name, "application"), name)
        if name in self._draft.saas:
            entry.report('an entry of "saas" has this name too')
        if entry["num_units"].count() and entry["scale"].count():
            entry["scale"].report('give "num_units" or "scale", not both')
        if entry["placement"] and not is_kubernetes(self._draft):
            entry["placement"].report('only Kubernetes bundles have this; use "to"')
        reference, channel = entry["charm"], entry["channel"]
        found = reference.parse(partial(_charm, reference)) if reference or self._whole else None
        charm, revision, base = found or ("", None, None)
        return BundleApplication(
            charm=charm,
            channel=(channel.parse(parse_channel) or "") if channel.text("") else "",
            revision=entry["revision"].count() if entry["revision"] else revision,
            base=_base(entry) or base or self._default_base,
            units=units(entry).count(),
            to=tuple(item.text() for item in placements(self._draft, entry)),
            options={k: self._includer.text(v) if v else None for k, v in entry["options"].mapping().items()},
            constraints=_constraints(entry),
            exposure=_exposure(entry),
            trust=entry["trust"].boolean(),
            denies=tuple(key for key in ("expose", "trust") if entry[key] and not entry[key].boolean()),
            storage={
                key: value.parse(StorageDirective.parse, value.text("")) or StorageDirective()
                for key, value in entry["storage"].mapping().items()
            },
            resources={
                key: value.parse(partial(_resource, value)) or 0
                for key, value in entry["resources"].mapping().items()
            },
            bindings={key: value.text("") for key, value in entry["bindings"].mapping().items()},
            annotations=self._notes(entry),
            offers={key: self._offer(key, value) for key, value in entry["offers"].mapping().items()},
        )

    def _offer(self, name: str, entry: Entry) -> BundleOffer:
        entry.parse(partial(check_name, "application"), name)
        entry.refuse_other_keys(("endpoints", "acl"))
        if name in self._offered:
            entry.report("another application has an offer of this name")
        self._offered.add(name)
        if self._whole and not entry["endpoints"].items():
            entry.report('an offer needs its "endpoints"')
        acl: dict[str, str] = {
            user: level.choice(OFFER_LEVELS, "read") for user, level in entry["acl"].mapping().items()
        }
        return BundleOffer(tuple(entry["endpoints"].texts()), acl)

    def _notes(self, entry: Entry) -> dict[str, str]:
        return {key: self._includer.text(value) for key, value in entry["annotations"].mapping().items()}


def _charm(entry: Entry, text: str) -> tuple[str, int | None, Base | None]:
    """The path or name, with the revision and base if the reference gives them."""
    if text.startswith((".", "/", "local:")) or text.endswith(".charm"):
        return beside(entry, text.removeprefix("local:")), None, None
    match = _STORE_CHARM.fullmatch(text)
    # With no scheme, charms/web is far more likely a path than a series and a name.
    if not match or (match["series"] not in (None, *SERIES) and ":" not in text):
        raise Invalid(f'"{text}" is not a charm: write a name such as mysql, or a path that starts with ./')
    return match["name"], int(match["revision"]) if match["revision"] else None, SERIES.get(match["series"])


def _resource(entry: Entry, text: str) -> str | int:
    return int(text) if re.fullmatch("-?[0-9]{1,9}", text) else beside(entry, text)


def _base(entry: Entry) -> Base | None:
    series, base = entry["series"], entry["base"]
    old = series.parse(parse_series) if series.text("") not in ("", KUBERNETES) else None
    new = base.parse(Base.parse) if base.text("") else None
    if old and new and old != new:
        series.warn(f"ignored, because the base is {new}")
    return new or old


def _constraints(entry: Entry) -> Constraints:
    return entry["constraints"].parse(parse_constraints, entry["constraints"].text("")) or {}


def _exposure(application: Entry) -> Exposure:
    exposure: Exposure = {}
    for name, entry in application["exposed-endpoints"].mapping().items():
        entry.refuse_other_keys(("expose-to-cidrs", "expose-to-spaces"))
        cidrs = tuple(item.parse(_cidr) or "" for item in entry["expose-to-cidrs"].items())
        exposure[name] = cidrs if cidrs or entry["expose-to-spaces"].items() else EVERYWHERE
    if not application["expose"].boolean():
        return exposure
    if exposure:
        application["expose"].report('this opens every endpoint to all; drop it or "exposed-endpoints"')
    return {"": EVERYWHERE}


def _cidr(text: str) -> str:
    try:
        ipaddress.ip_network(text, strict=False)
        int(text.partition("/")[2])
    except ValueError:
        raise Invalid(f'"{text}" is not a CIDR: write it like 10.0.0.0/24') from None
    return text


def _unmet_needs(draft: Draft) -> Iterator[str]:
    draft.kind.choice((KUBERNETES,), KUBERNETES)
    series = (entry["series"] for entry in (draft.defaults, *draft.applications.values()))
    for sign in [entry for entry in (draft.kind, *series) if entry.text("") == KUBERNETES][:1]:
        yield sign.needs("Kubernetes")
    for application in draft.applications.values():
        if application["devices"].mapping():
            yield application["devices"].needs("devices")
        for offer in application["offers"].mapping().values():
            if everyone := offer["acl"]["everyone@external"]:
                yield everyone.needs("external users")
        for endpoint in application["exposed-endpoints"].mapping().values():
            if endpoint["expose-to-spaces"].items():
                yield endpoint["expose-to-spaces"].needs("network spaces")
        for item in application["to"].one_or_more():
            if "=" in item.text():
                yield item.needs(f"placement by {item.text().partition('=')[0]}")
