"""A model's SSH keys, and tunnels to its machines."""

from collections.abc import AsyncIterable, AsyncIterator

import grpc

from covey.client.calls import Calls
from covey_proto import client_pb2 as pb
from covey_proto.wire import error_from


class Ssh:
    def __init__(self, calls: Calls) -> None:
        self._calls = calls

    async def keys(self) -> list[str]:
        request = pb.ModelRequest(model=self._calls.model)
        return list((await self._calls.connection.call(self._calls.stub.ListKeys, request)).names)

    async def add_keys(self, *keys: str) -> None:
        await self._calls.change("ChangeKeys", pb.KeysRequest(add=keys))

    async def remove_keys(self, *keys: str) -> None:
        """Each is a fingerprint, a comment or a whole key."""
        await self._calls.change("ChangeKeys", pb.KeysRequest(remove=keys))

    async def tunnel(self, machine: str, outgoing: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
        """Carries one SSH connection to the machine's agent."""

        async def chunks() -> AsyncIterator[pb.TunnelChunk]:
            yield pb.TunnelChunk(model=self._calls.model, machine=machine)
            async for data in outgoing:
                yield pb.TunnelChunk(data=data)

        await self.keys()  # which finds the model's node, since a tunnel cannot be sent again
        try:
            async for chunk in self._calls.stub.Tunnel(chunks()):
                yield chunk.data
        except grpc.aio.AioRpcError as failure:
            raise error_from(failure) from None
