"""Gives each machine exactly one instance, and takes it away again."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress

from msgspec.structs import replace

from covey_controller.hosted import HostedModel
from covey_controller.reconcilers.loop import Reconciler
from covey_core.cloud import Instance
from covey_core.commands import machines
from covey_core.commands.clouds import bury
from covey_core.containers import in_lxd
from covey_core.errors import NotFound, Refused
from covey_core.lookups import charm_of, in_order
from covey_core.records import Machine, Model, NetworkObject, Storage, Unit
from covey_core.reports.blockers import holders_of
from covey_core.state import Change, Transaction
from covey_providers.contract import MachineSpec, Provider
from covey_providers.libraries import host_architecture

_ABSENCE_CHECK_SECONDS = 5.0, 60.0
_REBOOT_CHECK_SECONDS = 0.2
_LEAVING_SECONDS = 10


class Provisioner(Reconciler):
    """While a machine's agent is connected, its cloud is asked nothing."""

    def notice(self, model: HostedModel, change: Change) -> None:
        # Only what users ask for: storing a problem must not cut short the pause before the retry.
        old, new = change.old, change.new
        if isinstance(new, Machine) and (
            not isinstance(old, Machine)
            or (old.dying, old.forced, old.growth) != (new.dying, new.forced, new.growth)
        ):
            self.poke(model, new.id)
            self._poke_containers(model, new.id)
        elif isinstance(old, Machine) and isinstance(new, Machine) and new.instance and not old.instance:
            self._poke_containers(model, new.id)
        left = old.machine if isinstance(old, Storage) else old.host if isinstance(old, Machine) else ""
        if (host := model.records.get(Machine, left)) and host.dying and not holders_of(model.records, left):
            self.poke(model, left)

    def notice_agent(self, model: HostedModel, machine: str) -> None:
        if machine not in model.sessions.by_machine:
            self.poke(model, machine)
        else:  # those that waited for it; any other is at work already, or pausing before a retry
            for container in model.records.find(Machine, "host", machine):
                if (model, container.id) not in self._poked and container.id not in model.sessions.by_machine:
                    self.poke(model, container.id)

    async def reconcile(self, model: HostedModel, key: str) -> float | None:
        machine, sessions = model.records.get(Machine, key), model.sessions
        if not machine:
            return None
        if machine.dying:
            return None if holders_of(model.records, key) else await self._remove(model, machine)
        if machine.role:
            return None
        host = model.records.get(Machine, machine.host)
        if host and (
            not host.instance or (in_lxd(model.records, machine) and host.id not in sessions.by_machine)
        ):
            return None
        if machine.instance and machine.growth:
            async with self.runtime.clouds.maker_of(model, machine) as provider:
                await provider.resize(machine.instance.id, machine.growth)
                instance = await self._look_after(provider, machine.instance)
            await model.run(lambda tx: machines.record_growth(tx, key, machine.growth))
        elif machine.instance and key in sessions.by_machine:
            instance = machine.instance
        elif found := await _unless_forced(model, key, self._provide(model, machine, host)):
            instance = found
        else:
            return None
        await model.run(lambda tx: machines.record_instance(tx, key, instance))
        if key in sessions.by_machine:
            return None
        if key in sessions.rebooting and not instance.has_systemd:
            return _REBOOT_CHECK_SECONDS  # it is we who start it again
        soonest, latest = _ABSENCE_CHECK_SECONDS
        return min(max(model.silence(key) / 10, soonest), latest) if machine.public_key else soonest

    async def report(self, model: HostedModel, key: str, problem: str) -> None:
        await model.run(lambda tx: machines.record_problem(tx, key, problem))

    def _poke_containers(self, model: HostedModel, host: str) -> None:
        for container in model.records.find(Machine, "host", host):
            self.poke(model, container.id)

    async def _provide(self, model: HostedModel, machine: Machine, host: Machine | None) -> Instance:
        async with self.runtime.clouds.maker_of(model, machine) as provider:
            if machine.instance:
                return await self._look_after(provider, machine.instance)
            return await provider.start_machine(await self._spec(model, machine, host, provider))

    async def _spec(
        self, model: HostedModel, machine: Machine, host: Machine | None, provider: Provider
    ) -> MachineSpec:
        clouds, records = self.runtime.clouds, model.records
        agent = await clouds.agent_config(model, machine)
        if (wanted := machine.constraints.get("arch", host_architecture())) != host_architecture():
            raise Refused(f"this controller has an agent only for {host_architecture()}, not {wanted}")
        units = in_order(records.find(Unit, "machine", machine.id))
        declared = (base for unit in units for base in charm_of(records, unit.application).meta.bases)
        constraints = {"arch": wanted, **machine.constraints}
        for storage in records.find(Storage, "machine", machine.id):
            if storage.volume and (zone := await provider.zone_of(storage.volume)):
                if isinstance(allowed := constraints.get("zones"), list) and zone not in allowed:
                    raise Refused(f"storage {storage.id} is in zone {zone}, not in {' or '.join(allowed)}")
                constraints["zones"] = [zone]
        return MachineSpec(
            self.runtime.creation_tags(model.uuid, machine.creation),
            f"covey-{model.uuid[:6]}-{machine.id.replace('/', '-')}",
            agent,
            await clouds.install_script(agent, provider.awaits_user_data) if provider.runs_user_data else "",
            machine.base or next(declared, None),
            constraints,
            host.instance if host else None,
            tuple(facts.id for id in machine.interfaces if (facts := records.need(NetworkObject, id).facts)),
        )

    async def _look_after(self, provider: Provider, instance: Instance) -> Instance:
        try:
            await provider.resume(instance.id)
            now = await provider.describe(instance.id)
        except NotFound as error:
            raise NotFound(f"{error}; use remove-machine --force") from None
        return replace(now, remark=instance.remark) if now.address else instance

    async def _remove(self, model: HostedModel, machine: Machine) -> float | None:
        runtime, id, tags = self.runtime, machine.id, self.runtime.creation_tags(model.uuid, machine.creation)
        is_nested = in_lxd(model.records, machine)
        if machine.role != "manual":
            if not is_nested or _host_stays(model, machine):
                async with runtime.clouds.maker_of(model, machine) as provider:
                    # By tags, since an instance may exist whose id was never stored.
                    await provider.sweep(tags)
        elif machine.forced:
            with suppress(TimeoutError):  # its agent may yet take itself off
                async with asyncio.timeout(_LEAVING_SECONDS):
                    await model.until(lambda: id not in model.sessions.by_machine)
        elif machine.public_key and id not in model.sessions.left:
            return None  # its agent takes itself off, and says so

        def forget(tx: Transaction, directory: Transaction) -> None:
            machines.forget_machine(tx, id)
            if not machine.instance and not is_nested:  # a creation whose reply was lost may yet show up
                bury(directory, tx.only(Model).site, tags)

        await runtime.store.run(forget, model.scope, runtime.directory)
        model.heard.pop(id, None)
        if session := model.sessions.by_machine.get(id):
            model.sessions.close(session)
        model.sessions.rebooting.discard(id)
        model.sessions.left.discard(id)
        return None


def _host_stays(model: HostedModel, container: Machine) -> bool:
    """One that goes takes its containers with it, and one whose agent never ran has none."""
    host = model.records.need(Machine, container.host)
    return bool(host.public_key) and not host.dying and not model.record.dying


async def _unless_forced(model: HostedModel, id: str, work: Awaitable[Instance]) -> Instance | None:
    """A cloud may take many minutes over a machine, which a forced removal does not wait for."""

    def is_forced() -> bool:
        return not (machine := model.records.get(Machine, id)) or (machine.dying and machine.forced)

    working, watching = asyncio.ensure_future(work), asyncio.ensure_future(model.until(is_forced))
    try:
        await asyncio.wait([working, watching], return_when=asyncio.FIRST_COMPLETED)
    finally:
        working.cancel()
        watching.cancel()
        await asyncio.gather(working, watching, return_exceptions=True)
    return None if working.cancelled() else working.result()
