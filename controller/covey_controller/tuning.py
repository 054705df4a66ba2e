"""Fits the process for many connections."""

import gc

from covey_system.processes import allow_open_files

# A full collection walks every agent's objects, and everybody waits. At the usual threshold of 700, those
# that live only from one heartbeat to the next would count as old, and set one off every few seconds.
_YOUNG_OBJECTS = 50_000


def tune() -> None:
    allow_open_files()
    gc.freeze()
    gc.set_threshold(_YOUNG_OBJECTS)
