"""How much of each node's capacity is claimed, by all the model's services and by the pass under way."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from covey_controller.services.matching import Reading, amount, capability_of
from covey_core.records import InventoryNode
from covey_core.reports.inventory import claimed
from covey_core.state import Records
from covey_formats.tosca.model import Ordered

_ROUNDING = 1 + 1e-12


class Ledger:
    def __init__(self, records: Records) -> None:
        self._records = records
        self._used: dict[str, Counter[str]] = {}
        self.full: dict[object, dict[str, int]] = {}
        """For a pool and a demand, the candidates that were found to lack room, by reason."""

    def take(self, key: str, claims: Mapping[str, float]) -> None:
        self._of(key).update(claims)

    def release(self, key: str, claims: Mapping[str, float]) -> None:
        if claims:
            self._of(key).subtract(claims)
            self.full.clear()

    def lack(self, key: str, node: InventoryNode, capability: str, demand: Mapping[Reading, float]) -> str:
        """Why it has no room for one more relationship, if it has none."""
        if used := self._of(key):
            for reading, wanted in demand.items():
                if used[_name(node, reading)] + wanted > (amount(reading.of(node)) or 0) * _ROUNDING:
                    return too_little(reading)
        name = capability_of(node, capability)
        is_full = (
            name and (most := node.capabilities[name].occurrences) is not None and used[f"{name}."] >= most
        )
        return f"its {name} takes no more relationships" if is_full else ""

    def unclaimed(self, key: str, node: InventoryNode, reading: Reading, total: Any) -> Any:
        if amount(total) is None:
            return total
        held = self._of(key)[_name(node, reading)]
        return (
            Ordered(total.text, total.rank - held, total.parse)
            if isinstance(total, Ordered)
            else total - held
        )

    def _of(self, key: str) -> Counter[str]:
        if key not in self._used:
            self._used[key] = claimed(self._records, key)
        return self._used[key]


def claims_on(node: InventoryNode, capability: str, demand: Mapping[Reading, float]) -> dict[str, float]:
    """A capability that takes only so many relationships counts them under no property's name."""
    name, claims = (
        capability_of(node, capability),
        {_name(node, one): wanted for one, wanted in demand.items()},
    )
    return claims | ({f"{name}.": 1} if name and node.capabilities[name].occurrences is not None else {})


def too_little(reading: Reading) -> str:
    return f"it has too little {reading.name} left"


def _name(node: InventoryNode, reading: Reading) -> str:
    return f"{capability_of(node, reading.capability)}.{reading.name}"
