"""The types that functions take and give."""

from collections.abc import Sequence
from typing import Any

from covey_core.errors import Invalid
from covey_formats.tosca.evaluation import evaluate, spell
from covey_formats.tosca.model import COMMON, Call, Schema, Signature, Type
from covey_formats.tosca.scalars import parser_of

_LITERALS = {bool: "boolean", int: "integer", float: "float", str: "string", list: "list", dict: "map"}
_NUMBER, _SEQUENCE = "integer float", "string list"
_AMOUNT = f"{_NUMBER} scalar"
_ORDERED = f"{_AMOUNT} string timestamp version"
_PRINTABLE = f"{_ORDERED} boolean bytes list"
# Names: the built-in types that each argument may have, the last for all the rest; and that of the result.
_TABLE = {
    "and or not xor": (["boolean"], "boolean"),
    "equal": ([""], "boolean"),
    "greater_than greater_or_equal less_than less_or_equal": ([_ORDERED], "boolean"),
    "in_range": ([f"{_ORDERED} range", "list"], "boolean"),
    "valid_values": (["", "list"], "boolean"),
    "matches": (["string"], "boolean"),
    "has_prefix has_suffix contains": ([_SEQUENCE], "boolean"),
    "has_entry": (["list map", ""], "boolean"),
    "has_key": (["map", ""], "boolean"),
    "has_all_entries has_any_entry": (["list map", "list"], "boolean"),
    "has_all_keys has_any_key": (["map", "list"], "boolean"),
    "length": ([f"{_SEQUENCE} map bytes"], "integer"),
    "concat": ([_PRINTABLE], ""),
    "join": (["list", "string"], "string"),
    "token": (["string", "string", "integer"], "string"),
    "union intersection": (["list"], "list"),
    "sum difference": ([_AMOUNT], ""),
    "product quotient": ([_AMOUNT, _NUMBER], ""),
    "remainder": (["integer scalar", "integer"], ""),
    "round floor ceil": ([_NUMBER], "integer"),
    "node_index relationship_index": ([""], "integer"),
    "get_nodes_of_type": (["string"], "list"),
}
_SIGNATURES = {name: signature for names, signature in _TABLE.items() for name in names.split()}
_ALIKE = "equal greater_than greater_or_equal less_than less_or_equal sum difference".split()  # noqa: SIM905
Typed = tuple[Any, Type | None]
"""An argument, with its type if that is known."""


def type_of_literal(value: Any) -> Type | None:
    return next((COMMON[name] for python, name in _LITERALS.items() if isinstance(value, python)), None)


def fits(found: Type, expected: Type) -> bool:
    """Whether a value of the one type can be one of the other."""
    if found.partial or expected.partial:
        return True
    if found.primitive == expected.primitive == "scalar":
        return not found.units.keys().isdisjoint(expected.units)
    if not expected.primitive:
        return found.primitive in ("", "map")
    pair = found.primitive, expected.primitive
    return pair[0] == pair[1] or pair in (("integer", "float"), ("", "map"), ("list", "range"))


def check_result(call: Call, found: Type) -> None:
    expected = call.expected
    # Text that is put together may spell a scalar, a version or a timestamp.
    spells = expected and call.name in ("concat", "join", "token") and parser_of(expected, call.simple)
    if expected and not (spells or fits(found, expected)):
        raise Invalid(f"expected a value of type {expected.name}, and {call.name} gives {found.name}")


def result_of(call: Call, arguments: list[Typed]) -> Type | None:
    """Raises `Invalid` for an argument of the wrong type."""
    if call.function:
        return _custom(call, call.function.signatures, arguments) if call.function.signatures else None
    takes, gives = _SIGNATURES.get(call.name, ([""], ""))
    if call.name in _ALIKE:
        arguments = _alike(call, arguments)
    elif call.name in ("valid_values", "in_range") and isinstance(choices := arguments[1][0], list):
        if (kind := arguments[0][1]) and kind.primitive != "range":
            _alike(
                call,
                [arguments[0], *((each, type_of_literal(each)) for each in choices if each != "UNBOUNDED")],
            )
    elif call.name == "matches" and isinstance(pattern := arguments[1][0], str):
        evaluate(Call("matches", ["", pattern], call.entry), None)
    for number, (value, kind) in enumerate(arguments):
        allowed = takes[min(number, len(takes) - 1)].split()
        is_scalar = "scalar" in allowed and isinstance(value, str)
        if kind and allowed and not (kind.primitive in allowed or kind.partial or is_scalar):
            raise Invalid(f"{call.name} takes {' or '.join(allowed)}, and {spell(value)} is {kind.name}")
    return COMMON[gives] if gives else _like_arguments(call.name, [kind for _, kind in arguments])


def _like_arguments(name: str, kinds: list[Type | None]) -> Type | None:
    primitives = {kind.primitive if kind else None for kind in kinds}
    if name == "concat":
        return COMMON["list" if "list" in primitives else "string"] if primitives != {None} else None
    if name not in _SIGNATURES or not primitives <= {"integer", "float", "scalar"}:
        return None
    if "scalar" in primitives:
        return kinds[0]
    return COMMON["float" if "float" in primitives or name == "quotient" else "integer"]


def _alike(call: Call, arguments: list[Typed]) -> list[Typed]:
    """Each as the type of the first function among them, by which literals are read."""
    model = next((kind for value, kind in arguments if kind and isinstance(value, Call)), None)
    if not model:
        return arguments
    for value, kind in arguments:
        if not (_can_be(call, value, kind, model) or (kind and fits(model, kind))):
            raise Invalid(f"{call.name} needs values of one type, and {spell(value)} is not {model.name}")
    return [(value, kind and (kind if kind.primitive == "float" else model)) for value, kind in arguments]


def _can_be(call: Call, value: Any, kind: Type | None, expected: Type) -> bool:
    parse = None if isinstance(value, Call | list | dict) else parser_of(expected, call.simple)
    if parse and not expected.partial:
        parse(value if isinstance(value, str) else spell(value))
        return True
    return not kind or fits(kind, expected)


def _custom(call: Call, signatures: Sequence[Signature], arguments: list[Typed]) -> Type | None:
    def takes(schemas: list[Schema], number: int, argument: Typed) -> bool:
        expected = schemas[min(number, len(schemas) - 1)].type if schemas else None
        try:
            return not expected or _can_be(call, *argument, expected)
        except Invalid:
            return False

    for each in signatures:
        if each.least <= len(arguments) <= each.most and all(
            takes(each.arguments, *numbered) for numbered in enumerate(arguments)
        ):
            return each.result.type if each.result else None
    given = ", ".join(kind.name if kind else "any" for _, kind in arguments)
    raise Invalid(f"no signature of {call.name} takes ({given})")
