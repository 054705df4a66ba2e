"""The functions that need nothing but their arguments, which already have the right shape."""

import hashlib
import itertools
import json
import math
import re
from collections.abc import Hashable
from typing import Any
from urllib.parse import quote, urlencode, urlunsplit

import msgspec

from covey_core.errors import Invalid
from covey_core.limits import MIB
from covey_core.stacks.files import VALUE_BYTES
from covey_core.stacks.types import describe

REPEATS = 100_000
_SEARCHED_CHARACTERS = 256 * MIB


def size_of(value: Any) -> int:
    return len(value) if isinstance(value, str) else len(msgspec.json.encode(value, enc_hook=str))


def check_size(size: int) -> None:
    """Called before a result is made, with the size that it would have."""
    if size > VALUE_BYTES:
        raise Invalid(f"the result would be larger than {VALUE_BYTES // MIB} MiB")


def as_text(value: Any) -> str:
    if isinstance(value, dict | list):
        return json.dumps(value, sort_keys=True)
    return "" if value is None else str(value)


def join(delimiter: str, *lists: Any) -> str:
    items = [item for one in lists for item in one or ()]
    for item in items:
        if isinstance(item, int | float):
            raise Invalid(f"cannot join {describe(item)}; put it in quotes, or use str_replace")
    check_size(len(delimiter) * len(items))
    return delimiter.join(map(as_text, items))


def split(delimiter: str, text: str | None, index: int | str | None = None) -> Any:
    if text is None:
        return None
    if not delimiter:
        raise Invalid("the delimiter is empty")
    parts = text.split(delimiter)
    try:
        return parts if index is None else parts[int(index)]
    except (ValueError, IndexError):
        raise Invalid(f"the index must be a whole number from 0 to {len(parts) - 1}") from None


def replace(template: str, params: dict[str, Any], strict: bool = False, filled: bool = False) -> str:
    """The longest key goes first, and what was put in is not searched again."""
    pieces, size, searched = [template], len(template), 0  # those at odd places were put in
    for key in sorted(sorted(params), key=len, reverse=True):
        if not key:
            raise Invalid("a key of params is empty")
        if filled and params[key] in (None, "", [], {}):
            raise Invalid(f'the value for "{key}" is empty')
        if (searched := searched + len(template) + 50 * len(pieces)) > _SEARCHED_CHARACTERS:
            raise Invalid("there are too many params for so long a template")
        value, count = as_text(params[key]), sum(piece.count(key) for piece in pieces[::2])
        if strict and not count:
            raise Invalid(f'the template does not hold "{key}"')
        check_size(size := size + count * (len(value) + 1))
        if count:
            pieces = _put(pieces, key, value)
    return "".join(pieces)


def _put(pieces: list[str], key: str, value: str) -> list[str]:
    result: list[str] = []
    for index, piece in enumerate(pieces):
        if index % 2 or key not in piece:
            result.append(piece)
        else:
            result += [each for part in piece.split(key) for each in (value, part)][1:]
    return result


def repeat(template: Any, for_each: dict[str, Any], permutations: bool = True) -> list[Any]:
    lists = [list(items or ()) for items in for_each.values()]
    if not permutations and len({len(items) for items in for_each.values() if items is not None}) > 1:
        raise Invalid("without permutations, the lists must have the same length")
    count = (math.prod if permutations else min)(map(len, lists))
    if count * len(lists) > REPEATS:
        raise Invalid(f"it would put in more than {REPEATS} items")
    size = count * len(lists) * size_of(template)
    check_size(size)

    def fill(value: Any, items: tuple[Any, ...]) -> Any:
        nonlocal size
        if isinstance(value, dict):
            return {fill(key, items): fill(inner, items) for key, inner in value.items()}
        if isinstance(value, list):
            return [fill(inner, items) for inner in value]
        if isinstance(value, str):
            for key, item in zip(for_each, items, strict=True):
                if not isinstance(item, str):
                    raise Invalid(f'the items for "{key}" must be text, not {describe(item)}')
                check_size(size := size + value.count(key) * len(item))
                value = value.replace(key, item)
        return value

    rounds = itertools.product(*lists) if permutations else zip(*lists, strict=False)
    return [fill(template, items) for items in rounds]


def digest(algorithm: str, text: str) -> str:
    choices = sorted(name for name in hashlib.algorithms_guaranteed if not name.startswith("shake"))
    if algorithm.lower() not in choices:
        raise Invalid(f"the algorithm must be one of {', '.join(choices)}")
    try:
        return hashlib.new(algorithm.lower(), text.encode("latin-1")).hexdigest()
    except UnicodeError:
        raise Invalid("as in Heat, the text must be Latin-1") from None


def merge(*maps: dict[str, Any] | None) -> dict[str, Any]:
    return {key: value for one in maps for key, value in (one or {}).items()}


def replace_in_map(original: dict[str, Any] | None, changes: dict[str, Any] | None) -> dict[str, Any]:
    keys, values = ((changes or {}).get(part) or {} for part in ("keys", "values"))
    result = {}
    for old, value in (original or {}).items():
        new = old if keys.get(old) is None else keys[old]
        if isinstance(new, dict | list):
            raise Invalid(f'the new name for "{old}" is {describe(new)}')
        new = new if isinstance(new, str) else json.dumps(new)
        if new != old and (new in result or new in (original or {})):
            raise Invalid(f'the new name for "{old}" is already a key')
        result[new] = values.get(value, value) if isinstance(value, str) else value
    return result


def concat(*lists: list[Any] | None) -> list[Any]:
    return [item for one in lists for item in one or ()]


def concat_unique(*lists: list[Any] | None) -> list[Any]:
    first: dict[Hashable, Any] = {}
    for item in concat(*lists):
        first.setdefault(_hashable(item), item)
    return list(first.values())


def without(unwanted: Any, items: Any) -> Any:
    dropped = set(map(_hashable, unwanted or ()))
    return items and [item for item in items if _hashable(item) not in dropped]


def _hashable(value: Any) -> Hashable:
    if isinstance(value, dict):
        return frozenset((key, _hashable(inner)) for key, inner in value.items())
    return tuple(map(_hashable, value)) if isinstance(value, list) else value


def contains(wanted: Any, items: list[Any] | str) -> bool:
    if isinstance(items, str) and not isinstance(wanted, str):
        raise Invalid(f"cannot look for {describe(wanted)} in text")
    return wanted in items


def make_url(port: int | str = "", query: dict[str, Any] | None = None, **parts: str) -> str:
    scheme, username, password, host, path, fragment = (
        parts.get(name, "") for name in ("scheme", "username", "password", "host", "path", "fragment")
    )
    if ":" in scheme:
        raise Invalid('the scheme may not hold ":"')
    if port != "" and not (re.fullmatch("[0-9]{1,5}", str(port)) and 0 < int(port) < 65_536):
        raise Invalid("the port must be from 1 to 65535")
    login = quote(username, safe="") + (f":{quote(password, safe='')}" if password else "")
    host = quote(host[1:-1] if host.startswith("[") and host.endswith("]") else host, safe=":")
    place = (f"{login}@" if login else "") + (f"[{host}]" if ":" in host else host)
    asked = urlencode(query or {}).replace("%2F", "/")
    return urlunsplit((scheme, f"{place}:{port}" if port else place, quote(path), asked, quote(fragment)))


def select(index: Any, items: Any) -> Any:
    """Empty text for a miss. The items may be JSON."""
    try:
        if items and isinstance(items, str):
            items = msgspec.json.decode(items)
        if isinstance(items, dict) and isinstance(index, str):
            return items.get(index, "")
        if items is None or items == "":
            return ""
        if isinstance(items, list):
            return items[int(index)] if -len(items) <= int(index) < len(items) else ""
    except ValueError:
        pass
    raise Invalid("it takes an index and a list, or a key and a map; either may be written as JSON")


def members_to_map(key_name: str, value_name: str, lines: list[str]) -> dict[str, str]:
    members: dict[str, dict[str, str]] = {}
    for line in lines:
        if match := re.fullmatch(r"\.member\.([0-9]+)\.([^=]*)=(.*)", line, re.DOTALL):
            members.setdefault(match[1], {})[match[2]] = match[3]
    return {one[key_name]: one[value_name] for one in members.values() if {key_name, value_name} <= set(one)}
