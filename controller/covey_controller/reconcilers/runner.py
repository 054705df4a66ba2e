"""Carries out the errands that the directory holds for a model."""

from covey_controller.hosted import HostedModel
from covey_controller.reconcilers.loop import Reconciler
from covey_core.commands import errands
from covey_core.records import Errand, Model
from covey_core.state import Change


class Runner(Reconciler):
    calls_cloud = False

    def notice(self, model: HostedModel, change: Change) -> None:
        is_loaded = isinstance(change.new, Model) and not change.old
        if is_loaded and self.runtime.directory.committed.has(Errand, "model", model.uuid):
            self.poke(model, "errands")

    async def reconcile(self, model: HostedModel, key: str) -> None:
        runtime, was_suspended = self.runtime, model.record.suspended
        await runtime.store.run(
            lambda directory, tx: errands.carry_out(directory, tx, model.uuid), runtime.directory, model.scope
        )
        if was_suspended and not model.gone:
            runtime.revisit(model)
