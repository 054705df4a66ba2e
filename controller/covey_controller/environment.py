"""What an operator may set in a controller process's environment. docs/operations.md lists it."""

import os
from collections.abc import Callable
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import TypeVar

from covey_core.durations import parse_duration
from covey_core.errors import Invalid

T = TypeVar("T")

_SHORTEST_LIFETIME_SECONDS = 5


def certificate_seconds() -> float:
    def parse(text: str) -> float:
        if (seconds := parse_duration(text)) < _SHORTEST_LIFETIME_SECONDS:
            raise Invalid(f"it must be at least {_SHORTEST_LIFETIME_SECONDS}s")
        return seconds

    return _read("COVEY_CERTIFICATE_LIFETIME", "2160h", parse)


def metrics_clients() -> list[IPv4Network | IPv6Network]:
    def parse(text: str) -> list[IPv4Network | IPv6Network]:
        try:
            return [ip_network(part.strip()) for part in text.split(",")]
        except ValueError as error:
            raise Invalid(f"{error}; write it like 127.0.0.1,10.1.0.0/16") from None

    return _read("COVEY_METRICS_CLIENTS", "127.0.0.0/8", parse)


def _read(name: str, default: str, parse: Callable[[str], T]) -> T:
    try:
        return parse(os.environ.get(name) or default)
    except Invalid as error:
        raise Invalid(f"{name}: {error}") from None
