"""The agent's calls outside its stream. Each waits for the controller, however long it is away."""

import hashlib
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable
from typing import IO, Any, TypeVar

import grpc
import msgspec
import tenacity

from covey_agent.identity import connect, term
from covey_core.certificates import Term
from covey_core.cloud import AgentConfig
from covey_core.errors import CoveyError, TimedOut, Unavailable
from covey_proto import agent_pb2 as pb
from covey_proto.agent_pb2_grpc import AgentStub
from covey_proto.wire import error_from

T = TypeVar("T")

_CALL_SECONDS = 60
_DOWNLOAD_SECONDS = 1800


async def persistently(call: Callable[[], Awaitable[T]]) -> T:
    @tenacity.retry(
        retry=tenacity.retry_if_exception_type((Unavailable, TimedOut)),
        wait=tenacity.wait_random_exponential(0.1, max=2),
    )
    async def attempt() -> T:
        try:
            return await call()
        except grpc.aio.AioRpcError as failure:
            raise error_from(failure) from None

    return await attempt()


class Calls:
    """On a connection of their own, which closes while idle, so bulk never delays a heartbeat."""

    def __init__(self, config: Callable[[], AgentConfig]) -> None:
        self._config = config
        self._open: tuple[tuple[AgentConfig, Term], Any] | None = None

    @property
    def _stub(self) -> Any:
        """For the controller and certificate of the moment. The last connection closes once it is idle."""
        way = self._config(), term(self._config())
        if not self._open or self._open[0] != way:
            self._open = way, AgentStub(connect(self._config()))
        return self._open[1]

    async def fetch_file(self, sha256: str, file: IO[bytes]) -> None:
        if await self._download("FetchFile", sha256, file) != sha256:
            raise CoveyError("the file that arrived does not match its checksum")

    async def fetch_agent(self, build: str, file: IO[bytes]) -> None:
        await self._download("FetchAgent", build, file)

    async def _download(self, method: str, name: str, file: IO[bytes]) -> str:
        async def fetch() -> str:
            file.seek(0)
            file.truncate()
            digest = hashlib.sha256()
            async for chunk in getattr(self._stub, method)(
                pb.FileRequest(sha256=name), timeout=_DOWNLOAD_SECONDS
            ):
                digest.update(chunk.data)
                file.write(chunk.data)
            return digest.hexdigest()

        return await persistently(fetch)

    async def fetch_script(self, task: str) -> bytes:
        request = pb.TaskReport(task=task)
        return bytes(
            (await persistently(lambda: self._stub.FetchScript(request, timeout=_CALL_SECONDS))).json
        )

    async def write_logs(self, batch: pb.LogBatch) -> None:
        await persistently(lambda: self._stub.WriteLogs(batch, timeout=_CALL_SECONDS))

    async def report_task(self, report: pb.TaskReport) -> None:
        await persistently(lambda: self._stub.ReportTask(report, timeout=_CALL_SECONDS))

    def join_tunnel(self, chunks: AsyncIterator[pb.Chunk]) -> AsyncIterable[pb.Chunk]:
        stream: AsyncIterable[pb.Chunk] = self._stub.JoinTunnel(chunks)
        return stream

    async def ask(self, question: pb.Question) -> Any:
        return msgspec.json.decode(
            (await persistently(lambda: self._stub.Ask(question, timeout=_CALL_SECONDS))).json
        )
