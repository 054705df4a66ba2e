"""Brings over the agents that do not find the controller by themselves, after a move or a restore."""

from msgspec.structs import replace

from covey_controller.hosted import HostedModel
from covey_controller.reconcilers.loop import Reconciler
from covey_core.cloud import Cloud, CloudAccess, Instance
from covey_core.commands.machines import record_problem
from covey_core.records import Machine
from covey_core.state import Change, Transaction
from covey_providers.contract import NoWayIn

PATIENCE_SECONDS = 10.0
_ARRIVALS = "arrivals"
_AGAIN_SECONDS = 600.0


class Usher(Reconciler):
    """Its keys are machines, and one more for noting, in one commit, all that have come."""

    calls_cloud = False  # it needs no tags

    def notice(self, model: HostedModel, change: Change) -> None:
        if isinstance(change.new, Machine) and change.new.astray and not getattr(change.old, "astray", ""):
            self.poke(model, _ARRIVALS if change.new.id in model.heard else change.new.id)

    def notice_agent(self, model: HostedModel, machine: str) -> None:
        if (record := model.records.get(Machine, machine)) and record.astray:
            self.poke(model, _ARRIVALS)

    async def reconcile(self, model: HostedModel, key: str) -> float | None:
        if key == _ARRIVALS:
            await model.run(lambda tx: _note_arrivals(tx, model))
            return None
        machine = model.records.get(Machine, key)
        if not machine or not machine.astray or key in model.heard:
            return None
        if model.silence(key) < PATIENCE_SECONDS or not machine.instance or model.moving:
            return PATIENCE_SECONDS
        try:
            await self._redirect(model, machine, machine.instance)
        except NoWayIn as error:
            if machine.astray == "readdressed":  # else the source's redirect will bring it
                await self.report(model, key, str(error))
            return None
        return _AGAIN_SECONDS

    async def _redirect(self, model: HostedModel, machine: Machine, instance: Instance) -> None:
        clouds = self.runtime.clouds
        # For a user's own host, the SSH provider says what the user must do.
        hosts = clouds.open(CloudAccess(Cloud("ssh", "ssh"))) if machine.role == "manual" else None
        async with hosts or clouds.maker_of(model, machine) as provider:
            await provider.redirect(instance, await clouds.agent_config(model, machine))

    async def report(self, model: HostedModel, key: str, problem: str) -> None:
        await model.run(
            lambda tx: record_problem(tx, key, f"its agent has yet to find the controller: {problem}")
        )


def _note_arrivals(tx: Transaction, model: HostedModel) -> None:
    for machine in tx.all(Machine):
        if machine.astray and machine.id in model.heard:
            tx.put(replace(machine, astray="", tokens=(), problem=""))
