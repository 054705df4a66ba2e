"""Values that are written as text but compare otherwise: scalars with units, versions and timestamps."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from fractions import Fraction
from functools import partial

from covey_core.errors import Invalid, suggest
from covey_formats.tosca.model import Ordered, Type

_DECIMAL = r"[-+]?(?:\d{1,80}(?:\.\d{0,80})?|\.\d{1,80})(?:[eE][-+]?\d{1,3})?"
_SCALAR = re.compile(rf"\s*((?:0x[\da-fA-F]{{1,80}}|0o[0-7]{{1,80}})(?=\s)|{_DECIMAL})\s*([^\s\d.].*)")
_VERSION = re.compile(r"(\d{1,18})\.(\d{1,18})(?:\.(\d{1,18})(?:\.(\w+)(?:-(\d{1,18}))?)?)?")
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d([Tt]\d\d:\d\d:\d\d(\.\d+)?([Zz]|[-+]\d\d:\d\d)?)?")
_LOOSE_TIMESTAMP = re.compile(r"([\d-]{10})(?:[Tt]| +)([\d:.]+) *(?:Z|([-+])(\d\d?)(?::(\d\d))?)?")
_MULTIPLES = {"": 1} | {
    prefix: base**power
    for base, prefixes in ((1000, ("k", "M", "G", "T")), (1024, ("Ki", "Mi", "Gi", "Ti")))
    for power, prefix in enumerate(prefixes, 1)
}
SIMPLE_UNITS: dict[str, Mapping[str, int | str]] = {
    "scalar-unit.size": {f"{prefix}B": factor for prefix, factor in _MULTIPLES.items()},
    "scalar-unit.time": {"d": 86400, "h": 3600, "m": 60, "s": 1, "ms": "1e-3", "us": "1e-6", "ns": "1e-9"},
    "scalar-unit.frequency": {"Hz": 1, "kHz": 10**3, "MHz": 10**6, "GHz": 10**9},
    "scalar-unit.bitrate": {
        prefix.replace("k", "K") + unit: factor * bits
        for unit, bits in (("bps", 1), ("Bps", 8))
        for prefix, factor in _MULTIPLES.items()
    },
}


def parser_of(kind: Type, simple: bool) -> Callable[[str], Ordered] | None:
    """For a type whose values are written as text, and are not text."""
    if kind.primitive == "scalar":
        return partial(parse_scalar, kind.all_units or kind.units, simple)
    if kind.primitive == "timestamp":
        return partial(parse_timestamp, spaces=simple)
    return parse_version if kind.primitive == "version" else None


def split_scalar(text: str) -> tuple[str, str]:
    if not (match := _SCALAR.fullmatch(text)):
        raise Invalid(f'expected a number and a unit, not "{text}"')
    return match[1], match[2].strip()


def parse_scalar(units: Mapping[str, Fraction], any_case: bool, text: str) -> Ordered:
    again = partial(parse_scalar, units, any_case)
    if text in ("0", "0.0"):  # the same in any unit, and so the specification's examples write it in a rule
        return Ordered(text, Fraction(0), again)
    number, unit = split_scalar(text)
    if any_case and unit not in units:
        alike = [known for known in units if known.lower() == unit.lower()]
        unit = alike[0] if len(alike) == 1 else unit
    if unit not in units:
        raise Invalid(f'there is no unit "{unit}"{suggest(unit, units)}')
    return Ordered(
        text, Fraction(int(number, 0) if number[1:2] in ("x", "o") else number) * units[unit], again
    )


def parse_version(text: str) -> Ordered:
    if not (match := _VERSION.fullmatch(text)):
        raise Invalid(f'expected a version such as 1.0 or 2.1.0.beta-3, not "{text}"')
    major, minor, fix, qualifier, build = match.groups("")
    # A version with a qualifier comes before the same one without.
    rank = int(major), int(minor), int(fix or 0), not qualifier, qualifier, int(build or 0)
    return Ordered(text, rank, parse_version)


def parse_timestamp(text: str, spaces: bool = False) -> Ordered:
    """The Simple Profile takes YAML's timestamps, which may have spaces and a short zone."""
    tight = text
    if spaces and (loose := _LOOSE_TIMESTAMP.fullmatch(text)):
        day, time, sign, hours, minutes = loose.groups("")
        tight = f"{day}T{time}{sign or '+'}{hours:0>2}:{minutes:0>2}"
    if _TIMESTAMP.fullmatch(tight):
        with suppress(ValueError):
            moment = datetime.fromisoformat(re.sub(r"(T.{5}):60", r"\1:59", tight.upper()))  # a leap second
            rank = moment.replace(tzinfo=moment.tzinfo or UTC)
            return Ordered(text, rank, partial(parse_timestamp, spaces=spaces))
    raise Invalid(f'expected a timestamp such as 2025-04-12 or 2025-04-12T23:20:50Z, not "{text}"')
