"""Untyped data with its functions; and the Simple Profile's constraints and filters as the same functions."""

from typing import Any

from covey_formats.tosca.documents import Document
from covey_formats.tosca.grammar import find, listed, literal, sequenced, unknown
from covey_formats.tosca.model import UNBOUNDED, Call
from covey_formats.yaml_file import Entry


def _taking(least: int, most: float, names: str) -> dict[str, tuple[int, float]]:
    return dict.fromkeys(names.split(), (least, most))


_COMPARISONS = "equal greater_than greater_or_equal less_than less_or_equal valid_values"
_SHARED = (
    _taking(1, UNBOUNDED, "get_input concat")
    | _taking(2, UNBOUNDED, "get_property get_attribute get_artifact")
    | _taking(1, 2, "join")
    | _taking(3, 3, "token")
)
_SIMPLE = _SHARED | _taking(1, 1, "get_nodes_of_type") | _taking(4, 4, "get_operation_output")
_MODERN = (
    _SHARED
    | _taking(0, UNBOUNDED, "value node_index relationship_index")
    | _taking(1, UNBOUNDED, "and or union intersection sum product available_allocation")
    | _taking(1, 1, "not length round floor ceil")
    | _taking(2, 2, f"{_COMPARISONS} xor matches has_suffix has_prefix contains has_entry has_key")
    | _taking(2, 2, "has_all_entries has_all_keys has_any_entry has_any_key difference quotient remainder")
)
_LENGTHS = {"length": "equal", "min_length": "greater_or_equal", "max_length": "less_or_equal"}
_CONSTRAINTS = (*_COMPARISONS.split(), *_LENGTHS, "in_range", "pattern")


def read_data(document: Document, entry: Entry) -> Any:
    if call := read_call(document, entry):
        return call
    if entry.is_mapping:
        return {key: read_data(document, value) for key, value in entry.mapping().items()}
    if entry.is_list:
        return [read_data(document, item) for item in entry.items()]
    value = literal(entry)
    return value[1:] if not document.simple and isinstance(value, str) and value[:2] == "$$" else value


def is_function(document: Document, text: str) -> bool:
    return text in _SIMPLE if document.simple else text[:1] == "$" and text[1:2] != "$"


def read_call(document: Document, entry: Entry) -> Call | None:
    if entry.is_mapping and len(entry.mapping()) == 1:
        ((name, given),) = entry.mapping().items()
    elif entry and not (document.simple or entry.is_mapping or entry.is_list):
        name, given = entry.text(), None
    else:
        return None
    if not is_function(document, name):
        return None
    arguments = [read_data(document, argument) for argument in given.one_or_more()] if given else []
    return make_call(document, name, arguments, entry)


def make_call(document: Document, name: str, arguments: list[Any], entry: Entry) -> Call:
    built_in = _SIMPLE if document.simple else _MODERN
    name = name.removeprefix("$").partition("$")[0]  # a suffix only keeps the keys of a map apart
    if name in document.functions:
        ranges = [_range_of(signature) for signature in document.functions[name]["signatures"].items()]
    elif name in built_in:
        ranges = [built_in[name]]
    else:
        unknown(entry, "function", f"${name}", [f"${known}" for known in (*built_in, *document.functions)])
        return Call("", arguments, entry)
    if ranges and not any(least <= len(arguments) <= most for least, most in ranges):
        least, most = ranges[0]
        wanted = least if least == most else f"{least} or more" if most == UNBOUNDED else f"{least} to {most}"
        entry.report(f"the number of arguments to {name} must be {wanted}, not {len(arguments)}")
        return Call("", arguments, entry)
    document.calls.append(Call(name, arguments, entry))
    return document.calls[-1]


def _range_of(signature: Entry) -> tuple[int, float]:
    least = len(signature["arguments"].items())
    if signature["variadic"].boolean():
        return least - 1, UNBOUNDED
    return least, least + len(signature["optional_arguments"].items())


def read_condition(document: Document, entry: Entry) -> Any:
    """The Simple Profile's conditions, in workflows and triggers, are kept as data."""
    condition = read_data(document, entry)
    if entry and not document.simple and not isinstance(condition, Call | bool):
        entry.report("expected a condition, such as {$greater_than: [$value, 0]}")
    return condition


def read_constraints(document: Document, clauses: list[Entry], subject: Call) -> tuple[Call, ...]:
    return tuple(
        call
        for clause in clauses
        for name, entry in (clause.mapping() if clause.is_mapping else {"equal": clause}).items()
        for call in _constraint(document, name, entry, subject)
    )


def _constraint(document: Document, name: str, entry: Entry, subject: Call) -> list[Call]:
    if name == "schema":
        entry.warn("not checked: Covey does not read external schemas")
    elif find(entry, "constraint", dict.fromkeys(_CONSTRAINTS, True), name):
        bound = read_data(document, entry)
        if name in _LENGTHS:
            return [Call(_LENGTHS[name], [Call("length", [subject], entry), entry.count()], entry)]
        if name == "pattern":
            return [Call("matches", [subject, f"^(?:{entry.text()})$"], entry)]
        if name == "in_range" and not (isinstance(bound, list) and len(bound) == 2):
            entry.report("expected a lower and an upper bound")
        elif name == "valid_values" and not isinstance(bound, list):
            entry.report("expected a list")
        else:
            return [Call(name, [subject, bound], entry)]
    return []


def read_filter(document: Document, entry: Entry) -> Any:
    if not (entry and document.simple):
        return read_condition(document, entry)
    clauses = _property_filters(document, document.check(entry, "filter"), ["SELF"])
    for name, capability in sequenced(entry["capabilities"]):
        document.check(capability, "capability filter")
        clauses += _property_filters(document, capability, ["SELF", "CAPABILITY", name])
    return Call("and", clauses, entry)


def _property_filters(document: Document, entry: Entry, path: list[str]) -> list[Call]:
    section = entry["properties"]
    return [
        call
        for item in ([section] if section.is_mapping else listed(section))
        for name, rules in item.mapping().items()
        for call in read_constraints(
            document, rules.one_or_more(), Call("get_property", [*path, name], rules)
        )
    ]
