"""Makes each machine's firewall follow `expose` and the ports that its units open."""

from covey_controller.hosted import HostedModel
from covey_controller.reconcilers.loop import Reconciler
from covey_core.cloud import CONTROLLER_INGRESS
from covey_core.commands import machines
from covey_core.ingress import wanted_ingress
from covey_core.records import Application, Machine, Unit, UnitStatus
from covey_core.state import Change


class Firewaller(Reconciler):
    """It calls the cloud only when the rules differ from those last set."""

    def notice(self, model: HostedModel, change: Change) -> None:
        match change:
            case Change(old=Machine(openings=old), new=Machine(openings=new, id=machine)) if old != new:
                self.poke(model, machine)
            case Change(old=UnitStatus(ports=old), new=UnitStatus(ports=new)) if old == new:
                pass
            case Change(old=UnitStatus(machine=machine)):
                self._poke_with_host(model, machine)
            case Change(old=Application(exposure=old), new=Application(exposure=new, id=name)) if old != new:
                for unit in model.records.find(Unit, "application", name):
                    self._poke_with_host(model, unit.machine)
            case Change(old=None | Machine(instance=None), new=Machine(id=machine, instance=instance)) if (
                instance
            ):
                self.poke(model, machine)

    def _poke_with_host(self, model: HostedModel, machine: str) -> None:
        for id in {machine, machine.partition("/")[0]}:
            self.poke(model, id)

    async def reconcile(self, model: HostedModel, key: str) -> None:
        machine = model.records.get(Machine, key)
        if not machine or not machine.instance or machine.dying:
            return
        if (rules := wanted_ingress(model.records, key)) == machine.ingress:
            return
        if machine.role != "manual":
            tags = self.runtime.creation_tags(model.uuid, machine.creation)
            # Should the call be cut short, no stored rules may pass for the real ones.
            await model.run(lambda tx: machines.record_ingress(tx, key, None))
            own = [CONTROLLER_INGRESS] if machine.role == "controller" else []  # which bootstrap opened
            async with self.runtime.clouds.maker_of(model, machine) as provider:
                await provider.set_ingress(tags, machine.instance.id, [*own, *rules])
        await model.run(lambda tx: machines.record_ingress(tx, key, rules))

    async def report(self, model: HostedModel, key: str, problem: str) -> None:
        await model.run(lambda tx: machines.record_problem(tx, key, f"cannot set its firewall: {problem}"))
