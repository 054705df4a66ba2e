"""The listeners: the API, which demands a client certificate; enrolment, which cannot; and downloads."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Sequence
from contextlib import AbstractContextManager, aclosing, asynccontextmanager, nullcontext
from functools import partial
from typing import Any

import grpc
import structlog
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message_factory import GetMessageClass
from grpc_health.v1.health_pb2_grpc import add_HealthServicer_to_server
from pymongo.errors import PyMongoError

from covey_controller import metrics
from covey_controller.api import (  # noqa: F401 (register handlers)
    agents,
    applications,
    arrivals,
    charms,
    clouds,
    configuration,
    logs,
    maintenance,
    models,
    moves,
    nodes,
    offers,
    secrets,
    shells,
    stacks,
    storage,
    tasks,
    templates,
    tosca,
    users,
    watching,
)
from covey_controller.api.access import (
    HANDLERS,
)
from covey_controller.api.credentials import Credentials
from covey_controller.api.downloads import Downloads
from covey_controller.api.shares import Shares, charged
from covey_controller.api.vitals import Vitals, watch_loop
from covey_controller.calls import Call
from covey_controller.pacing import Pace
from covey_controller.pki import Caller, identify
from covey_controller.runtime import Runtime
from covey_controller.settings import Settings
from covey_core.errors import CoveyError, Unavailable
from covey_proto import agent_pb2, client_pb2, offers_pb2, services_pb2, templates_pb2, watching_pb2
from covey_proto.wire import SHARED_OPTIONS, STATUS_CODES, check_protocol, metadata_of

_SERVICES = [
    service
    for file in (client_pb2, agent_pb2, offers_pb2, services_pb2, templates_pb2, watching_pb2)
    for service in file.DESCRIPTOR.services_by_name.values()
]
ENROLMENT_SERVICES = [service for service in _SERVICES if service.name.endswith("Enrolment")]
API_SERVICES = [service for service in _SERVICES if service not in ENROLMENT_SERVICES]

_OPTIONS = {
    **dict(SHARED_OPTIONS),
    "grpc.so_reuseport": 0,
    "grpc.enable_channelz": 0,
    "grpc.http2.min_ping_interval_without_data_ms": 1_000,
    # By default, calls are dropped once about 1,000 are pending, as when every agent reconnects.
    "grpc.server.max_pending_requests": 50_000,
    "grpc.server.max_pending_requests_hard_limit": 100_000,
}
_EVERYWHERE = "0.0.0.0"
_ENROLMENT_MESSAGE_BYTES = 16_384
_ERROR_CHARACTERS = 2_000  # an error travels in a header, and clients refuse large ones

Context = grpc.aio.ServicerContext[Any, Any]
log = structlog.get_logger()


class Server:
    def __init__(self, settings: Settings) -> None:
        self.runtime: Runtime | None = None
        self.next_runtime: Runtime | None = None
        self._settings = settings
        self._credentials = Credentials(settings)
        self._shares = Shares()
        self._vitals = Vitals(self._serving)
        self._http = Downloads(self._vitals.page)
        self._hosts: set[str] = set()
        self._servers: list[grpc.aio.Server] = []
        self._downloads: list[asyncio.Server] = []

    async def start(self) -> None:
        self._watching = asyncio.create_task(watch_loop(), name="vitals")
        for host in self._settings.listens:
            await self.listen_on(host)

    async def listen_on(self, host: str) -> None:
        """On a user's own computer, only the addresses that some cloud's machines need are opened."""
        if {host, _EVERYWHERE} & self._hosts:
            return
        settings = self._settings
        try:
            download = await asyncio.start_server(self._http.serve, host, settings.download_port)
        except OSError as error:
            raise CoveyError(f"cannot listen on {host}:{settings.download_port}: {error.strerror}") from None
        self._hosts.add(host)
        self._downloads.append(download)
        mutual, one_way = map(self._credentials.for_listener, (True, False))
        small = _OPTIONS | {"grpc.max_receive_message_length": _ENROLMENT_MESSAGE_BYTES}
        servers = [
            self._listen(API_SERVICES, f"{host}:{settings.api_port}", mutual, _OPTIONS),
            self._listen(ENROLMENT_SERVICES, f"{host}:{settings.enrolment_port}", one_way, small),
        ]
        self._servers += servers
        for server in servers:
            await server.start()

    async def stop(self) -> None:
        self._watching.cancel()
        for download in self._downloads:
            download.close()
        for server in self._servers:
            await server.stop(grace=0)

    def _listen(
        self,
        services: Sequence[ServiceDescriptor],
        address: str,
        credentials: grpc.ServerCredentials,
        options: dict[str, Any],
    ) -> grpc.aio.Server:
        handlers = [
            grpc.method_handlers_generic_handler(s.full_name, {m.name: self._handler(m) for m in s.methods})
            for s in services
        ]
        server = grpc.aio.server(handlers=handlers, options=list(options.items()))
        add_HealthServicer_to_server(self._vitals, server)
        try:
            server.add_secure_port(address, credentials)
        except RuntimeError as error:
            raise CoveyError(f"cannot listen on {address}; stop the program that is using it") from error
        return server

    def _handler(self, method: MethodDescriptor) -> "grpc.RpcMethodHandler[Any, Any]":
        name = f"{method.containing_service.name}.{method.name}"

        names_model = "model" in method.input_type.fields_by_name
        is_change = "request_id" in method.input_type.fields_by_name
        is_conversation = method.client_streaming and method.server_streaming

        async def answer(request: Any, context: Context) -> Any:
            async with self._admitted(name, context) as (call, pace_for):
                if method.client_streaming and names_model:
                    first: Any = await anext(request := aiter(request), GetMessageClass(method.input_type)())
                    call.subject, request = first.model, _chained(first, request)
                elif names_model:
                    call.subject = request.model
                if doors := await call.runtime.admit(call):
                    context.set_trailing_metadata(doors)
                call.check()
                call.runtime.calls.add(call)
                if call.is_by_user:
                    call.runtime.last_seen[call.caller.name] = time.time()
                if is_conversation:
                    return await _send_all(HANDLERS[name][1](call, request), context)
                await (pace := pace_for(call.subject)).turn()
                if is_change and (model := call.runtime.models.get(call.subject)):
                    await call.runtime.store.room(model.scope)
                call.runtime.store.lease.check()
                if method.server_streaming:
                    return await charged(pace, _send_all(HANDLERS[name][1](call, request), context, pace))
                with metrics.CALL_SECONDS.labels(name).time():
                    return await charged(pace, HANDLERS[name][1](call, request))

        shape = "_".join(
            "stream" if many else "unary" for many in (method.client_streaming, method.server_streaming)
        )
        handler: grpc.RpcMethodHandler[Any, Any] = getattr(grpc, f"{shape}_rpc_method_handler")(
            answer,
            GetMessageClass(method.input_type).FromString,
            GetMessageClass(method.output_type).SerializeToString,
        )
        return handler

    def _serving(self) -> Runtime:
        if not self.runtime:
            raise Unavailable(
                f"the controller is {self.next_runtime.starting if self.next_runtime else 'starting'}"
            )
        self.runtime.store.lease.check()
        return self.runtime

    @asynccontextmanager
    async def _admitted(
        self, name: str, context: Context
    ) -> AsyncIterator[tuple[Call, Callable[[str], Pace]]]:
        """Turns whatever goes wrong into a status."""
        code, call, caller = grpc.StatusCode.CANCELLED, None, None
        try:
            runtime = self._serving()
            certificate = next(iter(context.auth_context().get("x509_pem_cert", ())), None)
            caller = identify(certificate) if certificate else None
            address = "" if caller else context.peer().rpartition(":")[0]
            check_protocol(dict(context.invocation_metadata() or ()).get("user-agent", ""))
            rule = HANDLERS[name][0] if name in HANDLERS else lambda call: False
            call = Call(runtime, caller, name, rule)
            try:
                with self._shares.counted(name, caller, address), _until_removed(call, caller):
                    yield call, partial(self._shares.pace, name, caller, address)
                code = grpc.StatusCode.OK
            except asyncio.CancelledError:
                raise call.ending or asyncio.CancelledError from None
            finally:
                runtime.calls.discard(call)
        except CoveyError as raised:
            error = await self.next_runtime.redirect(raised) if self.next_runtime else raised
            code = STATUS_CODES.get(type(error), grpc.StatusCode.UNKNOWN)
            await context.abort(code, str(error)[:_ERROR_CHARACTERS], metadata_of(error))
        except PyMongoError as failure:
            log.warning("database call failed", rpc=name, model=_model_of(call, caller), error=str(failure))
            code = grpc.StatusCode.UNAVAILABLE
            await context.abort(code, "the controller cannot reach its database")
        except Exception:
            log.exception("call failed", rpc=name, model=_model_of(call, caller))
            code = grpc.StatusCode.INTERNAL
            await context.abort(code, "internal error; the controller's log has the details")
        finally:
            metrics.CALLS.labels(name, code.name).inc()


def _model_of(call: Call | None, caller: Caller | None) -> str:
    return (call.subject if call else "") or (caller.model if caller else "")


def _until_removed(call: Call, caller: Caller | None) -> AbstractContextManager[None]:
    """A machine's stream ends with its session, and its other calls here."""
    if not caller or caller.kind != "machine" or call.method == "Agent.Connect":
        return nullcontext()
    model = call.runtime.models.get(caller.model)
    return model.sessions.until_removed(caller.name, call.check_again) if model else nullcontext()


async def _send_all(replies: AsyncGenerator[Any], context: Context, pace: Pace | None = None) -> None:
    """Each write waits for the reader, so nothing piles up behind a slow one."""
    async with aclosing(replies):
        async for reply in replies:
            await context.write(reply)
            if pace:
                await pace.turn()


async def _chained(first: Any, rest: AsyncIterator[Any]) -> AsyncIterator[Any]:
    yield first
    async for message in rest:
        yield message
