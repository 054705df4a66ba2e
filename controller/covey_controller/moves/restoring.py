"""Wakes the models of a restored controller, each once it is shown to be still its own."""

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING

from covey_controller.sites import addresses_for
from covey_controller.store.dump import RESTORED
from covey_core.cloud import MODEL_TAG
from covey_core.commands import clouds, restoration
from covey_core.errors import CoveyError
from covey_core.records import Machine, Model
from covey_core.state import Transaction

if TYPE_CHECKING:
    from covey_controller.runtime import Runtime

_RETRY_SECONDS = 10


async def freeze_if_restored(runtime: "Runtime") -> None:
    def freeze(directory: Transaction) -> None:
        clouds.put_cloud(directory, runtime.settings.access.cloud)  # the way there is this host's own
        restoration.freeze(directory)

    if await runtime.store.database.meta.find_one(RESTORED):
        await runtime.store.run(freeze, runtime.directory)
        await runtime.store.database.meta.delete_one(RESTORED)


async def confirm(runtime: "Runtime", uuid: str) -> None:
    """The cloud is asked until it answers. After that, only an agent or the user can tell more."""
    moves, resources = runtime.moves, None
    while dormant := moves.dormant.get(uuid):
        records, changed = dormant.scope.committed, moves.changed
        try:
            if resources is None:
                await _listen(runtime, uuid)
                resources = await runtime.clouds.at(records.only(Model).site).resources({MODEL_TAG: uuid})
            doubt = restoration.doubt(records, runtime.settings.uuid, resources, dormant.callers)
            if not doubt:
                async with moves.lock(uuid):
                    await revive(runtime, uuid)
                continue
        except CoveyError as error:
            doubt = f"its cloud cannot be asked: {error}"
        moves.doubts[uuid] = doubt
        with suppress(TimeoutError):
            await asyncio.wait_for(changed.wait(), _RETRY_SECONDS)
    moves.doubts.pop(uuid, None)


async def revive(runtime: "Runtime", uuid: str) -> None:
    addresses: tuple[str, ...] = ()
    if dormant := runtime.moves.dormant.get(uuid):
        with suppress(CoveyError):  # a model whose cloud is gone must still be removable
            addresses = await _listen(runtime, uuid)

        def command(directory: Transaction, tx: Transaction) -> None:
            if (host := runtime.settings.host) and host.model == uuid:
                restoration.rehouse(tx, host.creation, host.instance)
            restoration.revive(directory, tx, addresses)

        await runtime.store.run(command, runtime.directory, dormant.scope)


async def _listen(runtime: "Runtime", uuid: str) -> tuple[str, ...]:
    records = runtime.moves.dormant[uuid].scope.committed
    hosts = [m.instance.address for m in records.all(Machine) if m.role == "manual" and m.instance]
    addresses = await addresses_for(runtime, runtime.clouds.access(records.only(Model).site), hosts)
    for address in addresses:
        await runtime.listen_on(address)
    return addresses
