"""Keeps the controller listening at each model's address, which may come up later than the controller."""

from msgspec.structs import replace

from covey_controller.hosted import HostedModel
from covey_controller.reconcilers.loop import Reconciler
from covey_core.commands.restoration import follow_address
from covey_core.records import Machine, Model
from covey_core.state import Change, Transaction

_OWN = "own machine"


class Doorman(Reconciler):
    calls_cloud = False

    def notice(self, model: HostedModel, change: Change) -> None:
        old, new, settings = change.old, change.new, self.runtime.settings
        if isinstance(new, Model) and _addresses(new) != (isinstance(old, Model) and _addresses(old)):
            self.poke(model, "address")
            if (
                not old
                and new.is_controller
                and new.makes_machines
                and settings.host
                and not settings.addresses
            ):
                self.poke(model, _OWN)

    async def reconcile(self, model: HostedModel, key: str) -> None:
        if key == _OWN:
            return await self._check_own_address(model)
        for address in _addresses(model.record):
            await self.runtime.listen_on(address)
        if not model.moving and not model.gone:
            self.runtime.tell_agents(model)
        return None

    async def _check_own_address(self, admin: HostedModel) -> None:
        """A cloud may give the controller's machine another when it starts."""
        runtime, host = self.runtime, self.runtime.settings.host
        assert host
        own = next(machine for machine in admin.records.all(Machine) if machine.role == "controller")
        now = await runtime.clouds.of(admin.record).describe(host.instance.id)
        if not now.address or not own.instance:
            return
        runtime.settings = replace(
            runtime.settings, host_address=now.address, host=replace(host, instance=now)
        )
        if (former := own.instance.address) != now.address:

            def command(admin_tx: Transaction, *others: Transaction) -> None:
                admin_tx.put(replace(admin_tx.need(Machine, own.id), instance=now))
                for tx in (admin_tx, *others):
                    follow_address(tx, former, now.address)

            others = (model.scope for model in runtime.models.values() if model is not admin)
            await runtime.store.run(command, admin.scope, *others)


def _addresses(model: Model) -> tuple[str, ...]:
    return model.controller_address, *model.host_addresses
