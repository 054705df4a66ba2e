"""Calling the controller of another model, which may be this one."""

import asyncio
import hashlib
import time
from abc import abstractmethod
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakKeyDictionary

import grpc
import msgspec

from covey_controller.bridges.ending import end_of
from covey_controller.hosted import HostedModel
from covey_controller.reconcilers.loop import Reconciler
from covey_core.errors import CoveyError, Invalid, NotFound, TimedOut, Unavailable
from covey_core.routes import Elsewhere, Endpoints, Moved, Route
from covey_proto.offers_pb2 import Parcel
from covey_proto.offers_pb2_grpc import CrossingEnrolmentStub, CrossingStub
from covey_proto.wire import error_from, open_channel

if TYPE_CHECKING:
    from covey_controller.runtime import Runtime

T = TypeVar("T")

CALL_SECONDS = 5.0
_FIRST_PAUSE_SECONDS = 0.05
_LAST_PAUSE_SECONDS = 5.0


class Gone(NotFound):
    """The far side says that what was asked after is no more."""


class Caller(Reconciler):
    """The far side's absence is no failure of ours: it is shown, and tried again within seconds."""

    calls_cloud = False

    def __init__(self, runtime: "Runtime") -> None:
        super().__init__(runtime)
        self._pauses = WeakKeyDictionary[HostedModel, dict[str, float]]()
        self._calls: dict[tuple[HostedModel, str], asyncio.Task[None]] = {}
        self._last_errors: dict[str, CoveyError] = {}
        """By the far model. They say at which node of its controller to call next."""

    @abstractmethod
    def is_wanted(self, model: HostedModel, key: str) -> bool: ...

    @abstractmethod
    async def call(self, model: HostedModel, key: str) -> None:
        """Lasts as long as the connection does."""

    @abstractmethod
    async def failed(self, model: HostedModel, key: str, error: CoveyError) -> None: ...

    def start_over(self, model: HostedModel, key: str) -> None:
        if call := self._calls.get((model, key)):
            call.cancel()
        self.poke(model, key)

    async def reconcile(self, model: HostedModel, key: str) -> float | None:
        pauses, began = self._pauses.setdefault(model, {}), time.monotonic()
        pause = pauses.pop(key, 0)
        await model.run(lambda tx: None)  # a model that is frozen may be another controller's by now
        if not self.is_wanted(model, key):
            return None
        error = await self._attempt(model, key)
        if error and not isinstance(error, Elsewhere) and not model.gone:
            await self.failed(model, key, error)
        if isinstance(error, Moved):
            await asyncio.sleep(_FIRST_PAUSE_SECONDS)  # redirects may lead in a circle
        if not error or isinstance(error, Moved | Elsewhere) or time.monotonic() - began > 2 * CALL_SECONDS:
            pause = 0
        pauses[key] = min(pause * 2 or _FIRST_PAUSE_SECONDS, _LAST_PAUSE_SECONDS)
        return pauses[key]

    async def _attempt(self, model: HostedModel, key: str) -> CoveyError | None:
        """In a task of its own, which can be cut short however the far side stalls."""

        async def call() -> None:
            if self.is_wanted(model, key):
                await self.call(model, key)

        task = self._calls[model, key] = asyncio.create_task(call(), name=f"call {model.uuid} {key}")
        try:
            await asyncio.wait((task, end_of(self.runtime, model)), return_when=asyncio.FIRST_COMPLETED)
            if task.done() and not task.cancelled():
                task.result()
        except CoveyError as error:
            return error
        finally:
            self._calls.pop((model, key)).cancel()
        return None

    @asynccontextmanager
    async def stub(self, model: str, route: Route, *identity: str) -> AsyncIterator[Any]:
        """With a key and a certificate, `Crossing`; with none, `CrossingEnrolment`."""
        if route.controller == self.runtime.settings.uuid or model in self.runtime.models:
            route = self.runtime.route()
        pems = (text.encode() for text in (route.ca_certificate, *identity))
        where = Endpoints(route.addresses, route.enrolment_addresses)
        if error := self._last_errors.get(model):
            where = where.after(error)
        try:
            async with open_channel(where.api if identity else where.enrolment, *pems) as line:
                yield CrossingStub(line) if identity else CrossingEnrolmentStub(line)
        except grpc.aio.AioRpcError as failure:
            error = self._last_errors[model] = _explained(failure)
            if not isinstance(error, Unavailable) or isinstance(error, Moved):
                del self._last_errors[model]
            raise error from None


def _explained(failure: grpc.aio.AioRpcError) -> CoveyError:
    try:
        error = error_from(failure)
    except msgspec.DecodeError:
        return Invalid("the other controller's redirect is not valid")
    if type(error) in (Unavailable, TimedOut):  # in the same words always, so that nobody can probe with it
        return Unavailable("the other model's controller cannot be reached; trying again")
    return Gone(str(error)) if isinstance(error, NotFound) else error


def parcel(message: object) -> Parcel:
    return Parcel(json=msgspec.json.encode(message))


def unwrap(json: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(json, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Invalid(f"a message between the two models is not valid: {error}") from None


def purpose_of(json: bytes) -> str:
    return hashlib.sha256(json).hexdigest()
