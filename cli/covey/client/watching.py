"""For what shows a model as it changes."""

import asyncio
from collections.abc import AsyncIterator

from covey.client.calls import Calls
from covey_core.documents.links import Links
from covey_proto import client_pb2 as pb
from covey_proto.watching_pb2 import ChangesRequest
from covey_proto.watching_pb2_grpc import WatchingStub


class Watching:
    def __init__(self, calls: Calls) -> None:
        self._calls = calls
        self._stub = calls.connection.service(WatchingStub)

    async def changes(self) -> AsyncIterator[None]:
        """Yields at once, and after any change. Those that come while the caller is busy count as one."""
        changed, request = asyncio.Event(), ChangesRequest(model=self._calls.model)

        async def listen() -> None:
            async for _ in self._calls.connection.stream(self._stub.Changes, request, type(None), None):
                changed.set()

        (listening := asyncio.ensure_future(listen())).add_done_callback(lambda _: changed.set())
        try:
            while await changed.wait() and not listening.done():
                changed.clear()
                yield
            listening.result()
        finally:
            listening.cancel()

    async def links(self) -> Links:
        return await self._calls.read(self._stub.GetLinks, pb.ModelRequest(), Links)

    async def possible_relations(self, application: str) -> list[tuple[str, str]]:
        """Each as the endpoints of its provider and its requirer."""
        request = pb.NameRequest(name=application)
        return await self._calls.read(self._stub.PossibleRelations, request, list[tuple[str, str]])
