"""Makes, attaches, detaches and destroys the volumes behind storage."""

from covey_controller.hosted import HostedModel
from covey_controller.reconcilers.loop import Reconciler
from covey_core.commands.clouds import bury
from covey_core.commands.storage import record_cloud
from covey_core.records import Machine, Storage
from covey_core.state import Change, Transaction


class Storekeeper(Reconciler):
    """Takes one step at a time. Storing a step's result pokes it for the next."""

    def notice(self, model: HostedModel, change: Change) -> None:
        match change:
            case Change(new=Storage(problem=problem) as new, old=old):
                # Storing a problem must not cut short the pause before the retry.
                if (
                    not problem
                    or not isinstance(old, Storage)
                    or (old.location, old.fate) != (new.location, new.fate)
                ):
                    self.poke(model, new.id)
            case Change(old=Machine(instance=None), new=Machine(id=machine, instance=instance)) if instance:
                for storage in model.records.find(Storage, "machine", machine):
                    self.poke(model, storage.id)

    async def reconcile(self, model: HostedModel, key: str) -> None:
        storage = model.records.get(Storage, key)
        if not storage or not storage.unsettled:
            return
        provider = self.runtime.clouds.of(model.record)
        tags = self.runtime.creation_tags(model.uuid, storage.creation)
        if not storage.machine:
            # By tags, since a volume may exist whose id was never stored.
            await provider.sweep(tags, keep_data=storage.fate == "release")

            def forget(tx: Transaction, directory: Transaction) -> None:
                tx.drop(Storage, key)
                if not storage.volume:  # it never held data, but its creation may yet show up
                    bury(directory, model.record.site, tags)

            await self.runtime.store.run(forget, model.scope, self.runtime.directory)
            return
        if not storage.location:
            if storage.volume:
                await provider.detach_volume(storage.volume)
            facts = {"machine": "", "source": ""}
        elif not (instance := model.records.need(Machine, storage.machine).instance):
            return
        elif not storage.volume:
            facts = {"volume": await provider.create_volume(tags, storage.pool, storage.size, instance)}
        else:
            facts = {"source": await provider.attach_volume(storage.volume, instance.id)}
        await model.run(lambda tx: record_cloud(tx, key, **facts))

    async def report(self, model: HostedModel, key: str, problem: str) -> None:
        await model.run(lambda tx: record_cloud(tx, key, problem=problem))
