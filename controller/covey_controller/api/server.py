"""The listeners: the API, which demands a client certificate; enrolment, which cannot; and downloads."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager
from typing import Any

import grpc
import structlog
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message_factory import GetMessageClass
from pymongo.errors import PyMongoError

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
)
from covey_controller.api.access import (
    HANDLERS,
)
from covey_controller.api.downloads import serve_download
from covey_controller.calls import Call
from covey_controller.pki import Authority, identify
from covey_controller.runtime import Runtime
from covey_controller.settings import Settings
from covey_core.errors import CoveyError, Unavailable
from covey_proto import agent_pb2, client_pb2, offers_pb2, services_pb2, templates_pb2
from covey_proto.wire import SHARED_OPTIONS, STATUS_CODES, check_protocol, metadata_of

_SERVICES = [
    service
    for file in (client_pb2, agent_pb2, offers_pb2, services_pb2, templates_pb2)
    for service in file.DESCRIPTOR.services_by_name.values()
]
ENROLMENT_SERVICES = [service for service in _SERVICES if service.name.endswith("Enrolment")]
API_SERVICES = [service for service in _SERVICES if service not in ENROLMENT_SERVICES]

_OPTIONS = {
    **dict(SHARED_OPTIONS),
    "grpc.so_reuseport": 0,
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
        key, certificate = Authority(settings.ca_key, settings.ca_certificate).issue_server()
        self._identity = [(key.encode(), certificate.encode())]
        self._hosts: set[str] = set()
        self._servers: list[grpc.aio.Server] = []
        self._downloads: list[asyncio.Server] = []

    async def start(self) -> None:
        for host in self._settings.listens:
            await self.listen_on(host)

    async def listen_on(self, host: str) -> None:
        """On a user's own computer, only the addresses that some cloud's machines need are opened."""
        if {host, _EVERYWHERE} & self._hosts:
            return
        settings, identity = self._settings, self._identity
        try:
            download = await asyncio.start_server(serve_download, host, settings.download_port)
        except OSError as error:
            raise CoveyError(f"cannot listen on {host}:{settings.download_port}: {error.strerror}") from None
        self._hosts.add(host)
        self._downloads.append(download)
        mutual = grpc.ssl_server_credentials(
            identity, settings.ca_certificate.encode(), require_client_auth=True
        )
        small = _OPTIONS | {"grpc.max_receive_message_length": _ENROLMENT_MESSAGE_BYTES}
        servers = [
            self._listen(API_SERVICES, f"{host}:{settings.api_port}", mutual, _OPTIONS),
            self._listen(
                ENROLMENT_SERVICES,
                f"{host}:{settings.enrolment_port}",
                grpc.ssl_server_credentials(identity),
                small,
            ),
        ]
        self._servers += servers
        for server in servers:
            await server.start()

    async def stop(self) -> None:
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
        try:
            server.add_secure_port(address, credentials)
        except RuntimeError as error:
            raise CoveyError(f"cannot listen on {address}; stop the program that is using it") from error
        return server

    def _handler(self, method: MethodDescriptor) -> "grpc.RpcMethodHandler[Any, Any]":
        name = f"{method.containing_service.name}.{method.name}"

        names_model = "model" in method.input_type.fields_by_name

        async def answer(request: Any, context: Context) -> Any:
            async with self._admitted(name, context) as call:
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
                handling = HANDLERS[name][1](call, request)
                if not method.server_streaming:
                    return await handling
                async with aclosing(handling):
                    async for reply in handling:
                        await context.write(reply)
                return None

        shape = "_".join(
            "stream" if many else "unary" for many in (method.client_streaming, method.server_streaming)
        )
        handler: grpc.RpcMethodHandler[Any, Any] = getattr(grpc, f"{shape}_rpc_method_handler")(
            answer,
            GetMessageClass(method.input_type).FromString,
            GetMessageClass(method.output_type).SerializeToString,
        )
        return handler

    @asynccontextmanager
    async def _admitted(self, name: str, context: Context) -> AsyncIterator[Call]:
        """Turns whatever goes wrong into a status."""
        try:
            if not self.runtime:
                raise Unavailable(
                    f"the controller is {self.next_runtime.starting if self.next_runtime else 'starting'}"
                )
            self.runtime.store.lease.check()
            certificate = next(iter(context.auth_context().get("x509_pem_cert", ())), None)
            check_protocol(dict(context.invocation_metadata() or ()).get("user-agent", ""))
            rule = HANDLERS[name][0] if name in HANDLERS else lambda call: False
            call = Call(self.runtime, identify(certificate) if certificate else None, name, rule)
            try:
                yield call
            except asyncio.CancelledError:
                raise call.ending or asyncio.CancelledError from None
            finally:
                call.runtime.calls.discard(call)
        except CoveyError as raised:
            error = await self.next_runtime.redirect(raised) if self.next_runtime else raised
            code = STATUS_CODES.get(type(error), grpc.StatusCode.UNKNOWN)
            await context.abort(code, str(error)[:_ERROR_CHARACTERS], metadata_of(error))
        except PyMongoError as failure:
            log.warning("database call failed", rpc=name, error=str(failure))
            await context.abort(grpc.StatusCode.UNAVAILABLE, "the controller cannot reach its database")
        except Exception:
            log.exception("call failed", rpc=name)
            await context.abort(
                grpc.StatusCode.INTERNAL, "internal error; the controller's log has the details"
            )


async def _chained(first: Any, rest: AsyncIterator[Any]) -> AsyncIterator[Any]:
    yield first
    async for message in rest:
        yield message
