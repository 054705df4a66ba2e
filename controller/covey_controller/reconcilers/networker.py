"""Makes, changes and deletes networks, subnets, routers, ports and floating addresses."""

from msgspec.structs import replace

from covey_controller.hosted import HostedModel
from covey_controller.reconcilers.loop import Reconciler
from covey_core.commands import networks
from covey_core.commands.clouds import bury
from covey_core.records import Machine, Model, NetworkObject
from covey_core.state import Change, Transaction


class Networker(Reconciler):
    def notice(self, model: HostedModel, change: Change) -> None:
        _, old, new = change
        # Storing a problem must not cut short the pause before the retry.
        if isinstance(new, NetworkObject) and replace(new, problem=getattr(old, "problem", "")) != old:
            self.poke(model, new.id)
        has_let_go = isinstance(old, NetworkObject) and old.uses != getattr(new, "uses", ())
        if has_let_go or (isinstance(old, Machine) and old.interfaces and not new):
            for one in model.records.all(NetworkObject):
                if one.dying:
                    self.poke(model, one.id)

    async def reconcile(self, model: HostedModel, key: str) -> None:
        one = model.records.get(NetworkObject, key)
        if not one or (networks.holders_of(model.records, one) if one.dying else one.settled):
            return
        provider = self.runtime.clouds.of(model.record)
        tags = self.runtime.creation_tags(model.uuid, one.creation)
        if not one.dying:
            facts = await provider.set_network_object(tags, one.type, one.fields)
            await model.run(lambda tx: networks.record_facts(tx, one, facts))
            return
        await provider.sweep(tags)  # by tags, since one may exist whose id was never stored

        def forget(tx: Transaction, directory: Transaction) -> None:
            tx.drop(NetworkObject, key)
            if not one.facts:  # a creation whose reply was lost may yet show up
                bury(directory, model.record.site, tags)

        await self.runtime.store.run(forget, model.scope, self.runtime.directory)

    async def report(self, model: HostedModel, key: str, problem: str) -> None:
        def record(tx: Transaction) -> None:
            networks.record_problem(tx, key, problem)
            if tx.only(Model).dying:  # then no stack shows it
                tx.put(replace(tx.only(Model), problem=f"cannot clear its networks: {problem}"))

        await model.run(record)
