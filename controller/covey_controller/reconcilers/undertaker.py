"""Removes a dying model once it is empty."""

from msgspec.structs import replace

from covey_controller.hosted import HostedModel
from covey_controller.reconcilers.loop import Reconciler
from covey_controller.store.shelves import clear_shelves
from covey_core.commands.models import forget_model, is_empty
from covey_core.records import Machine, Model
from covey_core.state import Change


class Undertaker(Reconciler):
    def notice(self, model: HostedModel, change: Change) -> None:
        match change:
            case Change(old=Model(problem=old), new=Model(problem=new)) if old != new:
                return  # storing a problem must not cut short the pause before the retry
        if not model.gone and model.record.dying and is_empty(model.records):
            self.poke(model, "model")

    async def reconcile(self, model: HostedModel, key: str) -> None:
        runtime = self.runtime
        # The records go last: until then, a crash brings us back here.
        # What shares a model with the controller's own machine is swept, with that, by the client.
        if not model.record.abandoned and not model.records.count(Machine):
            await runtime.clouds.of(model.record).sweep(runtime.tags(model.uuid))
        await clear_shelves(runtime.store.database, model.uuid)
        await runtime.store.run(forget_model, runtime.directory, model.scope)
        await runtime.store.discard(model.scope)

    async def report(self, model: HostedModel, key: str, problem: str) -> None:
        problem = f"cannot clear its cloud: {problem}; `destroy-model --abandon` does without"
        await model.run(lambda tx: tx.put(replace(tx.only(Model), problem=problem)))
