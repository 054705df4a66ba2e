"""Untyped data, with its functions."""

import re
from typing import Any

from covey_core.errors import nearest
from covey_formats.tosca.documents import Document
from covey_formats.tosca.grammar import literal
from covey_formats.tosca.model import UNBOUNDED, Call, Function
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
_NAME = re.compile(r"[\w.:-]+")
LENGTHS = {"length": "equal", "min_length": "greater_or_equal", "max_length": "less_or_equal"}
CONSTRAINTS = (*_COMPARISONS.split(), *LENGTHS, "in_range", "pattern")
_VALUE = 4
"""What reading a value costs, in definitions. A copy or a default may be read many times."""


def read_data(document: Document, entry: Entry) -> Any:
    if call := read_call(document, entry):
        return call
    if entry.is_mapping:
        return {
            read_key(document, key, each): read_data(document, each) for key, each in entry.mapping().items()
        }
    if entry.is_list:
        return [read_data(document, item) for item in entry.items()]
    value = literal(entry)
    return value[1:] if not document.simple and isinstance(value, str) and value[:2] == "$$" else value


def read_key(document: Document, key: str, value: Entry) -> str:
    if document.simple or key[:1] != "$":
        return key
    if key[:2] != "$$":
        value.report(f'a function must be the only key of its map; for text, write "${key}"')
    return key[1:]


def read_call(document: Document, entry: Entry) -> Call | None:
    document.library.spend(_VALUE)
    if entry.is_mapping:
        plain, computed = entry.split_keys()
        if computed:
            return _computed_map(document, plain, computed)
        if len(entry.mapping()) != 1:
            return None
        ((name, given),) = entry.mapping().items()
    elif entry and not (document.simple or entry.is_list):
        name, given = entry.text(), None
    else:
        return None
    if not (name in _SIMPLE if document.simple else name[:1] == "$" and name[1:2] != "$"):
        return None
    arguments = [read_data(document, argument) for argument in given.one_or_more()] if given else []
    name = name.removeprefix("$").partition("$")[0]  # a suffix only keeps the keys of a map apart
    call = Call(name, arguments, entry, simple=document.simple, function=document.functions.get(name))
    if not call.function and (problem := _resolve(document, call)):
        entry.report(problem)
        call.name = ""
    return call


def _resolve(document: Document, call: Call) -> str:
    """What is wrong with a call to a function that no file defines."""
    built_in, name, given = _SIMPLE if document.simple else _MODERN, call.name, len(call.arguments)
    if name in built_in:
        least, most = built_in[name]
        wanted = least if least == most else f"{least} or more" if most == UNBOUNDED else f"{least} to {most}"
        return (
            ""
            if least <= given <= most
            else f"the number of arguments to {name} must be {wanted}, not {given}"
        )
    if name in CONSTRAINTS or name in _SIMPLE:
        return f'"{name}" belongs to the Simple Profile, and the file is {document.version}'
    document.library.spend(100 + 10 * len(document.functions))
    if meant := nearest(name, [*built_in, *document.functions], cutoff=0.8):
        return f'there is no function "${name}"; did you mean "${meant}"?'
    if not call.entry.is_mapping and not _NAME.fullmatch(name):
        return f'there is no function "${name}"; for text, start it with "$$"'
    call.function = Function(f"the function ${name}")  # another orchestrator may have it built in
    return ""


def _computed_map(document: Document, plain: Entry, computed: list[tuple[Entry, Entry]]) -> Call:
    arguments = [read_data(document, each) for each in plain.mapping().values()]
    for key, value in computed:
        if not (call := read_call(document, key)):
            key.report("a key must be text or a function")
        arguments += [call, read_data(document, value)]
    return Call("", arguments, computed[0][0], function=Function("a function as the key of a map"))
