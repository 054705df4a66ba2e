"""From what a user types to a controller or a model."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from covey.client.controller import Controller
from covey.client.home import Account, Home, Known
from covey.client.model import Model
from covey_core.documents.status import ModelInfo
from covey_core.errors import CoveyError, NotFound
from covey_core.names import ambiguous, is_uuid_prefix

_SEARCH_SECONDS = 3


def open_controller(reference: str = "", home: Home | None = None) -> Controller:
    """By name, UUID or UUID prefix; or the current one. Use it in `async with`."""
    return Controller(chosen_account((home or Home()).read(), reference), home)


def chosen_account(known: Known, reference: str = "") -> Account:
    return known.account(reference or os.environ.get("COVEY_MODEL", "").rpartition(":")[0])


@asynccontextmanager
async def open_model(reference: str = "", home: Home | None = None) -> AsyncIterator[Model]:
    """By `[controller:]model`, each a name, UUID or UUID prefix; or COVEY_MODEL; or the current one."""
    known = (home or Home()).read()
    reference = reference or os.environ.get("COVEY_MODEL", "")
    where, colon, name = reference.rpartition(":")
    if not colon and is_uuid_prefix(name):
        found = await search_models(known, name)
        if len(found) > 1:
            raise ambiguous(name, list(map(candidate, found)))
        if found:
            where, name = found[0].controller_uuid, found[0].model_uuid
    account = chosen_account(known, where)
    if not name and not account.model:
        raise NotFound(
            f'controller "{account.name}" has no current model; choose one with `covey switch` or -m'
        )
    async with Controller(account, home) as controller:
        yield await controller.model(name) if name else controller.model_by_uuid(account.model)


async def search_models(known: Known, reference: str) -> list[ModelInfo]:
    """The model of that name on the current controller, or else those with that UUID prefix on any."""

    async def ask(account: Account) -> list[ModelInfo]:
        try:
            async with asyncio.timeout(_SEARCH_SECONDS), Controller(account) as controller:
                return await controller.models(reference)
        except (CoveyError, TimeoutError):
            return []  # one that is away must not keep users from the others

    try:
        here = await ask(current := chosen_account(known))
    except NotFound:
        here, current = [], None
    if not is_uuid_prefix(reference) or any(reference in (info.short_name, info.model_uuid) for info in here):
        return here
    elsewhere = await asyncio.gather(
        *(ask(account) for account in known.accounts.values() if account is not current)
    )
    return here + [
        info for found in elsewhere for info in found if info.model_uuid.startswith(reference.lower())
    ]


def candidate(info: ModelInfo) -> str:
    return f"model {info.controller_name}:{info.name} ({info.model_uuid})"
