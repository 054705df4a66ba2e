"""The record registry, indexed sets of records, and transactions over them."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NamedTuple, TypeVar, cast

from msgspec import Struct

from covey_core.errors import NotFound, suggest

KINDS: dict[str, type["Record"]] = {}
"""Every kind of record, by its stored name. Whatever loads, copies or destroys a model walks this."""


class Record(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The unit of storage. Defining a subclass registers its kind."""

    id: str
    kind: ClassVar[str]
    indexes: ClassVar[tuple[str, ...]] = ()
    """Attributes to find records by. A tuple is indexed under each item, an empty value under none."""

    def __init_subclass__(cls) -> None:
        if KINDS.setdefault(cls.kind, cls) is not cls:
            raise TypeError(f"record kind {cls.kind} is defined twice")

    def queries(self) -> Iterator["Query"]:
        """The index queries that find this record."""
        for index in self.indexes:
            value = getattr(self, index)
            for item in value if isinstance(value, tuple) else (value,):
                if item:
                    yield type(self), index, item


R = TypeVar("R", bound=Record)
Key = tuple[type[Record], str]
Query = tuple[type[Record], str, str]
"""A kind, one of its indexes or "id", and a value."""


class Change(NamedTuple):
    key: Key
    old: Record | None
    new: Record | None


class Records:
    """The records of one scope (a model, or the controller), in memory."""

    def __init__(self) -> None:
        self._tables: dict[type[Record], dict[str, Any]] = {}
        self._indexes: dict[Query, dict[str, Any]] = {}

    def __iter__(self) -> Iterator[Record]:
        return iter([record for table in self._tables.values() for record in table.values()])

    def get(self, kind: type[R], id: str) -> R | None:
        table = self._tables.get(kind)
        return table.get(id) if table else None

    def need(self, kind: type[R], id: str) -> R:
        if record := self.get(kind, id):
            return record
        raise NotFound(f'{kind.kind} "{id}" not found{suggest(id, self._tables.get(kind, ()))}')

    def only(self, kind: type[R]) -> R:
        """The record of a kind that a scope has just one of."""
        for record in self._tables.get(kind, {}).values():
            return cast(R, record)
        raise NotFound(f"the {kind.kind} is gone")

    def all(self, kind: type[R]) -> list[R]:
        return list(self._tables.get(kind, {}).values())

    def count(self, kind: type[Record]) -> int:
        return len(self._tables.get(kind, ()))

    def find(self, kind: type[R], index: str, value: str) -> list[R]:
        if index == "id":
            return [record] if (record := self.get(kind, value)) else []
        return list(self._indexes.get((kind, index, value), {}).values())

    def has(self, kind: type[Record], index: str, value: str) -> bool:
        return (kind, index, value) in self._indexes

    def put(self, record: Record) -> None:
        self.set((type(record), record.id), record)

    def drop(self, kind: type[Record], id: str) -> None:
        self.set((kind, id), None)

    def set(self, key: Key, new: Record | None) -> None:
        kind, id = key
        table = self._tables.setdefault(kind, {})
        if kind.indexes and (old := table.get(id)):
            for query in old.queries():
                del self._indexes[query][id]
                if not self._indexes[query]:
                    del self._indexes[query]
        if new is None:
            table.pop(id, None)
            return
        table[id] = new
        for query in new.queries() if kind.indexes else ():
            self._indexes.setdefault(query, {})[id] = new


class Transaction(Records):
    """A command's way to change records. It writes through, and can undo.

    The time and fresh ids come from the caller, so a command is a function of its inputs.
    """

    def __init__(self, records: Records, now: float, new_id: Callable[[], str]) -> None:
        self._tables = records._tables
        self._indexes = records._indexes
        self._before: dict[Key, Record | None] = {}
        self.is_trial = False
        """Whether it is only for a plan, which waits for no cloud and no agent."""
        self.now = now
        self.new_id = new_id

    def set(self, key: Key, new: Record | None) -> None:
        self._before.setdefault(key, self.get(*key))
        super().set(key, new)

    def changes(self) -> list[Change]:
        """The net effect. Writing what was already there is no change, and so wakes nobody."""
        return [Change(key, old, new) for key, old in self._before.items() if (new := self.get(*key)) != old]

    def undo(self) -> None:
        for key, old in self._before.items():
            super().set(key, old)
        self._before.clear()
