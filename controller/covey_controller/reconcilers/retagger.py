"""Gives a model's cloud resources this controller's tag, and takes the mark of a move off them."""

import asyncio
import time

from msgspec.structs import replace

from covey_controller.hosted import HostedModel
from covey_controller.moves import prospects
from covey_controller.reconcilers.collector import GRACE_SECONDS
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
        if (
            isinstance(change.new, Model)
            and change.new.retagging
            and not getattr(change.old, "retagging", False)
        ):
            self.poke(model, "tags")

    async def reconcile(self, model: HostedModel, key: str) -> None:
        if model.cloud_is_closed or not model.record.retagging:
            return
        found, problems = await self._resources(model), {}
        outcomes = await asyncio.gather(*(self._retag(model, one) for one in found), return_exceptions=True)
        # A listing may be stale, and a cloud passes over what has changed since. So only another is proof.
        listed = await self._resources(model) if found else found
        errors = {one.id: error for one, error in zip(found, outcomes, strict=True)}
        for one in (one for one in listed if one.tags != self._tags_for(one)):
            why = errors.get(one.id) or "the cloud does not show its new tags yet"
            problems[one.tags.get(CREATION_TAG, "")] = f"cannot re-tag {one.kind} {one.id}: {why}"
        model.retagging_since = model.retagging_since or time.monotonic()
        if time.monotonic() < model.retagging_since + GRACE_SECONDS:  # after that it is truly gone
            expected, seen = (
                prospects.creations(model.records, dying=True),
                {one.tags.get(CREATION_TAG) for one in listed},
            )
            problems |= {
                id: f"the cloud does not list {what}" for id, what in expected.items() if id not in seen
            }
        if problems:
            if problems.keys() != model.untagged:
                model.untagged = set(problems)
                self.runtime.revisit(model, but=self)
            raise CoveyError(next(iter(problems.values())))
        await model.run(lambda tx: tx.put(replace(tx.only(Model), retagging=False)))
        model.untagged, model.retag_problem, model.retagging_since = None, "", 0
        self.runtime.revisit(model)

    async def report(self, model: HostedModel, key: str, problem: str) -> None:
        model.retag_problem = problem
        model.touch()

    async def _resources(self, model: HostedModel) -> list[Resource]:
        return await self.runtime.clouds.of(model.record).resources({MODEL_TAG: model.uuid})

    def _tags_for(self, resource: Resource) -> dict[str, str]:
        kept = {key: value for key, value in resource.tags.items() if key != MOVE_TAG}
        return kept | {CONTROLLER_TAG: self.runtime.settings.uuid}

    async def _retag(self, model: HostedModel, resource: Resource) -> None:
        provider, tags = self.runtime.clouds.of(model.record), self._tags_for(resource)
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
