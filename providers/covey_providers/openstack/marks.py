"""How tags are written on OpenStack's resources, and read back."""

from collections.abc import Mapping
from typing import Any

_PREFIX = "covey-"


def words(tags: Mapping[str, str]) -> list[str]:
    """Nova's tags, by which it can filter. Each may have 60 characters."""
    return [f"{key}={value}" for key, value in sorted(tags.items())]


def description(tags: Mapping[str, str]) -> str:
    """Neutron takes no tags in the creating call, but it takes this."""
    return " ".join(words(tags))


def in_metadata(found: Any) -> dict[str, str]:
    return {key: value for key, value in (found.get("metadata") or {}).items() if is_ours(key)}


def metadata_with(found: Any, tags: Mapping[str, str]) -> dict[str, str]:
    """Its metadata, with these in place of Covey's."""
    return {key: value for key, value in found["metadata"].items() if not is_ours(key)} | dict(tags)


def is_ours(word: str) -> bool:
    return word.startswith(_PREFIX)


def in_description(found: Any) -> dict[str, str]:
    """A description that merely mentions a tag among other words is somebody else's."""
    pairs = [word.partition("=") for word in (found.get("description") or "").split()]
    ours = all(is_ours(key) and value for key, _, value in pairs)
    return {key: value for key, _, value in pairs} if ours else {}
