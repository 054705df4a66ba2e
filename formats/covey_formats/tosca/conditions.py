"""Conditions. The Simple Profile's constraints, filters and clauses become the functions of TOSCA 2.0."""

from typing import Any

from covey_formats.tosca.documents import Document
from covey_formats.tosca.expressions import CONSTRAINTS, LENGTHS, read_data
from covey_formats.tosca.grammar import find, listed, sequenced
from covey_formats.tosca.model import COMMON, Call
from covey_formats.yaml_file import Entry


def read_condition(document: Document, entry: Entry, subject: str = "SELF") -> Any:
    """`subject` has the attributes that the Simple Profile's clauses name."""
    if entry and document.simple:
        return _call("and", _clauses(document, entry, subject), entry)
    condition = read_data(document, entry)
    if isinstance(condition, Call):
        condition.expected = COMMON["boolean"]
    elif entry and not isinstance(condition, bool):
        entry.report("expected a condition, such as {$greater_than: [$value, 0]}")
    return condition


def _clauses(document: Document, section: Entry, subject: str) -> list[Call]:
    calls = []
    for name, entry in (pair for item in section.one_or_more() for pair in item.mapping().items()):
        if not entry:
            entry.report("a value is required")
        elif name in ("and", "assert", "not"):
            every = _call("and", _clauses(document, entry, subject), entry)
            calls.append(_call("not", [every], entry) if name == "not" else every)
        elif name == "or":
            calls.append(_call("or", _clauses(document, entry, subject), entry))
        else:
            attribute = _call("get_attribute", [subject, name], entry)
            rules = read_constraints(document, entry.one_or_more(), attribute)
            calls.append(rules[0] if len(rules) == 1 else _call("and", list(rules), entry))
    return calls


def read_constraints(document: Document, clauses: list[Entry], subject: Call) -> tuple[Call, ...]:
    return tuple(
        call
        for clause in clauses
        for name, entry in (clause.mapping() if clause.is_mapping else {"equal": clause}).items()
        if (call := _constraint(document, name, entry, subject))
    )


def _constraint(document: Document, name: str, entry: Entry, subject: Call) -> Call | None:
    name = "equal" if name == "equals" else name  # as the specification's examples of conditions spell it
    if name == "schema":
        entry.warn("not checked: Covey does not read external schemas")
    elif find(entry, "constraint", dict.fromkeys(CONSTRAINTS, True), name):
        bound = read_data(document, entry)
        if name in LENGTHS:
            return _call(LENGTHS[name], [_call("length", [subject], entry), entry.count()], entry)
        if name == "pattern":
            return _call("matches", [subject, f"^(?:{entry.text()})$"], entry)
        if name == "in_range" and not (isinstance(bound, list) and len(bound) == 2):
            entry.report("expected a lower and an upper bound")
        elif name == "valid_values" and not isinstance(bound, list):
            entry.report("expected a list")
        else:
            return _call(name, [subject, bound], entry)
    return None


def read_filter(document: Document, entry: Entry) -> Any:
    if not (entry and document.simple):
        return read_condition(document, entry)
    clauses = _property_filters(document, document.check(entry, "filter"), ["SELF"])
    for name, capability in sequenced(entry["capabilities"]):
        document.check(capability, "capability filter")
        clauses += _property_filters(document, capability, ["SELF", "CAPABILITY", name])
    return _call("and", clauses, entry)


def _property_filters(document: Document, entry: Entry, path: list[str]) -> list[Call]:
    section = entry["properties"]
    return [
        call
        for item in ([section] if section.is_mapping else listed(section))
        for name, rules in item.mapping().items()
        for call in read_constraints(
            document, rules.one_or_more(), _call("get_property", [*path, name], rules)
        )
    ]


def _call(name: str, arguments: list[Any], entry: Entry) -> Call:
    return Call(name, arguments, entry, simple=True)
