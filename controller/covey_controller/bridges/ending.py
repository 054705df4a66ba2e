"""Tells connections that their model is no longer served here."""

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING

from covey_controller.hosted import HostedModel
from covey_core.errors import CoveyError

if TYPE_CHECKING:
    from covey_controller.runtime import Runtime

_ends: dict[HostedModel, asyncio.Future[None]] = {}


def end_of(runtime: "Runtime", model: HostedModel) -> asyncio.Future[None]:
    """Done once the model is destroyed or has moved, or the runtime ends. All share it: never cancel it."""

    async def watch() -> None:
        try:
            with suppress(CoveyError):
                await model.until(lambda: model.gone)
        finally:
            _ends.pop(model).set_result(None)

    if model not in _ends:
        _ends[model] = asyncio.get_running_loop().create_future()
        runtime.spawn(watch(), f"end of {model.uuid}")
    return _ends[model]
