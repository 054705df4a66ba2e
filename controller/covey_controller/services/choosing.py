"""Choices: the stored one if it still serves, or else the first candidate that fits and has room."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from math import ceil
from typing import Any, NamedTuple

from covey_controller.services.ledger import Ledger, too_little
from covey_controller.services.matching import (
    Pool,
    Reading,
    Shape,
    amount,
    capability_of,
    comparison,
    describe,
)
from covey_core import limits
from covey_core.errors import Invalid, Refused
from covey_core.records import InventoryNode, Machine
from covey_core.reports.inventory import facts_of, inventory, inventory_node
from covey_core.stacks.convergence import Convergence
from covey_core.stacks.parts import Part
from covey_formats.tosca.evaluation import evaluate
from covey_formats.tosca.model import Call

_GROWABLE = {"ram": "mem", "mem_size": "mem", "cores": "cores", "num_cpus": "cores"}
_TRIES = 2_000_000
"""Of one candidate for one requirement, where no index answers."""


class Ask(NamedTuple):
    shape: Shape
    clauses: list[Any]
    demand: dict[Reading, float]
    needs_machine: bool = False
    may_grow: bool = False
    pinned: str = ""

    @property
    def digest(self) -> str:
        shape = (getattr(one, "name", one) for one in self.shape)
        text = [
            *shape,
            *map(describe, self.clauses),
            *(f"{k} {v}" for k, v in self.demand.items()),
            self.pinned,
        ]
        return hashlib.sha256(repr(text).encode()).hexdigest()[:16]


class Source(NamedTuple):
    """Where candidates come from."""

    name: str
    get: Callable[[str], InventoryNode | None]
    pool: Callable[[], Pool]
    key: Callable[[str], str] = str
    """The name under which a candidate's capacity is claimed."""


class Chosen(NamedTuple):
    source: Source
    node: InventoryNode
    choice: dict[str, Any]
    """As it is stored."""
    is_new: bool


class Chooser:
    def __init__(self, run: Convergence, is_frozen: bool) -> None:
        """One that `is_frozen` only reads the stored choices."""
        self._run, self._is_frozen = run, is_frozen
        self.ledger = Ledger(run.tx)
        self._tries = 0
        self.inventory = Source("inventory", lambda name: inventory_node(run.tx, name), lambda: self._stock)

    @cached_property
    def _stock(self) -> Pool:
        return Pool(inventory(self._run.tx))

    def choose(
        self,
        path: str,
        ask: Ask,
        sources: Sequence[Source],
        objection: Callable[[Source, str], str],
        optional: bool = False,
        start: int = 0,
        forerunners: Sequence[Part] = (),
    ) -> Chosen | None:
        """One that is new tries the choices of its `forerunners`, whose templates are gone."""
        stored = list(self._stored(self._run.at(path) or forerunners, sources))
        held = {part.record.uses for part in self._run.at(path)}
        for source, node, choice in stored:
            is_same = choice["ask"] == ask.digest and source.key(node.id) in held
            is_settled = held and (self._is_frozen or self._run.stack.failure or is_same)
            is_whole = self._is_frozen or node.machine or not ask.needs_machine
            if is_settled and is_whole and not objection(source, node.id):
                return Chosen(source, node, choice, is_new=False)
        if self._is_frozen:
            return None
        for part in self._run.at(path):
            self.ledger.release(part.record.uses, part.record.claims)
        for source, node, choice in stored:
            # A selected node's demand is that of its relationships, which hold their own claims by now.
            again = ask if ask.shape.source else ask._replace(demand={})
            if ask.pinned in ("", node.id) and self._search(again, source, Pool([node]), objection, 0)[0]:
                return Chosen(source, node, choice | {"ask": ask.digest}, is_new=again is ask)
        reasons: list[str] = []
        for source in sources:
            found, lost = self._search(ask, source, source.pool(), objection, start)
            reasons, growth = reasons + lost, dict[str, int]()
            if not found and ask.may_grow and self._run.goal.resizes:
                found, growth = self._to_grow(ask, source, objection)
            if found:
                reasons.insert(0, f"chose {found.id}, from the {source.name}" + ", to grow it" * bool(growth))
                choice = {"from": source.name, "name": found.id, "ask": ask.digest, "reasons": reasons}
                return Chosen(source, found, choice | {"growth": growth}, is_new=True)
        if optional:
            return None
        where = " or the ".join(source.name for source in sources)
        advice = "; see `covey inventory`" * (self.inventory in sources)
        raise Refused("\n  ".join([f"nothing in the {where} fits{advice}", *reasons]))

    def _stored(
        self, parts: Sequence[Part], sources: Sequence[Source]
    ) -> Iterator[tuple[Source, InventoryNode, Any]]:
        parts = [part for part in parts if part.record.state != "deleting" and part.data.get("choice")]
        for part in sorted(parts, key=lambda part: part.record.proven != bool(self._run.stack.failure)):
            choice = part.data["choice"]
            for source in (source for source in sources if source.name == choice["from"]):
                gone = InventoryNode(id=choice["name"], types=("",)) if self._is_frozen else None
                if node := source.get(choice["name"]) or gone:
                    yield source, node, choice

    def _search(
        self, ask: Ask, source: Source, pool: Pool, objection: Callable[[Source, str], str], start: int
    ) -> tuple[InventoryNode | None, list[str]]:
        if not pool.nodes:
            return None, []
        if ask.pinned:
            if not (named := source.get(ask.pinned)):
                return None, [f'the inventory has no "{ask.pinned}"']
            pool = Pool([named])
        alive, lost, slow = pool.everyone, dict[str, int](), []

        def rule_out(reason: str, mask: int) -> None:
            nonlocal alive
            lost[reason], alive = lost.get(reason, 0) | alive & mask, alive & ~mask

        for reason, mask in pool.misshapen(ask.shape).items():
            rule_out(reason, mask)
        for clause in ask.clauses:
            if (passing := pool.passing(clause)) is None:
                slow.append((clause, f"{describe(clause)} does not hold", list(_readings(clause))))
            else:
                rule_out(f"{describe(clause)} does not hold", ~passing)
        if ask.needs_machine:
            rule_out("it is bound to no machine", ~pool.bound)
        for reading, wanted in ask.demand.items():
            rule_out(too_little(reading), ~(pool.column(reading).passing("greater_or_equal", wanted) or 0))
        full = self.ledger.full.setdefault((pool, ask.shape.capability, *ask.demand.items()), {})
        for reason, mask in full.items():
            rule_out(reason, mask)

        def object_to(index: int) -> str:
            key = source.key((node := pool.nodes[index]).id)
            if reason := self.ledger.lack(key, node, ask.shape.capability, ask.demand):
                full[reason] = full.get(reason, 0) | 1 << index
                return reason
            for clause, reason, readings in slow:
                self._count_try()
                row = {
                    one: value for one in readings if (value := pool.column(one).values[index]) is not None
                }
                row |= {
                    one: self.ledger.unclaimed(key, node, one, row[one]) for one in row if one.is_unclaimed
                }
                if not _holds(clause, row):
                    return reason
            return objection(source, node.id)

        index, others = pool.first(alive, object_to, start % len(pool.nodes))
        for reason, mask in others.items():
            lost[reason] = lost.get(reason, 0) | mask
        reasons = [f"not {pool.names(mask)}: {reason}" for reason, mask in lost.items() if mask]
        return None if index is None else pool.nodes[index], reasons

    def _count_try(self) -> None:
        self._tries += 1
        if self._tries > _TRIES:
            raise Refused(
                f"the filters were tried on over {_TRIES} candidates; narrow them with a comparison"
            )

    def _to_grow(
        self, ask: Ask, source: Source, objection: Callable[[Source, str], str]
    ) -> tuple[InventoryNode | None, dict[str, int]]:
        """The first machine that lacks only cores or memory, as its agent reports them."""
        lower = {
            index: (found[1], least)
            for index, clause in enumerate(ask.clauses)
            if (found := comparison(clause)) and found[0] == "greater_or_equal" and found[1].name in _GROWABLE
            if (least := amount(found[1].typed(found[2]))) is not None
        }

        def can_grow(source: Source, name: str) -> str:
            node = source.get(name)
            machine = self._run.tx.get(Machine, node.machine) if node else None
            if not node or not machine or machine.role or machine.host or not machine.hardware:
                return "it cannot grow"
            for reading, least in lower.values():
                has = amount(reading.of(node)) or 0
                live = facts_of(machine).get(
                    capability_of(node, reading.capability) if reading.capability else "", {}
                )
                if has < least and has != amount(reading.typed(live.get(reading.name))):
                    return "it cannot grow"
            return objection(source, name)

        rest = ask._replace(clauses=[one for index, one in enumerate(ask.clauses) if index not in lower])
        node, growth = self._search(rest, source, source.pool(), can_grow, 0)[0], dict[str, int]()
        for reading, least in lower.values():
            key = _GROWABLE[reading.name]
            growth[key] = max(growth.get(key, 0), ceil(least / limits.MIB if key == "mem" else least))
        return node, growth


def given_choice(source: str, name: str) -> dict[str, Any]:
    """For what needed no choosing, so that it stays should there come to be others."""
    return {"from": source, "name": name, "ask": ""}


def conjuncts(condition: Any) -> list[Any]:
    if isinstance(condition, Call) and condition.name == "and":
        return [clause for each in condition.arguments for clause in conjuncts(each)]
    return [] if condition is None or condition is True else [condition]


def _readings(clause: Any) -> Iterator[Reading]:
    if isinstance(clause, Reading):
        yield clause
    for each in clause.arguments if isinstance(clause, Call) else clause if isinstance(clause, list) else ():
        yield from _readings(each)


def _holds(clause: Any, row: dict[Reading, Any]) -> bool:
    with suppress(Invalid):  # its value is of another type
        return evaluate(clause, row) is True
    return False
