"""Adding, renaming, configuring and destroying models.

`directory` is a transaction on the controller-wide records, `tx` one on the model's.
"""

from collections.abc import Collection, Mapping

from msgspec.structs import replace

from covey_core.commands import departures, removal, users
from covey_core.constraints import Constraints
from covey_core.errors import AlreadyExists, Refused, abridge
from covey_core.model_config import model_options, revise_model_config
from covey_core.names import check_name
from covey_core.options import Value
from covey_core.records import (
    Application,
    CloudEntry,
    Controller,
    Machine,
    Model,
    ModelEntry,
    NetworkObject,
    Storage,
)
from covey_core.records.offers import Outbound, Saas
from covey_core.specs import Fate
from covey_core.state import Records, Transaction


def add_model(
    directory: Transaction, tx: Transaction, model: Model, is_controller: bool = False, lenient: bool = False
) -> None:
    if directory.only(Controller).dying:
        raise Refused("cannot add a model: the controller is being destroyed")
    directory.need(CloudEntry, model.cloud)
    claim_name(directory, model, model.name)
    users.grant(directory, model.owner, "admin", model.id)
    tx.put(replace(model, is_controller=is_controller, config=directory.only(Controller).model_defaults))
    configure_model(tx, model.config, (), lenient)


def rename_model(directory: Transaction, tx: Transaction, name: str) -> None:
    model = tx.only(Model)
    claim_name(directory, model, name)
    tx.put(replace(model, name=name))


def claim_name(directory: Transaction, model: Model, name: str) -> None:
    namesakes = directory.find(ModelEntry, "name", check_name("model", name))
    if any(entry.id != model.id and entry.owner == model.owner for entry in namesakes):
        raise AlreadyExists(f'model "{model.owner}/{name}" already exists; choose another name')
    directory.put(ModelEntry(id=model.id, name=name, owner=model.owner, site=model.site))


def configure_model(
    tx: Transaction, values: Mapping[str, Value], reset: Collection[str], lenient: bool = False
) -> None:
    """`lenient` keeps keys that Covey does not know, as Juju does."""
    model = tx.only(Model)
    options = model_options([*model.config, *values, *reset] if lenient else model.config)
    tx.put(replace(model, config=revise_model_config(model.config, values, reset, options)))


def set_model_defaults(directory: Transaction, values: Mapping[str, Value], reset: Collection[str]) -> None:
    controller = directory.only(Controller)
    defaults = revise_model_config(controller.model_defaults, values, reset)
    directory.put(replace(controller, model_defaults=defaults))


def set_model_constraints(tx: Transaction, constraints: Constraints) -> None:
    tx.put(replace(tx.only(Model), constraints=constraints))


def destroy_model(tx: Transaction, force: bool, fate: Fate = "") -> None:
    model = tx.only(Model)
    if model.is_controller:
        raise Refused(f'model "{model.name}" belongs to the controller; use destroy-controller')
    empty(tx, force, fate)


def abandon_model(tx: Transaction) -> list[str]:
    """For a model whose cloud cannot be asked any more. Returns what may remain there."""
    destroy_model(tx, force=True, fate="release")
    left = [
        f"machine {m.id}: {m.instance.id if m.instance else 'perhaps never made'}" for m in tx.all(Machine)
    ]
    left += [f"storage {held.id}: {held.volume or 'perhaps never made'}" for held in tx.all(Storage)]
    left += [
        f"{one.type}: {one.facts.id if one.facts else 'perhaps never made'}" for one in tx.all(NetworkObject)
    ]
    for record in (*tx.all(Machine), *tx.all(Storage), *tx.all(NetworkObject)):
        tx.drop(type(record), record.id)
    tx.put(replace(tx.only(Model), abandoned=True, retagging=False))
    return left


def destroy_controller(
    directory: Transaction, *models: Transaction, all_models: bool, force: bool, fate: Fate = ""
) -> None:
    in_use = sorted(tx.only(Model).name for tx in models if not is_empty(tx))
    if in_use and not all_models:
        raise Refused(
            f"these models have machines, applications or storage: {', '.join(in_use)}; "
            "destroy them first, or add --destroy-all-models"
        )
    directory.put(replace(directory.only(Controller), dying=True))
    for tx in models:
        empty(tx, force, fate)


def empty(tx: Transaction, force: bool, fate: Fate) -> None:
    model, undecided = tx.only(Model), [storage for storage in tx.all(Storage) if not storage.fate]
    if undecided and not fate:
        raise Refused(
            f'model "{model.name}" has storage ({abridge(storage.id for storage in undecided)}); '
            "add --destroy-storage to destroy its data, or --release-storage to leave that in the cloud"
        )
    for storage in undecided:
        tx.put(replace(storage, fate=fate))
    tx.put(replace(model, dying=True))
    removal.remove_applications(tx, [application.id for application in tx.all(Application)], force)
    removal.remove_saas(tx, [saas.id for saas in tx.all(Saas)], force)
    for machine in tx.all(Machine):
        tx.put(replace(machine, forced=force))
        removal.release_machine(tx, machine.id)
    for one in tx.all(NetworkObject):
        tx.put(replace(one, dying=True))


def is_empty(records: Records) -> bool:
    kinds = Application, Storage, NetworkObject, Outbound
    if any(records.count(kind) for kind in kinds):
        return False
    return all(machine.role == "controller" for machine in records.all(Machine))


def forget_model(directory: Transaction, tx: Transaction) -> None:
    departures.forget(directory, tx.only(Model).id)
    for record in tx:
        tx.drop(type(record), record.id)


def check_accepts_workloads(records: Records, force: bool) -> None:
    model = records.only(Model)
    if model.dying:
        raise Refused(f'model "{model.name}" is being destroyed')
    if model.is_controller and not force:
        raise Refused(
            f'model "{model.name}" is for the controller itself; switch to another model, or add --force'
        )
