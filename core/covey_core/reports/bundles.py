"""A model as a bundle, and how it differs from one."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from covey_core.bundle import Bundle, BundleApplication, BundleMachine, BundleOffer
from covey_core.commands.bundles import find_relation
from covey_core.commands.catalog import DEFAULT_CHANNEL
from covey_core.constraints import spell_constraints
from covey_core.errors import CoveyError, Invalid
from covey_core.lookups import charm_of, config_of, in_order
from covey_core.names import natural
from covey_core.offer_urls import OfferUrl
from covey_core.options import Value, coerce
from covey_core.placing import live_units, machine_map, placements, unfilled
from covey_core.records import Application, Machine, Relation
from covey_core.records.offers import Inbound, Offer, Saas
from covey_core.specs import BundleDeployment, Origin
from covey_core.state import Records


def export_bundle(records: Records) -> Bundle:
    hosts, containers = set[str](), dict[str, tuple[str, int]]()

    def places(application: str) -> Iterator[str]:
        for number, unit in enumerate(live_units(records, application)):
            host, *inside = unit.machine.split("/")
            hosts.add(host)
            neighbour, its_number = containers.setdefault(unit.machine, (application, number))
            if not inside:
                yield host
            else:
                yield f"{inside[0]}:{host}" if neighbour == application else f"{neighbour}/{its_number}"

    applications = {
        one.id: _application(records, one, tuple(places(one.id)))
        for one in in_order(records.all(Application))
        if not one.dying
    }
    machines = [records.need(Machine, id) for id in sorted(hosts, key=natural)]
    return Bundle(
        applications,
        {
            machine.id: BundleMachine(machine.base, machine.constraints, machine.annotations)
            for machine in machines
        },
        tuple(sorted(map(_sides, _relations(records)))),
        saas={saas.id: saas.url for saas in in_order(records.all(Saas)) if not saas.dying},
    )


def diff_bundle(records: Records, spec: BundleDeployment) -> dict[str, Any]:
    """Shaped as Juju's. `spec.charms` need only hold the local charms."""
    wanted, actual = spec.bundle, export_bundle(records)
    applications = _missing(wanted.applications, actual.applications)
    mapped = machine_map(records, spec)
    for name in wanted.applications.keys() & actual.applications.keys():
        applications[name] = _application_diff(records, spec, name, now := actual.applications[name])
        if unfilled(records, name, wanted.applications[name], mapped)[1]:
            applications[name] |= _differing({"to": (list(wanted.applications[name].to), now.to)})
    # Those that the bundle leaves Covey to make are no difference.
    unnamed = {
        unit.machine.partition("/")[0]
        for name, application in wanted.applications.items()
        for unit in live_units(records, name)[: application.units]
    }
    machines: dict[str, Any] = {
        id: {"missing": "bundle"} for id in actual.machines.keys() - mapped.values() - unnamed
    }
    for id in {
        one.machine for each in wanted.applications.values() for one in placements(each)
    } & wanted.machines.keys():
        machines[id] = (
            _machine_diff(wanted.machines[id], records.need(Machine, mapped[id]))
            if id in mapped
            else {"missing": "model"}
        )
    spare, absent = set(_relations(records)), []
    for sides in wanted.relations:
        found = None
        with suppress(CoveyError):  # an application or endpoint is missing
            found = find_relation(records, *sides)
        if found:
            spare.discard(found)
        else:
            absent.append(sides)
    relations = {"bundle-additions": absent, "model-additions": sorted(map(_sides, spare))}
    saas = _missing(wanted.saas, actual.saas) | {
        name: _differing({"url": (url, actual.saas[name])})
        for name, url in wanted.saas.items()
        if name in actual.saas and not records.need(Saas, name).answers_to(OfferUrl.parse(url))
    }
    parts = {"applications": applications, "machines": machines, "relations": relations, "saas": saas}
    return _given({name: _given(part) for name, part in parts.items()})


def _offered(application: BundleApplication) -> dict[str, list[str]]:
    return {name: sorted(offer.endpoints) for name, offer in application.offers.items()}


def _application(records: Records, application: Application, to: tuple[str, ...]) -> BundleApplication:
    origin = application.origin
    files = {name: file.origin for name, file in application.resources.items()}
    return BundleApplication(
        charm=origin.path or charm_of(records, application.id).meta.name,
        channel=origin.channel,
        revision=origin.revision,
        base=application.base,
        units=len(to),
        to=to,
        options=dict(sorted(application.config.items())),
        constraints=application.constraints,
        exposure=application.exposure,
        trust=application.trust,
        storage=application.storage,
        resources={name: source for name, file in files.items() if (source := _source(file))},
        annotations=application.annotations,
        offers={
            offer.id: BundleOffer(offer.endpoints)
            for offer in in_order(records.find(Offer, "application", application.id))
            if not offer.dying
        },
    )


def _source(file: Origin) -> str | int:
    return file.path or file.revision or ""


def _application_diff(
    records: Records, spec: BundleDeployment, name: str, actual: BundleApplication
) -> dict[str, Any]:
    wanted, options = spec.bundle.applications[name], charm_of(records, name).meta.options

    def typed(key: str) -> Value | None:
        value, option = wanted.options.get(key), options.get(key)
        with suppress(Invalid):
            return (
                value if not option else option.default if value is None else coerce(key, option.type, value)
            )
        return value

    pairs: dict[str, tuple[object, object]] = {
        "charm": (wanted.charm, actual.charm),
        "channel": (wanted.channel or DEFAULT_CHANNEL, actual.channel or DEFAULT_CHANNEL),
        "annotations": (wanted.annotations, actual.annotations),
        "revision": (actual.revision if wanted.revision is None else wanted.revision, actual.revision),
        "base": (str(wanted.base or actual.base), str(actual.base)),
        "num_units": (wanted.units, actual.units),
        "constraints": (spell_constraints(wanted.constraints), spell_constraints(actual.constraints)),
        "expose": (bool(wanted.exposure), bool(actual.exposure)),
        "exposed_endpoints": (wanted.exposure, actual.exposure)
        if wanted.exposure and actual.exposure
        else ("", ""),
        "resources": (wanted.resources, {key: actual.resources.get(key) for key in wanted.resources}),
        "trust": (wanted.trust, actual.trust),
        "offers": (_offered(wanted), _offered(actual)),
        "storage": (
            {k: str(v) for k, v in wanted.storage.items()},
            {k: str(v) for k, v in actual.storage.items()},
        ),
    }
    if local := spec.charms.get(name):
        sha256 = records.need(Application, name).charm
        same, held = local.sha256 == sha256, records.need(Application, name).resources
        digests = (
            {key: files[key].sha256 for key in local.resources if key in files}
            for files in (local.resources, held)
        )
        pairs["resources"] = next(digests), next(digests)
        pairs["charm"] = (
            ("", "") if same else (f"{wanted.charm} ({local.sha256:.12})", f"{actual.charm} ({sha256:.12})")
        )
    config = config_of(records, name)
    settings = {key: (typed(key), config.get(key)) for key in wanted.options.keys() | actual.options.keys()}
    return _given(_differing(pairs) | {"options": _differing(settings)})


def _machine_diff(wanted: BundleMachine, actual: Machine) -> dict[str, Any]:
    """A machine also has its model's constraints, which are no difference."""
    has = {key: actual.constraints.get(key) for key in wanted.constraints}
    pairs = {
        "base": (str(wanted.base or actual.base), str(actual.base)),
        "constraints": (spell_constraints(wanted.constraints), spell_constraints(has)),
        "annotations": (wanted.annotations, actual.annotations),
    }
    return _differing(pairs)


def _relations(records: Records) -> list[Relation]:
    """Those that consumers made belong in their own bundles."""
    live = (one for one in records.all(Relation) if len(one.ends) == 2 and not one.dying)
    return [relation for relation in live if not records.get(Inbound, relation.id)]


def _sides(relation: Relation) -> tuple[str, str]:
    return str(relation.ends[0]), str(relation.ends[1])


def _missing(wanted: Mapping[str, object], actual: Mapping[str, object]) -> dict[str, Any]:
    return {
        name: {"missing": "model" if name in wanted else "bundle"} for name in wanted.keys() ^ actual.keys()
    }


def _differing(pairs: Mapping[str, tuple[object, object]]) -> dict[str, Any]:
    return {key: {"bundle": a, "model": b} for key, (a, b) in sorted(pairs.items()) if a != b}


def _given(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: values[key] for key in sorted(values, key=natural) if values[key]}
