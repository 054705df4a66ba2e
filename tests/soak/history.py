"""What was seen during a campaign, and at its end. Only this goes to the checker."""

from msgspec import Struct


class Op(Struct):
    """A user's call, or a hook's look at its config."""

    kind: str
    """write and read, of a register; add and remove, of a name in a set."""
    key: str
    value: int | str
    began: float
    ended: float = 0
    outcome: str = "unknown"
    """ok; unknown, if it may or may not have taken effect; or the error that refused it."""


class HookRun(Struct):
    """From the unit's own journal, on its machine."""

    began: float
    ended: float
    name: str
    remote: str
    leads: bool
    config: int
    count: int
    """How many hooks had run before, by the unit's state in the controller."""


class History(Struct):
    ops: list[Op] = []
    faults: list[tuple[float, float, str, str]] = []
    """Its beginning, its end, its name and its victim."""
    hooks: dict[str, list[HookRun]] = {}
    """By MODEL:UNIT."""
    tenures: dict[str, dict[str, tuple[float, float]]] = {}
    """By model, then by node and loading: the first and the last moment at which it was served there."""
    sets: dict[str, list[str]] = {}
    """At the end, like all that follows."""
    recorded: list[str] = []
    """The cloud's id of each machine and volume that a controller has a record of."""
    in_cloud: list[str] = []
    unsettled: list[str] = []
    """What had not come right in time."""
    moves: int = 0
