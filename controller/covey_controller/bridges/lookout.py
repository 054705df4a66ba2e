"""Follows each consumed offer, related or not: its state, its name, where it moves to, and its end."""

from covey_controller.bridges.calling import Caller, Gone, parcel, unwrap
from covey_controller.hosted import HostedModel
from covey_core.commands import crossings, offers
from covey_core.crossing import Listing
from covey_core.errors import CoveyError, Unavailable
from covey_core.records.offers import Saas
from covey_core.routes import Moved
from covey_core.state import Change, Transaction


def aim_of(saas: object) -> object:
    """What a connection to the offer rests on."""
    return (saas.route.controller, saas.admission, saas.sealed) if isinstance(saas, Saas) else None


class Lookout(Caller):
    def notice(self, model: HostedModel, change: Change) -> None:
        if aim_of(change.old) != aim_of(change.new):
            self.start_over(model, change.key[1])

    def is_wanted(self, model: HostedModel, key: str) -> bool:
        return any(saas.admission for saas in model.records.find(Saas, "id", key))

    async def call(self, model: HostedModel, key: str) -> None:
        async def note(listing: Listing | None) -> None:
            await model.run(lambda tx: crossings.note_offer(tx, saas, listing))

        saas = model.records.need(Saas, key)
        shown = parcel(crossings.pass_for(model.records, self.runtime.vault, saas))
        try:
            async with self.stub(saas.model, saas.route) as stub:
                async for message in stub.Watch(shown):
                    await note(unwrap(message.json, Listing))
        except Gone:
            await note(None)
        else:
            raise Unavailable("the offering side hung up; trying again")

    async def failed(self, model: HostedModel, key: str, error: CoveyError) -> None:
        def note(tx: Transaction) -> None:
            for saas in tx.find(Saas, "id", key):
                if isinstance(error, Moved) and error.model == saas.model:
                    tx.put(offers.located(saas, error.route, self.runtime.settings.uuid))
                else:
                    crossings.note_offer(tx, saas, str(error))

        await model.run(note)
