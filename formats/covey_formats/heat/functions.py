"""The intrinsic functions: which versions have each, what it takes, and what it does."""

from collections.abc import Callable
from typing import Any, NamedTuple

from covey_core.stacks.schema import COVEY_VERSION
from covey_core.stacks.types import Unknown
from covey_formats.heat import operations as do
from covey_formats.heat.versions import AWS, CFN, HOT, since

Shape = Callable[[Any], bool]


class Function(NamedTuple):
    usage: str
    shape: Shape
    versions: tuple[str, ...]
    apply: Callable[[Any], Any] | None = None
    """None if it needs the stack, and so is the evaluator's to do."""
    in_conditions: tuple[str, ...] = ()


def _is(*sorts: type | None) -> Shape:
    accepted = (Unknown, *(sort or type(None) for sort in sorts))
    return lambda value: isinstance(value, accepted)


def _either(*shapes: Shape) -> Shape:
    return lambda value: any(shape(value) for shape in shapes)


def _row(*shapes: Shape, least: int | None = None, rest: Shape | None = None) -> Shape:
    def fits(value: Any) -> bool:
        if not isinstance(value, list):
            return isinstance(value, Unknown)
        return len(value) >= (len(shapes) if least is None else least) and all(
            shapes[index](item) if index < len(shapes) else rest and rest(item)
            for index, item in enumerate(value)
        )

    return fits


def _keyed(*required: str, **shapes: Shape) -> Shape:
    def fits(value: Any) -> bool:
        if not isinstance(value, dict):
            return isinstance(value, Unknown)
        return value.keys() >= set(required) and all(
            key in shapes and shapes[key](item) for key, item in value.items()
        )

    return fits


def _lists_by_name(value: Any) -> bool:
    if not isinstance(value, dict):
        return isinstance(value, Unknown)
    return bool(value) and all(map(_is(list, dict, None), value.values()))


def _nothing(value: Any) -> bool:
    """An unset parameter or attribute, where a list would do."""
    return value in (None, "", {})


def _spread(function: Callable[..., Any]) -> Callable[[Any], Any]:
    return lambda given: function(**given) if isinstance(given, dict) else function(*given)


def _str_replace(first: str, **options: bool) -> Function:
    shape = _keyed("template", "params", template=_TEXT, params=_is(dict))
    usage = "{template: TEXT, params: {KEY: VALUE, ...}}"
    return Function(
        usage, shape, since(first), lambda given: do.replace(given["template"], given["params"], **options)
    )


_ANY, _TEXT, _KEY, _TEST = _is(object), _is(str), _is(str, int), _is(str, bool)
_LIST = _either(_is(list), _nothing)
_OLD = (*CFN, HOT[0])
_NEWTON, _PIKE = since("2016-10-14"), since("2017-09-01")
_JOIN = Function("[DELIMITER, LIST, ...]", _row(_TEXT, _LIST, rest=_LIST), HOT, _spread(do.join))
_CONCAT = Function("[LIST, ...]", _row(rest=_is(list, None)), _PIKE, _spread(do.concat))
_EQUALS = Function("[VALUE, VALUE]", _row(_ANY, _ANY), (), lambda pair: pair[0] == pair[1], _NEWTON)
_SEVERAL = Function("[CONDITION, CONDITION, ...]", _row(_TEST, _TEST, rest=_TEST), (), None, _NEWTON)
_URL_PARTS = dict.fromkeys(("scheme", "username", "password", "host", "path", "fragment"), _TEXT)
FACADE = {"metadata": "Metadata", "deletion_policy": "DeletionPolicy", "update_policy": "UpdatePolicy"}

FUNCTIONS = {
    "get_param": Function(
        "NAME or [NAME, KEY, ...]", _either(_TEXT, _row(_TEXT, rest=_ANY)), HOT, None, _NEWTON
    ),
    "get_resource": Function("the name of a resource", _TEXT, HOT),
    "get_attr": Function("[RESOURCE, ATTRIBUTE, KEY, ...]", _row(_TEXT, _TEXT, least=1, rest=_ANY), HOT),
    "get_file": Function("a path, written out", lambda path: isinstance(path, str), HOT),
    "resource_facade": Function(" or ".join(FACADE), lambda field: field in tuple(FACADE), HOT),
    "list_join": _JOIN,
    "str_join": _JOIN._replace(versions=(COVEY_VERSION,)),
    "str_replace": _str_replace(HOT[0]),
    "str_replace_strict": _str_replace("2017-02-24", strict=True),
    "str_replace_vstrict": _str_replace("2017-09-01", strict=True, filled=True),
    "str_split": Function(
        "[DELIMITER, TEXT] or [DELIMITER, TEXT, INDEX]",
        _row(_TEXT, _is(str, None), _KEY, least=2),
        since("2015-10-15"),
        _spread(do.split),
    ),
    "repeat": Function(
        "{for_each: {KEY: LIST, ...}, template: VALUE}, and perhaps permutations: false",
        _keyed("for_each", "template", for_each=_lists_by_name, template=_ANY, permutations=_is(bool)),
        since("2015-04-30"),
        _spread(do.repeat),
    ),
    "map": Function('[EXPRESSION, LIST], where "$1" is each item', _row(_ANY, _LIST), (COVEY_VERSION,)),
    "digest": Function("[ALGORITHM, TEXT]", _row(_TEXT, _TEXT), since("2015-04-30"), _spread(do.digest)),
    "map_merge": Function("[MAP, ...]", _row(rest=_is(dict, None)), since("2016-04-08"), _spread(do.merge)),
    "map_replace": Function(
        "[MAP, {keys: {OLD: NEW}, values: {OLD: NEW}}]",
        _row(_is(dict, None), _either(_is(None), _keyed(keys=_is(dict, None), values=_is(dict, None)))),
        _NEWTON,
        _spread(do.replace_in_map),
    ),
    "yaql": Function(
        "{expression: TEXT, data: VALUE}",
        _keyed("expression", expression=_TEXT, data=_ANY),
        _NEWTON,
        None,
        _PIKE,
    ),
    "if": Function("[CONDITION, VALUE, VALUE]", _row(_TEST, _ANY, _ANY, least=2), _NEWTON),
    "filter": Function("[UNWANTED LIST, LIST]", _row(_LIST, _LIST), since("2017-02-24"), _spread(do.without)),
    "make_url": Function(
        f"a map of any of {', '.join(_URL_PARTS)}, port and query",
        _keyed(**_URL_PARTS, port=_KEY, query=_is(dict)),
        _PIKE,
        _spread(do.make_url),
    ),
    "list_concat": _CONCAT,
    "list_concat_unique": _CONCAT._replace(apply=_spread(do.concat_unique)),
    "contains": Function("[VALUE, LIST]", _row(_ANY, _is(list, str)), _PIKE, _spread(do.contains), _PIKE),
    "equals": _EQUALS,
    "not": Function("a condition", _TEST, (), None, _NEWTON),
    "and": _SEVERAL,
    "or": _SEVERAL,
    "Ref": Function("the name of a parameter or resource", _TEXT, _OLD, None, (AWS,)),
    "Fn::GetAtt": Function("[RESOURCE, ATTRIBUTE]", _row(_TEXT, _TEXT), CFN),
    "Fn::FindInMap": Function("[MAPPING, KEY, KEY]", _row(_TEXT, _KEY, _KEY), CFN, None, (AWS,)),
    "Fn::GetAZs": Function("a region, or empty text", _is(str, None), _OLD),
    "Fn::Select": Function(
        "[INDEX, LIST] or [KEY, MAP]",
        _row(_KEY, _ANY),
        (*CFN, *since(HOT[0], "2015-04-30")),
        _spread(do.select),
    ),
    "Fn::Join": Function("[DELIMITER, LIST]", _row(_TEXT, _is(list, None)), _OLD, _spread(do.join)),
    "Fn::Split": Function("[DELIMITER, TEXT]", _row(_TEXT, _TEXT), _OLD, _spread(do.split)),
    "Fn::Replace": Function(
        "[{KEY: VALUE, ...}, TEXT]", _row(_is(dict), _TEXT), _OLD, lambda pair: do.replace(pair[1], pair[0])
    ),
    "Fn::Base64": Function("text", _TEXT, _OLD, lambda text: text),  # Heat does not encode it either
    "Fn::MemberListToMap": Function(
        "[KEY NAME, VALUE NAME, LIST]", _row(_TEXT, _TEXT, _row(rest=_TEXT)), _OLD, _spread(do.members_to_map)
    ),
    "Fn::ResourceFacade": Function(
        " or ".join(FACADE.values()), lambda field: field in tuple(FACADE.values()), _OLD
    ),
    "Fn::If": Function("[CONDITION, VALUE, VALUE]", _row(_TEST, _ANY, _ANY), (AWS,)),
    "Fn::Equals": _EQUALS._replace(in_conditions=(AWS,)),
    "Fn::Not": Function("[CONDITION]", _row(_TEST), (), None, (AWS,)),
    "Fn::And": _SEVERAL._replace(in_conditions=(AWS,)),
    "Fn::Or": _SEVERAL._replace(in_conditions=(AWS,)),
}
IFS = "if", "Fn::If"
LOGIC = "not", "and", "or", "Fn::Not", "Fn::And", "Fn::Or"


def later_form(name: str, arguments: Any) -> tuple[str, tuple[str, ...]] | None:
    """A way of calling a function that came after the function did, and the versions that have it."""
    match name, arguments:
        case "get_attr", [_]:
            return "with no attribute", since("2015-10-15")
        case "list_join", [_, _, _, *_]:
            return "of several lists", since("2015-10-15")
        case "list_join" | "Fn::Join", [_, [*items]] if any(isinstance(item, dict | list) for item in items):
            return "of maps or lists", since("2015-10-15")
        case ("str_replace", {"params": {**params}}) | ("Fn::Replace", [{**params}, _]) if any(
            isinstance(value, dict | list) for value in params.values()
        ):
            return "with a map or list as a value", since("2015-10-15")
        case "repeat", {"permutations": _}:
            return "with permutations", _PIKE
        case "repeat", {"for_each": {**lists}} if any(isinstance(items, dict) for items in lists.values()):
            return "over a map", _NEWTON
        case "if", [_, _]:
            return "with two arguments", since("2021-04-16")
    return None
