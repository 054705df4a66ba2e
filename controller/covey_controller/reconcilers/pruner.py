"""Drops what is no longer needed: old receipts and tasks, and archives that nothing uses."""

import asyncio
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from covey_controller.hosted import HostedModel
from covey_core import limits
from covey_core.errors import NotFound, Unavailable
from covey_core.lookups import in_order
from covey_core.records import Application, Receipt, Release, Stack, Task
from covey_core.state import Transaction

if TYPE_CHECKING:
    from covey_controller.runtime import Runtime

KEPT_SECONDS = 3600.0


async def prune_forever(runtime: "Runtime") -> None:
    while True:
        await asyncio.sleep(KEPT_SECONDS / 6)
        await prune(runtime, time.time() - KEPT_SECONDS)


async def prune(runtime: "Runtime", horizon: float) -> None:
    await runtime.store.run(lambda tx: _drop_receipts(tx, horizon), runtime.directory)
    await runtime.audit.prune()
    releases = runtime.directory.committed.all(Release)
    await runtime.catalog_files.prune([file for release in releases for file in release.files], horizon)
    for model in list(runtime.models.values()):
        with suppress(NotFound, Unavailable):  # destroyed or moved meanwhile
            if not model.moving:
                await _prune_model(model, horizon)


async def _prune_model(model: HostedModel, horizon: float) -> None:
    # The newest stay however old they are, and those of the last hour however many.
    finished = [task for task in in_order(model.records.all(Task)) if task.ended]
    old = [task.id for task in finished[: -limits.FINISHED_TASKS] if (task.ended or 0) < horizon]
    if old:
        await model.outputs.drop(old)
    await model.archives.prune(
        [
            *(file for one in model.records.all(Application) for file in one.files),
            *(file for one in model.records.all(Stack) for file in one.files),
        ],
        horizon,
    )

    def drop(tx: Transaction) -> None:
        _drop_receipts(tx, horizon)
        for task in old:
            tx.drop(Task, task)

    await model.run(drop)


def _drop_receipts(tx: Transaction, horizon: float) -> None:
    for receipt in tx.all(Receipt):
        if receipt.time < horizon:
            tx.drop(Receipt, receipt.id)
