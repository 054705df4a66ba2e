"""Paths into values, and the spellings of an attribute's name."""

import re
from collections.abc import Sequence
from typing import Any

_INDEX = re.compile(r"-?[0-9]{1,9}")
_INSIDE = re.compile(r"(resource\.[^.]+\.?)*[^.]*")


def select_path(value: Any, path: Sequence[Any]) -> Any:
    """None where the path leads nowhere, as in Heat's `get_attr`."""
    try:
        for key in path:
            # Keys are text, as in JSON, even where a template wrote a number.
            value = value[str(key) if isinstance(value, dict) and isinstance(key, int) else key]
    except (LookupError, TypeError):
        return None
    return value


def select_in_parameter(value: Any, path: Sequence[Any]) -> Any:
    """Heat's `get_param` differs: it takes an index as text, and gives empty text for a miss."""
    try:
        for key in path:
            value = value[str(key) if isinstance(value, dict) else int(key)]
    except (LookupError, TypeError, ValueError):
        return ""
    return value


def without_members(attribute: str) -> str:
    """`Members.NAME` is NAME, and `Members.1.NAME` is Heat's `resource.1.NAME`."""
    if not attribute.startswith("Members."):
        return attribute
    rest = attribute.removeprefix("Members.")
    return f"resource.{rest}" if _INDEX.fullmatch(rest.partition(".")[0]) else rest


def split_dotted(attribute: str) -> tuple[str, list[str | int]]:
    """Heat's own `resource.NAME.ATTRIBUTE` stays whole."""
    head = match[0] if (match := _INSIDE.match(attribute)) else attribute
    return head, [int(key) if _INDEX.fullmatch(key) else key for key in attribute[len(head) :].split(".")[1:]]
