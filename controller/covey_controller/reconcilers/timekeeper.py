"""Ends tasks that outrun their deadline."""

import time

from covey_controller.hosted import HostedModel
from covey_controller.reconcilers.loop import Reconciler
from covey_core.commands.tasks import TIMED_OUT, finish_task
from covey_core.records import Task
from covey_core.state import Change


class Timekeeper(Reconciler):
    """The task then leaves its agent's view, which makes the agent kill it."""

    calls_cloud = False

    def notice(self, model: HostedModel, change: Change) -> None:
        if any(
            isinstance(task, Task) and task.open_on and task.deadline for task in (change.old, change.new)
        ):
            self.poke(model, change.key[1])

    async def reconcile(self, model: HostedModel, key: str) -> float | None:
        task = model.records.get(Task, key)
        if not task or not task.open_on or not task.deadline:
            return None
        if (remaining := task.deadline - time.time()) > 0:
            return remaining
        await model.run(lambda tx: finish_task(tx, key, "aborted", TIMED_OUT))
        return None
