"""Constraints on parameters and properties. No message repeats the value, which may be hidden."""

import ipaddress
import re
from collections.abc import Callable, Sized
from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

from covey_core.errors import abridge

_LABEL = r"(?!-)[A-Za-z0-9-]{1,63}(?<!-)"
FORMATS: dict[str, Callable[[str], object]] = {
    "ip_addr": ipaddress.ip_address,
    "net_cidr": lambda text: "/" in text and ipaddress.ip_network(text, strict=False),
    "ip_or_cidr": lambda text: ipaddress.ip_network(text, strict=False),
    "mac_addr": re.compile(r"[0-9A-Fa-f]{2}([:-][0-9A-Fa-f]{2}){5}").fullmatch,
    "dns_name": re.compile(rf"({_LABEL}\.)*({_LABEL})?").fullmatch,
    "rel_dns_name": re.compile(rf"({_LABEL}(\.{_LABEL})*)?").fullmatch,
    "dns_domain": re.compile(rf"({_LABEL}\.)*").fullmatch,
    "iso_8601": datetime.fromisoformat,
}


class Constraint(Struct, frozen=True, omit_defaults=True):
    kind: Literal["range", "length", "modulo", "allowed_values", "allowed_pattern", "custom_constraint"]
    min: int | float | None = None
    max: int | float | None = None
    step: int = 1
    offset: int = 0
    values: tuple[Any, ...] = ()
    text: str = ""
    """The pattern, or the custom constraint's name."""
    description: str = ""

    def objection(self, value: Any, matches: Callable[[str, str], object] = re.fullmatch) -> str:
        """Empty if the value meets it. A pattern that a user wrote needs a `matches` that is bounded."""
        if matches(self.text, value) if self.kind == "allowed_pattern" else self._allows(value):
            return ""
        return f"{self} ({self.description.strip()})" if self.description else str(self)

    def __str__(self) -> str:
        match self.kind:
            case "range":
                return f"must be in the range {self._bounds()}"
            case "length":
                return f"must have a length in the range {self._bounds()}"
            case "modulo":
                return f"must be a multiple of {self.step}, plus {self.offset}"
            case "allowed_values":
                return f"must be one of {abridge(map(str, self.values), 20)}"
            case "allowed_pattern":
                return f"must match {self.text}"
        return f"must be a valid {self.text}"

    def _bounds(self) -> str:
        if self.min is None:
            return f"up to {self.max}"
        return f"{self.min} and up" if self.max is None else f"{self.min} to {self.max}"

    def _allows(self, value: Any) -> bool:
        match self.kind:
            case "range":
                return self._spans(value)
            case "length":
                return isinstance(value, Sized) and self._spans(len(value))
            case "modulo":
                return bool(value % self.step == self.offset)
            case "allowed_values":
                return all(item in self.values for item in (value if isinstance(value, list) else [value]))
        try:
            return self.text not in FORMATS or all(
                FORMATS[self.text](str(item)) for item in (value if isinstance(value, list) else [value])
            )
        except ValueError:
            return False

    def _spans(self, number: float) -> bool:
        return (self.min is None or number >= self.min) and (self.max is None or number <= self.max)
