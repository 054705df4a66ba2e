"""What a change to the directory asks of models, which may be another node's to write.

The errand is stored with the change. A model's owner carries it out and drops it, in one commit.
"""

from collections.abc import Iterable

from covey_core.commands import clouds, models, users
from covey_core.commands.counters import take_number
from covey_core.lookups import in_order
from covey_core.records import Errand, Model
from covey_core.records.directory import Empty, Order, Readdress, RenameUser, Resume
from covey_core.state import Transaction


def send(directory: Transaction, order: Order, to: Iterable[str]) -> None:
    for model in to:
        directory.put(Errand(id=str(take_number(directory, "errand")), model=model, order=order))


def carry_out(directory: Transaction, tx: Transaction, model: str) -> None:
    for errand in in_order(directory.find(Errand, "model", model)):
        directory.drop(Errand, errand.id)
        match errand.order if tx.count(Model) else None:
            case Empty(force=force, fate=fate):  # nobody was asked about storage that has come since
                models.empty(tx, force, fate or "release")
            case RenameUser(user=former, heir=heir):
                users.rename_in(tx, lambda user: heir if user == former else user)
            case Readdress(address=address):
                clouds.readdress(tx, address)
            case Resume():
                clouds.suspend(tx, "")
