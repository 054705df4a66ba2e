"""Keeps the controller listening at each model's address, which may come up later than the controller."""

from covey_controller.hosted import HostedModel
from covey_controller.reconcilers.loop import Reconciler
from covey_core.records import Model
from covey_core.state import Change


class Doorman(Reconciler):
    calls_cloud = False

    def notice(self, model: HostedModel, change: Change) -> None:
        if isinstance(change.new, Model) and not change.old:
            self.poke(model, "address")

    async def reconcile(self, model: HostedModel, key: str) -> None:
        for address in (model.record.controller_address, *model.record.host_addresses):
            await self.runtime.listen_on(address)
