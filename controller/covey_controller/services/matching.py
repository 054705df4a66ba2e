"""Finding, among many nodes, the first that fits.

Sets of candidates are the bits of integers, and each value that is compared gets a sorted index, so that a
requirement costs about the same however large the inventory is.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from functools import reduce
from itertools import accumulate
from operator import or_
from typing import Any, NamedTuple

from covey_core.records import InventoryNode
from covey_formats.tosca.evaluation import has_call, spell
from covey_formats.tosca.given import typed
from covey_formats.tosca.model import Call, Ordered, Schema, Type

_BLOCK = 128
_NAMED = 8
_SIGNS = {
    "equal": "=",
    "greater_than": ">",
    "greater_or_equal": ">=",
    "less_than": "<",
    "less_or_equal": "<=",
}


class Reading(NamedTuple):
    """A value of whichever node is being tried."""

    capability: str
    """A name or a type; empty for the node itself."""
    name: str
    type: Type | None = None
    is_unclaimed: bool = False

    def __str__(self) -> str:
        return f"{'unclaimed ' * self.is_unclaimed}{self.capability}.{self.name}".lstrip(".")

    def of(self, node: InventoryNode) -> Any:
        if not self.capability:
            value = node.attributes.get(self.name, node.properties.get(self.name))
        else:
            name = capability_of(node, self.capability)
            value = node.capabilities[name].values.get(self.name) if name else None
        return self.typed(value)

    def typed(self, value: Any) -> Any:
        return typed(value, Schema(self.type))


class Shape(NamedTuple):
    """What a node's type must be. Types from different files are compared by name."""

    node: Type | None
    capability: str = ""
    source: Type | None = None
    relationship: Type | None = None
    offered: Type | None = None
    """The type of that capability."""

    def objection(self, node: InventoryNode) -> str:
        if self.node and self.node.compatibility:
            wanted = (self.node.capabilities, node.capabilities), (self.node.requirements, node.requirements)
            if missing := [name for names, has in wanted for name in names if name not in has]:
                return f"it has no {', '.join(missing)}, which {self.node.name} has"
        elif self.node and self.node.name not in node.types:
            return f"it is no {self.node.name}"
        if not self.capability:
            return ""
        if not (name := capability_of(node, self.capability)):
            return f"it has no capability {self.capability}"
        offered = node.capabilities[name]
        if offered.sources and self.source and set(offered.sources).isdisjoint(self.source.lineage()):
            return f"its {name} takes no {self.source.name}"
        for key, types in (
            ("valid_capability_types", offered.types),
            ("valid_target_node_types", node.types),
        ):
            allowed = self.relationship.allowed.get(key) if self.relationship else None
            if allowed and self.relationship and all(one.name not in types for one in allowed):
                return f"{self.relationship.name} does not go to it"
        return ""


def capability_of(node: InventoryNode, name_or_type: str) -> str:
    if name_or_type in node.capabilities:
        return name_or_type
    return next((name for name, one in node.capabilities.items() if name_or_type in one.types), "")


def amount(value: Any) -> float | None:
    rank = value.rank if isinstance(value, Ordered) else value
    return float(rank) if isinstance(rank, int | float | Fraction) and not isinstance(rank, bool) else None


def comparison(clause: Any) -> tuple[str, Reading, Any] | None:
    """For a clause that compares one reading with a constant."""
    if isinstance(clause, Call) and len(clause.arguments) == 2 and not has_call(bound := clause.arguments[1]):
        left = clause.arguments[0]
        if isinstance(left, Call) and left.name == "value" and len(left.arguments) == 1:
            return clause.name, left.arguments[0], bound
    return None


def describe(clause: Any) -> str:
    if found := comparison(clause):
        return f"{found[1]} {_SIGNS.get(found[0], found[0])} {spell(found[1].typed(found[2]))}"
    return spell(clause)


class Pool:
    def __init__(self, nodes: Sequence[InventoryNode]) -> None:
        self.nodes = nodes
        self.everyone = (1 << len(nodes)) - 1
        self._columns: dict[Reading, _Column] = {}
        self._objections: dict[Shape, dict[str, int]] = {}
        self._kinds: dict[object, list[int]] = {}
        for index, node in enumerate(nodes):
            offered = tuple((name, one.types, one.sources) for name, one in node.capabilities.items())
            self._kinds.setdefault((node.types, offered, node.requirements), []).append(index)
        self.bound = _mask(index for index, node in enumerate(nodes) if node.machine)

    def misshapen(self, shape: Shape) -> dict[str, int]:
        """Those that it rules out, by reason."""
        if shape not in self._objections:
            found = self._objections[shape] = {}
            for indexes in self._kinds.values():
                if reason := shape.objection(self.nodes[indexes[0]]):
                    found[reason] = found.get(reason, 0) | _mask(indexes)
        return self._objections[shape]

    def passing(self, clause: Any) -> int | None:
        """None if no index answers it."""
        if isinstance(clause, bool):
            return self.everyone * clause
        if isinstance(clause, Call) and clause.name == "or":
            masks = [self.passing(each) for each in clause.arguments]
            return None if None in masks else reduce(or_, filter(None, masks), 0)
        if not (found := comparison(clause)) or found[1].is_unclaimed:
            return None
        name, reading, bound = found
        column = self.column(reading)
        if name == "valid_values" and isinstance(bound, list):
            masks = [column.passing("equal", reading.typed(one)) for one in bound]
            return None if None in masks else reduce(or_, filter(None, masks), 0)
        if name == "in_range" and isinstance(bound, list) and len(bound) == 2:
            low = column.passing("greater_or_equal", reading.typed(bound[0]))
            high = (
                low if bound[1] == "UNBOUNDED" else column.passing("less_or_equal", reading.typed(bound[1]))
            )
            return None if low is None or high is None else low & high
        return column.passing(name, reading.typed(bound)) if name in _SIGNS else None

    def column(self, reading: Reading) -> "_Column":
        if reading not in self._columns:
            self._columns[reading] = _Column([reading.of(node) for node in self.nodes])
        return self._columns[reading]

    def members(self, mask: int, start: int = 0) -> Iterator[int]:
        """In order, from `start` round."""
        bits = f"{mask:b}"[::-1]
        for low, high in ((start, len(bits)), (0, start)):
            index = low - 1
            while (index := bits.find("1", index + 1, high)) >= 0:
                yield index

    def names(self, mask: int) -> str:
        named: list[str] = []
        while mask and len(named) < _NAMED:
            named.append(self.nodes[(mask & -mask).bit_length() - 1].id)
            mask &= mask - 1
        more = mask.bit_count()
        return ", ".join(named) + (f" and {more} more" if more else "")

    def first(
        self, alive: int, objection: Callable[[int], str], start: int = 0
    ) -> tuple[int | None, dict[str, int]]:
        """The first without an objection, and the others by why they lost."""
        lost: dict[str, list[int]] = {}
        for index in self.members(alive, start):
            if not (reason := objection(index)):
                break
            lost.setdefault(reason, []).append(index)
        else:
            return None, {reason: _mask(indexes) for reason, indexes in lost.items()}
        masks = {reason: _mask(indexes) for reason, indexes in lost.items()}
        return index, masks | {
            "it comes later in the order": alive & ~reduce(or_, masks.values(), 1 << index)
        }


class _Column:
    def __init__(self, values: list[Any]) -> None:
        self.values = values
        ranked = sorted((one, index) for index, one in enumerate(map(amount, values)) if one is not None)
        self._ranks, self._order = [one for one, _ in ranked], [index for _, index in ranked]
        blocks = (_mask(self._order[start : start + _BLOCK]) for start in range(0, len(ranked), _BLOCK))
        self._below = list(accumulate(blocks, or_, initial=0))
        self._words: dict[str | bool, list[int]] = {}
        for index, value in enumerate(values):
            if isinstance(value, str | bool):
                self._words.setdefault(value, []).append(index)
        self._equal: dict[str | bool, int] = {}

    def passing(self, name: str, bound: Any) -> int | None:
        if name == "equal" and isinstance(bound, str | bool):
            if bound not in self._equal:
                self._equal[bound] = _mask(self._words.get(bound, ()))
            return self._equal[bound]
        if (rank := amount(bound)) is None:
            return None
        left, right, end = bisect_left(self._ranks, rank), bisect_right(self._ranks, rank), len(self._ranks)
        low, high = {
            "less_than": (0, left),
            "less_or_equal": (0, right),
            "equal": (left, right),
            "greater_or_equal": (left, end),
            "greater_than": (right, end),
        }[name]
        return (self._below[-1] if high == end else self._lowest(high)) & ~self._lowest(low)

    def _lowest(self, count: int) -> int:
        return self._below[count // _BLOCK] | _mask(self._order[count - count % _BLOCK : count])


def _mask(indexes: Iterable[int]) -> int:
    listed = list(indexes)
    bits = bytearray(max(listed, default=0) // 8 + 1)
    for index in listed:
        bits[index >> 3] |= 1 << (index & 7)
    return int.from_bytes(bits, "little")
