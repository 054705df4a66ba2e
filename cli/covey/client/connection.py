"""Calls to one controller, with deadlines and retries."""

import asyncio
import copy
import os
import time
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar, cast

import grpc
import msgspec

from covey.client.home import Account, Home
from covey_core.certificates import term_of
from covey_core.errors import CoveyError, TimedOut, Unavailable
from covey_core.routes import Door, Elsewhere, Moved, Route, endpoints_of, hosts_of
from covey_proto import client_pb2 as pb
from covey_proto.client_pb2_grpc import ClientStub
from covey_proto.wire import doors_in, error_from, open_channel

if TYPE_CHECKING:
    from covey_proto.client_pb2_grpc import ClientAsyncStub

T = TypeVar("T")

CALL_SECONDS = 30.0
_RETRY_PAUSE_SECONDS = 0.05
_NODE_SECONDS = 2.0
"""To connect to one node, while there are others to ask."""


def request_id() -> str:
    return os.urandom(16).hex()


class _Stub:
    """Its methods go wherever the connection leads when they are called."""

    def __init__(self, connection: "Connection", kind: Callable[[grpc.aio.Channel], Any]) -> None:
        self._connection = connection
        self._kind = kind

    def __getattr__(self, name: str) -> Callable[..., Any]:
        def method(request: Any, **options: Any) -> Any:
            return getattr(self._connection.methods_of(self._kind), name)(request, **options)

        return method


class Connection:
    """A controller that refuses the first connection fails the call at once. One that has been reached
    and then goes away is waited for, and the request sent again, which its request id makes safe.
    """

    def __init__(self, account: Account, home: Home | None = None) -> None:
        self.home = home or Home()
        self._channels: dict[tuple[str, ...], grpc.aio.Channel] = {}
        self._follows = False
        self.was_sent_on = False
        self.aim(account)

    def aim(self, account: Account) -> None:
        if not account.api_endpoints:
            raise Unavailable(
                f'controller "{account.name}" has not finished bootstrapping; '
                f"if that was cut short, run `covey kill-controller {account.name}`"
            )
        self.account = account
        self._reached = False
        self._renewal = term_of(account.certificate).renewal
        self._turn_to(account.api_endpoints)

    def _turn_to(self, addresses: tuple[str, ...]) -> None:
        account = self.account
        if (key := (account.certificate, *addresses)) not in self._channels:
            pems = (text.encode() for text in (account.ca_certificate, account.key, account.certificate))
            self._channels[key] = open_channel(addresses, *pems, watchful=len(account.api_endpoints) > 1)
        self._channel = self._channels[key]
        self._stubs: dict[object, Any] = {}

    def at_node(self, door: Door) -> "Connection":
        """It calls that node first."""
        branch = copy.copy(self)
        branch._turn_to(self.account.endpoints.after(Elsewhere(door)).api)
        return branch

    def _learn(self, doors: list[Door]) -> None:
        account = self.account
        endpoints = endpoints_of(sorted(doors, key=repr), hosts_of(account.api_endpoints))
        if doors and endpoints != account.endpoints:
            account.endpoints = endpoints
            with suppress(OSError), self.home.edit() as known:  # a home may be read-only
                if account.uuid in known.accounts:
                    known.accounts[account.uuid].endpoints = endpoints

    @property
    def stub(self) -> "ClientAsyncStub":
        return cast("ClientAsyncStub", self.service(ClientStub))

    def service(self, kind: Callable[[grpc.aio.Channel], Any]) -> Any:
        return _Stub(self, kind)

    def methods_of(self, kind: Callable[[grpc.aio.Channel], Any]) -> Any:
        if kind not in self._stubs:
            self._stubs[kind] = kind(self._channel)
        return self._stubs[kind]

    def for_model(self) -> "Connection":
        """It shares the channel until its model turns out to have moved, and then follows."""
        branch = copy.copy(self)
        branch._follows = True
        return branch

    async def follow(self, moved: Moved) -> None:
        from covey.client.joining import follow

        self.aim(await follow(self.home, self.account, moved))
        self.was_sent_on = True

    async def route(self) -> Route:
        """How others reach the controller: first as this client does."""
        route = await self.read(self.stub.GetRoute, pb.ModelRequest(), Route)
        pairs = zip(route.addresses, route.enrolment_addresses, strict=True)
        ports = {api.rpartition(":")[2]: enrolment.rpartition(":")[2] for api, enrolment in pairs}
        ours, usual = self.account.api_endpoints, next(iter(ports.values()))
        enrolment = (
            f"{host}:{ports.get(port, usual)}" for host, _, port in (a.rpartition(":") for a in ours)
        )
        return Route(
            route.controller,
            route.ca_certificate,
            tuple(dict.fromkeys((*ours, *route.addresses))),
            tuple(dict.fromkeys((*enrolment, *route.enrolment_addresses))),
            self.account.name,
        )

    async def close(self) -> None:
        for channel in self._channels.values():
            await channel.close()

    async def call(
        self, method: Callable[..., Awaitable[T]], request: Any, seconds: float = CALL_SECONDS
    ) -> T:
        """`request` may be a function, to make the request anew for each attempt."""
        deadline = time.monotonic() + seconds
        await self.reach(seconds)
        while True:
            try:
                call = method(
                    request() if callable(request) else request, timeout=deadline - time.monotonic()
                )
                reply = await call
                self._learn(doors_in(await cast(grpc.aio.Call, call).trailing_metadata()))
                return reply
            except grpc.aio.AioRpcError as failure:
                await self._recover(self._explain(failure, deadline), deadline)

    async def _recover(self, error: CoveyError, deadline: float) -> None:
        """Returns when the request may be sent again."""
        is_elsewhere = isinstance(error, Moved) and not self._follows
        if not isinstance(error, Unavailable) or is_elsewhere or time.monotonic() > deadline - 1:
            raise error from None
        if not isinstance(error, Moved):
            await self._try_another_node(error)
        elif not await self._followed(error, deadline):
            await asyncio.sleep(_RETRY_PAUSE_SECONDS)

    async def _try_another_node(self, error: Unavailable) -> None:
        """One at a time, since the first that answers may be the very one that is in trouble."""
        if not isinstance(error, Elsewhere):
            await asyncio.sleep(_RETRY_PAUSE_SECONDS)
            if len(self.account.api_endpoints) == 1:
                return self._turn_to(self.account.api_endpoints)
        endpoints = self.account.endpoints
        named = [endpoints.after(error).api] if isinstance(error, Elsewhere) else []
        for addresses in [*named, *((address,) for address in endpoints.after(Unavailable()).api)]:
            self._turn_to(addresses)
            if await self._connects(_NODE_SECONDS):
                break
        return None

    async def _followed(self, moved: Moved, deadline: float) -> bool:
        """The target is waited for like any controller that has gone away."""
        try:
            await self.follow(moved)
            await self.reach()
        except Unavailable:
            if time.monotonic() > deadline - 1:
                raise
            return False
        return True

    async def read(
        self,
        method: Callable[..., Awaitable[pb.Document]],
        request: Any,
        kind: type[T],
        seconds: float = CALL_SECONDS,
    ) -> T:
        return msgspec.json.decode((await self.call(method, request, seconds)).json, type=kind)

    async def stream(
        self,
        method: Callable[..., AsyncIterable[pb.Document]],
        request: Any,
        kind: type[T],
        seconds: float | None,
    ) -> AsyncIterator[T]:
        """With no deadline, keep-alive pings still end a stream whose server has stopped answering."""
        deadline = time.monotonic() + (seconds or float("inf"))
        patience = 0.0
        while True:
            await self.reach(CALL_SECONDS)
            try:
                async for document in method(request, timeout=seconds and deadline - time.monotonic()):
                    request.position, patience = document.position, 0
                    yield msgspec.json.decode(document.json, type=kind)
                return
            except grpc.aio.AioRpcError as failure:
                patience = patience or min(time.monotonic() + CALL_SECONDS, deadline)
                await self._recover(self._explain(failure, deadline), patience)

    async def reach(self, seconds: float = CALL_SECONDS) -> None:
        if time.time() > self._renewal:
            from covey.client.joining import renew

            self._renewal = await renew(self.home, self.account)
            self._turn_to(self.account.api_endpoints)
        if self._reached:
            return
        if not await self._connects(min(seconds, CALL_SECONDS)):
            has_failed = self._channel.get_state() == grpc.ChannelConnectivity.TRANSIENT_FAILURE
            how = "cannot be reached" if has_failed else "does not answer"
            if not self._renewal:
                how += f" (first at {', '.join(self.account.enrolment_endpoints)}, for a new certificate)"
            raise self._unreachable(how)
        self._reached = True

    async def _connects(self, seconds: float) -> bool:
        states, channel = grpc.ChannelConnectivity, self._channel
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while (state := channel.get_state(True)) not in (states.READY, states.TRANSIENT_FAILURE):
                    await channel.wait_for_state_change(state)
                return state == states.READY
        return False

    def _explain(self, failure: grpc.aio.AioRpcError, deadline: float) -> CoveyError:
        error = error_from(failure)
        if type(error) is Unavailable:
            return self._unreachable(f"is not available ({error}), and may or may not have acted")
        if isinstance(error, TimedOut) and time.monotonic() >= deadline - 0.1:
            return self._unreachable("did not answer in time, and may or may not have acted")
        return error

    def _unreachable(self, how: str) -> Unavailable:
        name, where = self.account.name, ", ".join(self.account.api_endpoints)
        advice = (
            f"if it is stopped, run `covey start-controller {name}`"
            if self.account.is_local
            else "is its machine running?"
        )
        return Unavailable(f'controller "{name}" at {where} {how}; {advice}')
