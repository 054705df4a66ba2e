"""Gives a model's cloud resources this controller's tag, and takes the mark of a move off them."""

import asyncio

from msgspec.structs import replace

from covey_controller.hosted import HostedModel
from covey_controller.reconcilers.loop import Reconciler
from covey_core.cloud import CONTROLLER_TAG, CREATION_TAG, MODEL_TAG, MOVE_TAG, Resource
from covey_core.errors import CoveyError
from covey_core.records import Machine, Model
from covey_core.reports.blockers import holders_of
from covey_core.state import Change


class Retagger(Reconciler):
    """It serves the target after a commit, and the source after an abort."""

    calls_cloud = False  # it is what the others wait for

    def notice(self, model: HostedModel, change: Change) -> None:
        if isinstance(change.new, Model) and change.new.retagging and not change.old:
            self.poke(model, "tags")

    async def reconcile(self, model: HostedModel, key: str) -> None:
        if model.cloud_is_closed or not model.record.retagging:
            return
        found = [] if model.record.abandoned else await self._resources(model)
        outcomes = await asyncio.gather(*(self._retag(model, one) for one in found), return_exceptions=True)
        if failed := [(one, error) for one, error in zip(found, outcomes, strict=True) if error]:
            if (untagged := {one.tags.get(CREATION_TAG, "") for one, _ in failed}) != model.untagged:
                model.untagged = untagged
                self.runtime.revisit(model, but=self)
            raise CoveyError(f"cannot re-tag {failed[0][0].kind} {failed[0][0].id}: {failed[0][1]}")
        await model.run(lambda tx: tx.put(replace(tx.only(Model), retagging=False)))
        model.untagged, model.retag_problem = None, ""
        self.runtime.revisit(model)

    async def report(self, model: HostedModel, key: str, problem: str) -> None:
        model.retag_problem = problem
        model.touch()

    async def _resources(self, model: HostedModel) -> list[Resource]:
        return await self.runtime.clouds.of(model.record).resources({MODEL_TAG: model.uuid})

    async def _retag(self, model: HostedModel, resource: Resource) -> None:
        provider, tags = self.runtime.clouds.of(model.record), dict(resource.tags)
        tags.pop(MOVE_TAG, None)
        tags[CONTROLLER_TAG] = self.runtime.settings.uuid
        try:
            if tags != resource.tags:
                await provider.retag(resource, tags)
        except CoveyError:
            # A machine that takes no tags, as one in error may not, must still be removable.
            doomed = (
                m for m in model.records.all(Machine) if m.dying and not holders_of(model.records, m.id)
            )
            if resource.kind != "machine" or tags.get(CREATION_TAG) not in {m.creation for m in doomed}:
                raise
            await provider.delete(resource)
