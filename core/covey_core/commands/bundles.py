"""Deploying a bundle: whole or not at all, and only what the model lacks."""

import graphlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from msgspec.structs import replace

from covey_core.charm import CharmMeta
from covey_core.commands import applications, offers, relations, units
from covey_core.commands.machines import new_machine
from covey_core.commands.models import check_accepts_workloads
from covey_core.commands.refresh import refresh
from covey_core.directives import Placement
from covey_core.errors import CoveyError, Invalid, Refused, abridge
from covey_core.names import natural
from covey_core.placing import in_model, live_units, machine_map, unfilled
from covey_core.records import Application, Machine, Relation
from covey_core.specs import BundleDeployment, Deployment, Refresh
from covey_core.state import Records, Transaction


def deploy_bundle(tx: Transaction, spec: BundleDeployment, metas: Mapping[str, CharmMeta]) -> None:
    """`metas` has each charm's metadata, by its SHA-256. The bundle's `saas` have been consumed."""
    bundle = spec.bundle
    check_accepts_workloads(tx, spec.force)
    check_deployable(spec)
    machines = machine_map(tx, spec)
    for name in bundle.applications:
        with _about(f'application "{name}"'):
            _settle_application(tx, spec, name, metas[spec.charms[name].sha256])
    missing = {name: unfilled(tx, name, app, machines)[0] for name, app in bundle.applications.items()}
    needed = {placement.machine for each in missing.values() for placement in each if placement.machine}
    for id in sorted(needed - machines.keys(), key=natural):
        if id not in bundle.machines:
            raise Invalid(f'the bundle places a unit on machine "{id}", which it does not declare')
        wanted = bundle.machines[id]
        machines[id] = new_machine(tx, wanted.base, wanted.constraints)
        tx.put(replace(tx.need(Machine, machines[id]), annotations=wanted.annotations))
    for name in _placing_order(missing):
        hosts = {other: live_units(tx, other) for other in {p.application for p in missing[name]} if other}
        with _about(f'application "{name}"'):
            for placement in missing[name]:
                units.add_unit(tx, name, in_model(placement, machines, hosts))
    for first, second in bundle.relations:
        with _about(f"relation {first} {second}"):
            if not find_relation(tx, first, second):
                relations.integrate(tx, first, second)


def check_deployable(spec: BundleDeployment) -> None:
    if spec.bundle.unmet:
        raise Refused("the bundle needs what Covey lacks:\n  " + abridge(spec.bundle.unmet, separator="\n  "))
    trusting = [name for name, application in spec.bundle.applications.items() if application.trust]
    if trusting and not spec.trust:
        raise Refused(
            f"the bundle gives {abridge(trusting)} the cloud's credential; add --trust to allow that"
        )


def find_relation(records: Records, first: str, second: str) -> Relation | None:
    ends = relations.infer(records, first, second)
    present = records.find(Relation, "applications", ends[0].application)
    return next((relation for relation in present if relation.ends == ends and not relation.dying), None)


def _settle_application(tx: Transaction, spec: BundleDeployment, name: str, meta: CharmMeta) -> None:
    wanted, charm = spec.bundle.applications[name], spec.charms[name]
    config = {key: value for key, value in wanted.options.items() if value is not None}
    applications.check_bindings(meta, wanted.bindings)
    if tx.get(Application, name):
        change = Refresh(
            name, charm, config=config, base=wanted.base, storage=wanted.storage, force_base=spec.force
        )
        refresh(tx, change, meta)
    else:
        new = Deployment(
            charm, name, 0, config=config, base=wanted.base, storage=wanted.storage, force=spec.force
        )
        applications.deploy(tx, new, meta)
    applications.configure(tx, name, {}, reset=wanted.options.keys() - config.keys())
    if wanted.constraints:
        applications.set_constraints(tx, name, wanted.constraints)
    if "expose" in wanted.denies:
        applications.unexpose(tx, name, [])
    for endpoint, cidrs in wanted.exposure.items():
        applications.expose(tx, name, [endpoint], cidrs)
    for offer, terms in wanted.offers.items():
        offers.offer(tx, name, terms.endpoints, offer)
    now = tx.need(Application, name)
    tx.put(
        replace(
            now,
            trust=wanted.trust or (now.trust and "trust" not in wanted.denies),
            annotations=now.annotations | wanted.annotations,
        )
    )


def _placing_order(missing: Mapping[str, list[Placement]]) -> list[str]:
    beside = {name: {p.application for p in each} & missing.keys() for name, each in missing.items()}
    try:
        return list(graphlib.TopologicalSorter(beside).static_order())
    except graphlib.CycleError as error:
        raise Invalid(f"the placements lead in a circle: {', '.join(error.args[1])}") from None


@contextmanager
def _about(subject: str) -> Iterator[None]:
    try:
        yield
    except CoveyError as error:
        raise type(error)(f"{subject}: {error}") from None
