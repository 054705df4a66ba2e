"""How to reach a controller, and the errors that send a caller on: to another node, or another controller."""

import random
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec import Struct

from covey_core.errors import Unavailable


class Route(Struct, frozen=True):
    """It holds no secret. The CA, not an address, is what identifies the controller."""

    controller: str
    ca_certificate: str
    addresses: tuple[str, ...]
    enrolment_addresses: tuple[str, ...]
    name: str = ""
    """What to call it, since only clients name controllers."""


class Bearings(Route, frozen=True):
    """What an agent is told: a controller to stand by for, or the nodes of its own."""

    serving: tuple[str, ...] = ()
    """For its own controller, the addresses of the node that is speaking."""


class Door(Struct, frozen=True, rename="kebab"):
    """Where one of a controller's nodes listens."""

    api_port: int = 0
    enrolment_port: int = 0
    hosts: tuple[str, ...] = ()
    """None, if it is found at whatever host the caller finds the controller."""


class Endpoints(NamedTuple):
    """HOST:PORTs, for the API and for enrolment."""

    api: tuple[str, ...]
    enrolment: tuple[str, ...]

    def after(self, error: Exception) -> "Endpoints":
        """Where to call next. The first address that answers is taken, but it may be a node in trouble."""
        if isinstance(error, Elsewhere):
            return endpoints_of([error.door], hosts_of(self.api))
        return Endpoints(*(tuple(random.sample(some, len(some))) for some in self))


def endpoints_of(doors: Sequence[Door], hosts: Iterable[str]) -> Endpoints:
    usual = list(dict.fromkeys(filter(None, hosts)))
    places = [(host, door) for door in doors for host in door.hosts or usual]
    return Endpoints(
        tuple(f"{host}:{door.api_port}" for host, door in places),
        tuple(f"{host}:{door.enrolment_port}" for host, door in places),
    )


def hosts_of(addresses: Iterable[str]) -> list[str]:
    return [address.rpartition(":")[0] for address in addresses]


class Elsewhere(Unavailable):
    """Another node of this controller serves the model."""

    def __init__(self, door: Door) -> None:
        super().__init__("another of the controller's nodes serves the model")
        self.door = door


class Moved(Unavailable):
    """Another controller now serves the model."""

    def __init__(self, model: str, route: Route) -> None:
        super().__init__(f'model {model} has moved to controller "{route.name or route.controller}"')
        self.model = model
        self.route = route
