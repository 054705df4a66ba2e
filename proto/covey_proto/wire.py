"""Connections, and errors as they cross them."""

import re
from collections.abc import Sequence
from typing import Any

import grpc
import msgspec

from covey_core import errors, limits
from covey_core.routes import Door, Elsewhere, Moved, Route

SERVER_NAME = "covey-controller"
"""The name in every controller's certificate. Its own CA, not its address, identifies a controller."""

PROTOCOL = 1
"""Rises when clients, agents or other controllers of an earlier build could no longer be served."""
_OLDEST_PROTOCOL = 1
_MOVED_KEY = "covey-moved-bin"
_ELSEWHERE_KEY = "covey-elsewhere-bin"
_DOORS_KEY = "covey-doors-bin"
Metadata = tuple[tuple[str, bytes], ...]

STATUS_CODES: dict[type[errors.CoveyError], grpc.StatusCode] = {
    errors.Invalid: grpc.StatusCode.INVALID_ARGUMENT,
    errors.NotFound: grpc.StatusCode.NOT_FOUND,
    errors.AlreadyExists: grpc.StatusCode.ALREADY_EXISTS,
    errors.Refused: grpc.StatusCode.FAILED_PRECONDITION,
    errors.Denied: grpc.StatusCode.PERMISSION_DENIED,
    errors.Unavailable: grpc.StatusCode.UNAVAILABLE,
    errors.TimedOut: grpc.StatusCode.DEADLINE_EXCEEDED,
    Moved: grpc.StatusCode.OUT_OF_RANGE,
    Elsewhere: grpc.StatusCode.UNAVAILABLE,
}

SHARED_OPTIONS: list[tuple[str, Any]] = [
    ("grpc.max_receive_message_length", limits.MESSAGE_BYTES),
    ("grpc.keepalive_time_ms", 20_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
]
_WATCHFUL_OPTIONS = {
    "grpc.keepalive_time_ms": 5_000,
    "grpc.keepalive_timeout_ms": 3_000,
    "grpc.http2.ping_timeout_ms": 3_000,
}


def open_channel(
    addresses: Sequence[str],
    ca: bytes,
    key: bytes | None = None,
    certificate: bytes | None = None,
    *,
    watchful: bool = False,
) -> grpc.aio.Channel:
    """A connection of its own to the first of the addresses that answers.

    A `watchful` one soon gives up on a node that has gone silent, for a caller who has others to try.
    """
    options = [
        *(dict(SHARED_OPTIONS) | (_WATCHFUL_OPTIONS if watchful else {})).items(),
        ("grpc.ssl_target_name_override", SERVER_NAME),
        ("grpc.primary_user_agent", f"covey-protocol/{PROTOCOL}"),
        ("grpc.enable_http_proxy", 0),
        ("grpc.use_local_subchannel_pool", 1),
        ("grpc.initial_reconnect_backoff_ms", 100),
        ("grpc.max_reconnect_backoff_ms", 1000),
        ("grpc.client_idle_timeout_ms", 60_000),
    ]
    credentials = grpc.ssl_channel_credentials(ca, key, certificate)
    return grpc.aio.secure_channel(f"ipv4:{','.join(addresses)}", credentials, options)


def check_protocol(user_agent: str | bytes) -> None:
    stated = re.match(r"covey-protocol/(\d{1,9})", str(user_agent))
    if stated and not _OLDEST_PROTOCOL <= (theirs := int(stated[1])) <= PROTOCOL:
        way_out = "run `covey upgrade-controller`" if theirs > PROTOCOL else "upgrade the caller's Covey"
        raise errors.Refused(f"the controller speaks protocol {PROTOCOL}, and its caller {theirs}; {way_out}")


def metadata_of(error: errors.CoveyError) -> Metadata:
    if isinstance(error, Elsewhere):
        return ((_ELSEWHERE_KEY, msgspec.json.encode(error.door)),)
    return (
        ((_MOVED_KEY, msgspec.json.encode((error.model, error.route))),) if isinstance(error, Moved) else ()
    )


def telling(doors: Sequence[Door]) -> Metadata:
    """For the end of a reply, so that clients learn of nodes without asking."""
    return ((_DOORS_KEY, msgspec.json.encode(doors)),)


def doors_in(metadata: grpc.aio.Metadata) -> list[Door]:
    return msgspec.json.decode(metadata.get(_DOORS_KEY) or b"[]", type=list[Door])


def error_from(failure: grpc.aio.AioRpcError) -> errors.CoveyError:
    for key, value in failure.trailing_metadata() or ():
        if key == _MOVED_KEY:
            return Moved(*msgspec.json.decode(value, type=tuple[str, Route]))
        if key == _ELSEWHERE_KEY:
            return Elsewhere(msgspec.json.decode(value, type=Door))
    kinds = {code: kind for kind, code in STATUS_CODES.items() if kind not in (Moved, Elsewhere)}
    # A server that stops cancels its calls.
    kinds[grpc.StatusCode.CANCELLED] = errors.Unavailable
    if failure.details() == "Internal error from Core":  # a write that met the end of its stream
        return errors.Unavailable("the connection was cut")
    return kinds.get(failure.code(), errors.CoveyError)(failure.details() or failure.code().name)
