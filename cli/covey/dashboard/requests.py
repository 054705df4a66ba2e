"""What the page may ask. Each request has one answer, or a new one whenever that changes."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, suppress
from typing import Any

from msgspec import Struct

from covey.client import Home, Model, open_controller, open_model
from covey.client.home import Account
from covey.client.opening import chosen_account
from covey.dashboard.changes import Change
from covey.dashboard.layout import laid_out
from covey.diagram import diagram
from covey_core.documents.logs import STATUS_MODULE, LogLine
from covey_core.errors import CoveyError

_LISTING_SECONDS = 3
_LINES = 200


class _Request(Struct, tag_field="ask", tag=str.lower, forbid_unknown_fields=True, kw_only=True):
    id: int


class Cancel(_Request):
    pass


class Controllers(_Request):
    async def answers(self) -> AsyncIterator[object]:
        """No controller tells of the others, nor of this client's files, so it looks every few seconds."""
        while True:
            known = Home().read()
            listed = await asyncio.gather(*map(_describe, known.accounts.values()))
            start = None
            with suppress(CoveyError):
                start = (account := chosen_account(known)).model and f"{account.uuid}/{account.model}"
            yield {"controllers": listed, "current": start}
            await asyncio.sleep(_LISTING_SECONDS)


async def _describe(account: Account) -> dict[str, Any]:
    about = {"name": account.name, "uuid": account.uuid, "user": account.user}
    try:
        async with asyncio.timeout(_LISTING_SECONDS), open_controller(account.uuid) as controller:
            models, moves = await asyncio.gather(controller.models(), controller.moves.all())
    except (CoveyError, TimeoutError) as error:
        return about | {"models": [], "moves": [], "problem": str(error) or "it does not answer"}
    listed = [
        {
            "name": one.name_for(account.user),
            "uuid": one.model_uuid,
            "units": one.unit_count,
            "state": one.status.current,
        }
        for one in models
    ]
    return about | {"models": listed, "moves": moves[-5:]}


class _OfModel(_Request, kw_only=True):
    model: str
    """CONTROLLER/MODEL, both by UUID."""

    def open(self) -> AbstractAsyncContextManager[Model]:
        return open_model(self.model.replace("/", ":"))


class Overview(_OfModel):
    async def answers(self) -> AsyncIterator[object]:
        async with self.open() as model:
            async for _ in model.watching.changes():
                status, links = await asyncio.gather(model.status(), model.watching.links())
                yield {"status": status, "stacks": links.stacks, "picture": laid_out(*diagram(status, links))}


class Application(_OfModel):
    name: str

    async def answers(self) -> AsyncIterator[object]:
        async with self.open() as model:
            async for _ in model.watching.changes():
                yield {
                    "config": await model.config(self.name),
                    "possible": await model.watching.possible_relations(self.name),
                }


class Stack(_OfModel):
    path: str

    async def answers(self) -> AsyncIterator[object]:
        async with self.open() as model:
            async for _ in model.watching.changes():
                yield {
                    "stack": await model.stacks.show(self.path),
                    "events": (await model.stacks.events(self.path))[-_LINES:],
                }


class Log(_OfModel):
    """The newest lines of a unit or machine, or the history of its status."""

    name: str
    history: bool = False

    async def answers(self) -> AsyncIterator[object]:
        lines, arrived = list[LogLine](), asyncio.Event()

        async def follow() -> None:
            async with self.open() as model:
                modules = [STATUS_MODULE] * self.history
                async for line in model.logs(
                    last=_LINES, follow=True, include=[self.name], include_modules=modules
                ):
                    lines[:] = [*lines[1 - _LINES :], line]
                    arrived.set()

        (following := asyncio.ensure_future(follow())).add_done_callback(lambda _: arrived.set())
        try:
            while not following.done():
                arrived.clear()
                yield lines
                await asyncio.gather(arrived.wait(), asyncio.sleep(0.1))
            following.result()
        finally:
            following.cancel()


class Catalog(_OfModel):
    text: str = ""

    async def answers(self) -> AsyncIterator[object]:
        async with self.open() as model:
            yield await model.charms.find(self.text)


class Plan(_OfModel):
    change: Change

    async def answers(self) -> AsyncIterator[object]:
        async with self.open() as model:
            yield await model.plan(self.change.make)


class Apply(_OfModel):
    change: Change

    async def answers(self) -> AsyncIterator[object]:
        async with self.open() as model:
            await self.change.make(model)
        yield None


Request = Cancel | Controllers | Overview | Application | Stack | Log | Catalog | Plan | Apply
