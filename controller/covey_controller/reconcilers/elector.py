"""Replaces a leader that was removed by force, or whose agent has gone quiet."""

from covey_controller.hosted import HostedModel
from covey_controller.reconcilers.loop import Reconciler
from covey_core.commands.leadership import TENURE_SECONDS, hand_over, successor
from covey_core.records import Leadership, Machine, Unit
from covey_core.state import Change


class Elector(Reconciler):
    """Its keys are applications."""

    calls_cloud = False

    def notice(self, model: HostedModel, change: Change) -> None:
        match change:
            case Change(new=Leadership(id=application)) | Change(old=Unit(application=application), new=None):
                self.poke(model, application)
            case Change(old=Machine(id=machine), new=None):
                self.notice_agent(model, machine)

    def notice_agent(self, model: HostedModel, machine: str) -> None:
        led = {leadership.id for leadership in model.records.find(Leadership, "machine", machine)}
        for application in led | {unit.application for unit in model.records.find(Unit, "machine", machine)}:
            leadership = model.records.get(Leadership, application)
            if leadership and not self._sits(model, leadership):
                self.poke(model, application)

    async def reconcile(self, model: HostedModel, key: str) -> float | None:
        records, sessions = model.records, model.sessions.by_machine
        leadership = records.get(Leadership, key)
        if not leadership or self._sits(model, leadership):
            return None
        removed, session = not records.get(Unit, leadership.unit), sessions.get(leadership.machine)
        # No hook trusts the promise if its machine is gone, or its agent has seen the removal and is idle.
        released = not records.get(Machine, leadership.machine) or (session is not None and not session.busy)
        remaining = TENURE_SECONDS - model.silence(leadership.machine)
        if remaining > 0 and not released:
            return remaining
        heir = successor(records, key, sessions.__contains__)
        if heir or removed:
            await model.run(lambda tx: hand_over(tx, leadership, heir))
        return None

    def _sits(self, model: HostedModel, leadership: Leadership) -> bool:
        """A session ends when its heartbeats do, so having one is proof of life."""
        return (
            bool(model.records.get(Unit, leadership.unit)) and leadership.machine in model.sessions.by_machine
        )
