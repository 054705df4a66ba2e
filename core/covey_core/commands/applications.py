"""Deploying applications, and changing their settings."""

from collections.abc import Collection, Mapping, Sequence

from msgspec.structs import replace

from covey_core.bundle import EVERYWHERE
from covey_core.charm import DEFAULT_SPACE, Base, CharmMeta
from covey_core.commands import storage, units
from covey_core.commands.counters import check_count, take_number
from covey_core.commands.models import check_accepts_workloads
from covey_core.commands.relations import add_peer_relations, parse_cidrs
from covey_core.constraints import Constraints
from covey_core.errors import Invalid, NotFound, Refused, abridge, suggest
from covey_core.lookups import charm_of, check_name_free
from covey_core.names import check_name
from covey_core.options import Value, revise
from covey_core.records import Application, Charm, Stack
from covey_core.specs import Deployment, StoredCharm
from covey_core.state import Transaction


def deploy(tx: Transaction, spec: Deployment, meta: CharmMeta) -> list[str]:
    """Returns the name of the application, then those of its units."""
    check_accepts_workloads(tx, spec.force)
    name = check_name("application", spec.name or meta.name)
    check_name_free(tx, name, "use add-unit, or give another name")
    if (stack := tx.get(Stack, name)) and (stack.private or meta.stack):
        raise Refused(f'the stack "{name}" still exists; wait for its removal, or give another name')
    admit_charm(tx, spec.charm, meta, None if spec.force else spec.base)
    check_bindings(meta, spec.bindings)
    tx.put(
        Application(
            id=name,
            charm=spec.charm.sha256,
            origin=spec.charm.origin,
            resources=spec.charm.resources,
            base=spec.base,
            trust=spec.trust,
        )
    )
    configure(tx, name, spec.config)
    if spec.constraints:
        set_constraints(tx, name, spec.constraints)
    storage.direct(tx, name, spec.storage)
    add_peer_relations(tx, name)
    count = int(not meta.subordinate) if spec.units is None else spec.units
    check_count("units", count, least=0)
    wanted = count or spec.to or spec.attach_storage
    return [name, *(units.add_units(tx, name, count, spec.to, spec.attach_storage) if wanted else ())]


def admit_charm(tx: Transaction, charm: StoredCharm, meta: CharmMeta, base: Base | None) -> None:
    if meta.unmet:
        raise Refused(f'cannot deploy "{meta.name}": it needs {", ".join(meta.unmet)}, which Covey lacks')
    if base and meta.bases and base not in meta.bases:
        supported = abridge(map(str, meta.bases))
        raise Refused(f'charm "{meta.name}" is for {supported}, not {base}; --force uses it anyway')
    check_resources(meta, charm.resources)
    if not tx.get(Charm, charm.sha256):
        tx.put(Charm(id=charm.sha256, revision=take_number(tx, f"charm:{meta.name}"), meta=meta))


def check_resources(meta: CharmMeta, names: Collection[str]) -> None:
    for name in names:
        if name not in meta.resources:
            raise NotFound(f'charm "{meta.name}" has no resource "{name}"{suggest(name, meta.resources)}')


def check_bindings(meta: CharmMeta, bindings: Mapping[str, str]) -> None:
    _check_endpoints(meta, bindings)
    for space in set(bindings.values()) - {"", DEFAULT_SPACE}:
        raise Refused(f'cannot bind to space "{space}": Covey has only the default space, "{DEFAULT_SPACE}"')


def _check_endpoints(meta: CharmMeta, names: Collection[str]) -> None:
    for name in filter(None, names):
        if name not in meta.bindings:
            raise NotFound(f'charm "{meta.name}" has no endpoint "{name}"{suggest(name, meta.bindings)}')


def configure(tx: Transaction, name: str, values: Mapping[str, Value], reset: Collection[str] = ()) -> None:
    application, options = tx.need(Application, name), charm_of(tx, name).meta.options
    config = revise(f'application "{name}"', options, application.config, values, reset)
    tx.put(replace(application, config=config))


def set_constraints(tx: Transaction, name: str, constraints: Constraints) -> None:
    if charm_of(tx, name).meta.subordinate:
        raise Invalid(f'constraints do not apply to "{name}": a subordinate has no machines of its own')
    tx.put(replace(tx.need(Application, name), constraints=constraints))


def trust(tx: Transaction, name: str, trusted: bool) -> None:
    tx.put(replace(tx.need(Application, name), trust=trusted))


def expose(tx: Transaction, name: str, endpoints: Sequence[str], cidrs: Sequence[str]) -> None:
    """No endpoints means all of them, and no CIDRs means everywhere."""
    _check_endpoints(charm_of(tx, name).meta, endpoints)
    networks = parse_cidrs(cidrs) or EVERYWHERE
    application = tx.need(Application, name)
    tx.put(replace(application, exposure=application.exposure | dict.fromkeys(endpoints or [""], networks)))


def unexpose(tx: Transaction, name: str, endpoints: Sequence[str]) -> None:
    application = tx.need(Application, name)
    for endpoint in endpoints:
        if endpoint not in application.exposure:
            raise Refused(f'endpoint "{endpoint}" is not exposed by name; leave out --endpoints to close all')
    kept = {key: cidrs for key, cidrs in application.exposure.items() if endpoints and key not in endpoints}
    tx.put(replace(application, exposure=kept))
