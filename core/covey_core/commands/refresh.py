"""Giving an application a new charm or new resources."""

from msgspec.structs import replace

from covey_core.charm import IMPLICIT_ENDPOINTS, CharmMeta
from covey_core.commands import applications, removal, storage
from covey_core.commands.relations import add_peer_relations
from covey_core.errors import Invalid, Refused
from covey_core.lookups import charm_of
from covey_core.options import coerce
from covey_core.records import Application, Offer, Relation, Storage, Unit
from covey_core.specs import Refresh, ResourceFile
from covey_core.state import Transaction


def refresh(tx: Transaction, spec: Refresh, meta: CharmMeta) -> list[str]:
    """Returns the application's name if its units have anything new to install."""
    name = spec.application
    old, old_meta = tx.need(Application, name), charm_of(tx, name).meta
    if old.dying:
        raise Refused(f'cannot refresh "{name}": it is being removed')
    if meta.name != old_meta.name and not spec.switch:
        raise Refused(f'"{name}" runs the charm "{old_meta.name}", not "{meta.name}"; --switch changes that')
    if spec.charm.origin.source == "charmhub" != old.origin.source and not spec.switch:
        raise Refused(
            f'"{name}" did not come from Charmhub, whose "{meta.name}" may be another charm; see --switch'
        )
    if spec.replacing not in ("", old.charm):
        raise Refused(f'"{name}" was refreshed meanwhile; try again')
    if meta.subordinate != old_meta.subordinate:
        raise Refused(f'cannot refresh "{name}": a charm cannot start or cease to be a subordinate')
    base = spec.base or old.base
    applications.admit_charm(tx, spec.charm, meta, None if spec.force_base else base)
    _check_storage(tx, name, meta)

    kept = {key: file for key, file in old.resources.items() if key in meta.resources}
    resources = kept | {
        key: file for key, file in spec.charm.resources.items() if _replaces(file, kept.get(key))
    }
    is_new = spec.charm.sha256 != old.charm or _digests(resources) != _digests(old.resources)
    try:
        carried = (key for key in old.config if key in meta.options and key not in spec.config)
        config = {key: coerce(key, meta.options[key].type, old.config[key]) for key in carried}
    except Invalid as error:
        raise Refused(f"with the new charm, {error}; reset it, or give a value with --config") from None
    tx.put(
        replace(
            old,
            charm=spec.charm.sha256,
            origin=spec.charm.origin,
            resources=resources,
            generation=old.generation + is_new,
            force_units=spec.force_units or (old.force_units and not is_new),
            config=config,
            base=base,
            storage={key: directive for key, directive in old.storage.items() if key in meta.storage},
            trust=old.trust if spec.trust is None else spec.trust,
            exposure={key: cidrs for key, cidrs in old.exposure.items() if not key or key in meta.bindings},
        )
    )
    applications.configure(tx, name, spec.config)
    _fit_relations(tx, name, old_meta, meta)
    storage.direct(tx, name, spec.storage)
    for unit in tx.find(Unit, "application", name):
        storage.provide(tx, unit, settled=old_meta.storage)
    removal.collect_charm(tx, old.charm)
    return [name] if is_new else []


def _replaces(new: ResourceFile, old: ResourceFile | None) -> bool:
    """A file that the user supplied is not displaced by one that merely comes with a release."""
    return not old or old.origin.source != "local" or not new.origin.channel


def _digests(resources: dict[str, ResourceFile]) -> dict[str, str]:
    return {name: file.sha256 for name, file in resources.items()}


def _fit_relations(tx: Transaction, name: str, old: CharmMeta, new: CharmMeta) -> None:
    def stays(endpoint: str) -> bool:
        was, now = ((IMPLICIT_ENDPOINTS | meta.endpoints).get(endpoint) for meta in (old, new))
        return bool(was and now and replace(was, limit=0) == replace(now, limit=0))

    for offer in tx.find(Offer, "application", name):
        if not offer.dying and not all(map(stays, offer.endpoints)):
            raise Refused(f'the new charm would break the offer "{offer.id}"; change or remove that first')
    for relation in tx.find(Relation, "applications", name):
        end = relation.near(name)
        if relation.dying or stays(end.endpoint):
            continue
        if end.role != "peer":
            raise Refused(f'the new charm would break the relation "{relation}"; remove that first')
        removal.end_relation(tx, relation.id, force=False)
    add_peer_relations(tx, name)


def _check_storage(tx: Transaction, name: str, meta: CharmMeta) -> None:
    for unit in tx.find(Unit, "application", name):
        for held in tx.find(Storage, "unit", unit.id):
            need = meta.storage.get(held.name)
            if not need or (need.kind, storage.location(need, held.id)) != (held.type, held.location):
                raise Refused(f"the new charm has no place for storage {held.id}, which {unit.id} uses")
            storage.check_count(held.name, replace(need, least=0), len(storage.held(tx, unit.id, held.name)))
