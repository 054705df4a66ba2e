"""Takes each stack's change forward as its machines, volumes and scripts get there."""

import asyncio
import time

from covey_controller.hosted import HostedModel
from covey_controller.reconcilers.loop import Reconciler
from covey_core.lookups import charm_of
from covey_core.records import (
    Application,
    Machine,
    Model,
    NetworkObject,
    Relation,
    Stack,
    StackResource,
    StackRun,
    Storage,
    Task,
)
from covey_core.state import Change, Transaction

_AWAITED = (Application, Machine, NetworkObject, Relation, StackResource, Storage, Task)


class Builder(Reconciler):
    """Its keys are the names of stacks."""

    calls_cloud = False

    def notice(self, model: HostedModel, change: Change) -> None:
        (kind, id), old, new = change
        if model.gone:
            return
        records = model.records
        if (isinstance(new, Stack) and (new.phase or not old)) or (
            kind is Application
            and (
                records.get(Stack, id) or (records.get(Application, id) and charm_of(records, id).meta.stack)
            )
        ):
            self.poke(model, id)
        elif kind is Model and old:
            for stack in (stack for stack in records.all(Stack) if stack.private and stack.failure):
                self.poke(model, stack.id)
        if isinstance(new, StackRun) and new.open_in:
            self.poke(model, new.stack)
        for run in records.find(StackRun, "state", "running") if kind is Task else ():
            self.poke(model, run.stack)
        for phase in ("building", "clearing") if kind in _AWAITED else ():
            for stack in records.find(Stack, "phase", phase):
                self.poke(model, stack.id)

    async def reconcile(self, model: HostedModel, key: str) -> float | None:
        from covey_controller.stacks import changes, private  # most controllers never need the language

        spent = 0.0

        def advance(tx: Transaction) -> float | None:
            nonlocal spent
            began, stacks = time.monotonic(), changes.Stacks(tx, self.runtime.vault)
            if tx.only(Model).dying:
                return None  # all that it made goes with the model
            if private.is_due(tx, key):
                private.follow(stacks, key)
            alarm = stacks.advance(key) if (stack := tx.get(Stack, key)) and stack.phase else None
            if tx.has(StackRun, "open_in", key):
                from covey_controller.services.commands import Services

                Services(stacks).advance(key)
            spent = time.monotonic() - began
            return alarm

        alarm = await model.run(advance)
        await asyncio.sleep(2 * spent)  # so that a large stack leaves the controller time for the rest
        return alarm and max(alarm - time.time(), 0)
