"""The definition of a scalar type: its units, prefixes and magnitude."""

import math
from fractions import Fraction

from covey_formats.tosca.documents import Document
from covey_formats.tosca.grammar import find, literal
from covey_formats.tosca.model import COMMON, Schema, Type
from covey_formats.tosca.values import read_value
from covey_formats.yaml_file import Entry


def read_units(document: Document, entry: Entry, kind: Type) -> None:
    if kind.primitive != "scalar":
        for key in ("data_type", "units", "prefixes", "canonical_unit"):
            if entry[key]:
                entry[key].report('only a type derived from "scalar" has this')
        return
    is_first, inherited = not kind.units, kind.all_units
    if written := entry["data_type"]:
        magnitude = document.type(written, "data")
        if magnitude and magnitude.primitive not in ("integer", "float"):
            written.report("expected integer or float, or a type derived from one of them")
        elif magnitude and not is_first and magnitude is not (kind.magnitude or COMMON["float"]):
            written.report("a derived scalar type cannot change its data_type")
        else:
            kind.magnitude = magnitude
    kind.units = kind.units | _multipliers(document, entry["units"], kind)
    kind.prefixes = kind.prefixes | _multipliers(document, entry["prefixes"], kind)
    if kind.prefixes and len(kind.units) > 1:
        entry["prefixes"].report("prefixes go with a single unit only")
    prefixes = kind.prefixes or {"": Fraction(1)}
    document.library.spend(len(prefixes) * len(kind.units))
    all_units = {p + unit: by * factor for p, by in prefixes.items() for unit, factor in kind.units.items()}
    kind.all_units = all_units
    for unit, factor in inherited.items():
        if all_units.get(unit, factor) != factor:
            entry.report(f'a derived scalar type can add units, but cannot change "{unit}"')
    ones = [unit for unit, factor in all_units.items() if factor == 1]
    if not ones:
        entry["units"].report("a scalar type needs a unit whose multiplier, with any prefix, is 1")
    elif canonical := entry["canonical_unit"]:
        if find(canonical, "unit", all_units) not in (None, 1):
            canonical.report("the multiplier of the canonical unit must be 1")
    elif len(ones) > 1 and is_first:
        entry["units"].report(f"{' and '.join(ones)} all have the multiplier 1; name a canonical_unit")


def _multipliers(document: Document, section: Entry, kind: Type) -> dict[str, Fraction]:
    found = {}
    for name, entry in section.mapping().items():
        number = literal(entry)
        if isinstance(number, bool) or not isinstance(number, int | float) or not 0 < number < math.inf:
            entry.report("a multiplier must be a number above 0")
        elif any(map(str.isspace, name)):
            entry.report("a unit cannot have spaces")
        else:
            found[name] = Fraction(str(number))

    def check() -> None:
        for name in found:
            read_value(document, section[name], Schema(kind.magnitude))

    document.library.later.append(check)
    return found
