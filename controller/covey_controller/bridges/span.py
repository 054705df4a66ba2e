"""One open connection of a relation between models. Both of its ends run this."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from covey_controller.bridges.calling import parcel, unwrap
from covey_controller.bridges.ending import end_of
from covey_controller.hosted import HostedModel
from covey_core.commands import crossings
from covey_core.crossing import News
from covey_core.outbox import Outbox, Scales, relations_touched
from covey_core.records import Machine, Relation
from covey_core.reports.settling import may_react
from covey_core.state import Change
from covey_proto.offers_pb2 import Parcel

if TYPE_CHECKING:
    from covey_controller.runtime import Runtime

_AGENT_RETURN_SECONDS = 10

_open: dict[tuple[HostedModel, str], "Span"] = {}


def span_of(model: HostedModel, relation: str) -> "Span | None":
    return _open.get((model, relation))


def publish(model: HostedModel, change: Change) -> None:
    for id in relations_touched(change) if _open else ():
        if span := span_of(model, id):
            span.notice(change)


async def converse(
    runtime: "Runtime", model: HostedModel, id: str, incoming: AsyncIterable[Parcel]
) -> AsyncGenerator[Parcel]:
    """Takes the place of the relation's last connection, and yields what is to be sent until it ends."""
    relation = model.records.get(Relation, id)
    if not relation or relation.dying or model.gone:
        return
    if previous := span_of(model, id):
        previous.close()
    span = _open[model, id] = Span(runtime, model, relation, incoming)
    try:
        while news := await span.next_news():
            runtime.store.lease.check()
            yield parcel(news)
    finally:
        span.close()


class Span:
    def __init__(
        self, runtime: "Runtime", model: HostedModel, relation: Relation, incoming: AsyncIterable[Parcel]
    ) -> None:
        self.closed = asyncio.Event()
        self.moves = 0
        """Counts what has changed at either end."""
        self._runtime = runtime
        self._model = model
        self._relation = relation
        self._outbox = Outbox(model.records, runtime.vault, relation, runtime.route())
        self._scales = Scales(model.records, runtime.vault, relation)
        self._wake = asyncio.Event()
        self._asked = self._to_ask = self._to_answer = 0
        self._heard = News()
        self._answered = asyncio.Event()
        self._listener = asyncio.create_task(self._listen(incoming), name=f"span {model.uuid} {relation.id}")
        self._end = end_of(runtime, model)
        for ending in (self._listener, self._end):
            ending.add_done_callback(self.close)

    def close(self, cause: object = None) -> None:
        self._end.remove_done_callback(self.close)
        if span_of(self._model, self._relation.id) is self:
            del _open[self._model, self._relation.id]
        self._listener.cancel()
        for event in (self.closed, self._wake, self._answered):
            event.set()

    def notice(self, change: Change) -> None:
        self._outbox.notice(change)
        if self._outbox:
            self.moves += 1
            self._wake.set()

    async def is_quiet(self) -> bool:
        """Whether the far side has all that was sent, has acted on it, and has nothing more to send."""
        self._asked = self._to_ask = question = self._asked + 1
        self._wake.set()
        while self._heard.answer < question and not self.closed.is_set():
            self._answered.clear()
            await self._answered.wait()
        return not self.closed.is_set() and not self._heard.busy

    async def next_news(self) -> News | None:
        """Nothing once it has closed."""
        while not (self.closed.is_set() or self._outbox or self._to_ask or self._to_answer):
            self._wake.clear()
            await self._wake.wait()
        if self.closed.is_set():
            if self._listener.done() and not self._listener.cancelled():
                self._listener.result()
            return None
        news = self._outbox.take()
        if not self._outbox:
            busy = bool(self._to_answer) and self._is_busy()
            news = replace(news, question=self._to_ask, answer=self._to_answer, busy=busy)
            self._to_ask = self._to_answer = 0
        return news

    def _is_busy(self) -> bool:
        def is_expected(machine: Machine) -> bool:
            return not machine.public_key or model.silence(machine.id) < _AGENT_RETURN_SECONDS

        model, near = self._model, self._relation.far(self._relation.remote)
        return may_react(model.records, model.sessions.by_machine, near.application, is_expected)

    async def _listen(self, incoming: AsyncIterable[Parcel]) -> None:
        async for message in incoming:
            news = unwrap(message.json, News)
            if news.greeting or news.secrets or news.bags or news.holds:
                await self._store(news)
            if news.question:
                self._to_answer = news.question
                self._wake.set()
            if news.answer:
                self._heard = News(answer=news.answer, busy=news.busy)
                self._answered.set()

    async def _store(self, news: News) -> None:
        self._scales.admit(news)
        self.moves += 1
        vault, here = self._runtime.vault, self._runtime.settings.uuid
        await self._model.run(lambda tx: crossings.receive(tx, vault, here, self._relation.id, news))
