"""Finishes the removal of an offer that went with its application."""

from covey_controller.hosted import HostedModel
from covey_controller.reconcilers.loop import Reconciler
from covey_core.commands.offers import forget_offer
from covey_core.records import Offer
from covey_core.state import Change


class Delister(Reconciler):
    """Its permits are in the directory, which a command on one model cannot reach."""

    calls_cloud = False

    def notice(self, model: HostedModel, change: Change) -> None:
        if isinstance(change.new, Offer) and change.new.dying:
            self.poke(model, change.new.id)

    async def reconcile(self, model: HostedModel, key: str) -> None:
        await self.runtime.store.run(
            lambda tx, directory: forget_offer(tx, directory, key), model.scope, self.runtime.directory
        )
