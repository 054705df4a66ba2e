"""Picks ports for a controller to keep."""

import random
import socket
from itertools import islice

from covey_core.errors import CoveyError

# Below the ports that Linux hands to outgoing connections, so ours stay free while we are stopped.
_PORTS = range(17_000, 32_000)


def free_ports(count: int) -> list[int]:
    ports = list(islice(filter(is_free, random.sample(_PORTS, 1000)), count))
    if len(ports) < count:
        raise CoveyError(f"found no free ports between {_PORTS.start} and {_PORTS.stop}")
    return ports


def is_free(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(
            socket.SOL_SOCKET, socket.SO_REUSEADDR, 1
        )  # as servers do, so closed connections count for nothing
        try:
            probe.bind(("", port))
        except OSError:
            return False
    return True
