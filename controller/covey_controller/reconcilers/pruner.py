"""Drops what is no longer needed: old receipts and tasks, and archives that nothing uses."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from covey_controller.hosted import HostedModel
from covey_core import limits
from covey_core.errors import NotFound, Unavailable
from covey_core.lookups import in_order
from covey_core.records import Application, Receipt, Release, Stack, Task
from covey_core.state import Record, Records, Transaction

if TYPE_CHECKING:
    from covey_controller.runtime import Runtime

KEPT_SECONDS = 3600.0
_AT_ONCE = 2_000  # other changes wait behind a commit, and a huge one would fail

Run = Callable[[Callable[[Transaction], None]], Awaitable[None]]


async def prune_forever(runtime: "Runtime") -> None:
    while True:
        await asyncio.sleep(KEPT_SECONDS / 6)
        await prune(runtime, time.time() - KEPT_SECONDS)


async def prune(runtime: "Runtime", horizon: float) -> None:
    directory = runtime.directory
    await _drop_receipts(directory.committed, lambda drop: runtime.store.run(drop, directory), horizon)
    await runtime.audit.prune()
    releases = runtime.directory.committed.all(Release)
    await runtime.catalog_files.prune([file for release in releases for file in release.files], horizon)
    for model in list(runtime.models.values()):
        with suppress(NotFound, Unavailable):  # destroyed or moved meanwhile
            if not model.moving:
                await _prune_model(model, horizon)


async def _prune_model(model: HostedModel, horizon: float) -> None:
    # The newest stay however old they are, and those of the last hour unless there are very many.
    finished = [task for task in in_order(model.records.all(Task)) if task.ended]
    excess, spare = finished[: -limits.RECENT_TASKS], finished[-limits.RECENT_TASKS : -limits.FINISHED_TASKS]
    old = [task.id for task in (*excess, *(task for task in spare if (task.ended or 0) < horizon))]
    for start in range(0, len(old), _AT_ONCE):
        await model.outputs.drop(old[start : start + _AT_ONCE])
        await model.run(partial(_drop, Task, old[start : start + _AT_ONCE]))
    await model.archives.prune(
        [
            *(file for one in model.records.all(Application) for file in one.files),
            *(file for one in model.records.all(Stack) for file in one.files),
        ],
        horizon,
    )
    await _drop_receipts(model.records, model.run, horizon)


async def _drop_receipts(records: Records, run: Run, horizon: float) -> None:
    old = [receipt.id for receipt in records.all(Receipt) if receipt.time < horizon]
    for start in range(0, len(old), _AT_ONCE):
        await run(partial(_drop, Receipt, old[start : start + _AT_ONCE]))


def _drop(kind: type[Record], ids: list[str], tx: Transaction) -> None:
    for id in ids:
        tx.drop(kind, id)
