"""Calls about one model."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import msgspec

from covey.client.connection import CALL_SECONDS, Connection, request_id
from covey_core.errors import Invalid
from covey_proto import client_pb2 as pb

T = TypeVar("T")
Report = Callable[[str], None]

FILE_SECONDS = 1800
CLOUD_SECONDS = 120


def quiet(message: str) -> None:
    pass


class Planned(Exception):
    """Carries a dry run's answer out of the method that would have made the change."""


class Calls:
    def __init__(self, connection: Connection, model: str, dry_run: bool = False) -> None:
        self.connection = connection
        self.stub = connection.stub
        self.model = model
        self.home = connection.home
        self.dry_run = dry_run

    async def change(self, method: str, request: Any, stub: Any = None) -> list[str]:
        """`stub` is for a method of another service than `Client`, which may be named SERVICE.METHOD."""
        request.model, request.request_id = self.model, request_id()
        if self.dry_run:
            trial = pb.DryRunRequest(method=method, request=request.SerializeToString())
            raise Planned((await self.connection.call(self.stub.DryRun, trial)).json)
        return list(
            (await self.connection.call(getattr(stub or self.stub, method.rpartition(".")[2]), request)).names
        )

    async def read(
        self,
        method: Callable[..., Awaitable[pb.Document]],
        request: Any,
        kind: type[T],
        seconds: float = CALL_SECONDS,
    ) -> T:
        request.model = self.model
        return await self.connection.read(method, request, kind, seconds)


def encode(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except (TypeError, UnicodeError) as error:
        raise Invalid(f"cannot send that: {error}") from None


def spec_request(spec: object) -> pb.SpecRequest:
    return pb.SpecRequest(json=encode(spec))


def fate(destroy: bool, release: bool = False) -> "pb.Fate.ValueType":
    if destroy and release:
        raise Invalid("storage cannot be both destroyed and released")
    return pb.DESTROY if destroy else pb.RELEASE if release else pb.UNDECIDED
