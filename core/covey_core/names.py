"""What names look like, and how a name or UUID prefix picks one thing."""

import re
from collections.abc import Mapping

from covey_core import limits
from covey_core.errors import Invalid, NotFound, suggest

ADMIN_MODEL = "admin"
DEFAULT_MODEL = "default"
ADMIN_USER = "admin"

SHORTEST_PREFIX = 4  # a shorter one could be a mistyped name, such as "db"

_RULES = {
    "application": (
        r"[a-z][a-z0-9]*(-[0-9]*[a-z][a-z0-9]*)*",
        "lower-case letters, digits and single hyphens, starting with a letter, "
        "with a letter in every part between hyphens",
    ),
    "model": (r"[a-z0-9][a-z0-9-]*", "lower-case letters, digits and hyphens, not starting with a hyphen"),
    "controller": (
        r"[A-Za-z0-9][A-Za-z0-9._-]*",
        "letters, digits, dots, hyphens and underscores, starting with a letter or digit",
    ),
    "stack": (
        r"[A-Za-z][A-Za-z0-9._-]*",
        "letters, digits, dots, hyphens and underscores, starting with a letter",
    ),
    "inventory node": (r"\w[\w.-]*", "letters, digits, dots, hyphens and underscores"),
    "user": (r"[A-Za-z0-9][A-Za-z0-9._+-]*", "letters, digits and any of . _ + -"),
    "cloud": (r"[A-Za-z0-9][A-Za-z0-9._-]*", "letters, digits, dots, hyphens and underscores"),
    "credential": (r"[A-Za-z0-9][A-Za-z0-9._@+-]*", "letters, digits and any of . _ @ + -"),
    "charm": (r"[a-z0-9][a-z0-9-]*", "lower-case letters, digits and hyphens; start a path with ./"),
    "secret": (r"[A-Za-z0-9][\w.-]*", "letters, digits, dots, hyphens and underscores"),
    "endpoint": (
        r"[a-z][a-z0-9]*([_-][a-z0-9]+)*",
        "lower-case letters, digits, hyphens and underscores, starting with a letter",
    ),
}


def check_name(what: str, name: str) -> str:
    pattern, rule = _RULES[what]
    if len(name) > limits.NAME_LENGTH:
        raise Invalid(f'{what} name "{name[:20]}..." is longer than {limits.NAME_LENGTH} characters')
    if not re.fullmatch(pattern, name):
        raise Invalid(f'"{name}" is not a valid {what} name: use {rule}')
    if is_uuid(name):
        raise Invalid(f'"{name}" is not a valid {what} name: it would be taken for a UUID')
    return name


def is_uuid(text: str) -> bool:
    return re.fullmatch(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", text) is not None


def is_uuid_prefix(text: str) -> bool:
    return len(text) >= SHORTEST_PREFIX and is_uuid(
        text.lower() + "00000000-0000-0000-0000-000000000000"[len(text) :]
    )


def matching(reference: str, names: Mapping[str, str]) -> list[str]:
    """The UUIDs that a reference could mean, given each UUID's name. A name beats a prefix."""
    named = [uuid for uuid, name in names.items() if name == reference]
    return named or [uuid for uuid in names if reference and uuid.startswith(reference.lower())]


def pick(what: str, reference: str, names: Mapping[str, str]) -> str:
    found = matching(reference, names)
    if not found:
        raise NotFound(f'{what} "{reference}" not found{suggest(reference, names.values())}')
    if len(found) > 1:
        raise ambiguous(reference, [f"{what} {names[uuid]} ({uuid})" for uuid in found])
    if names[found[0]] != reference and len(reference) < SHORTEST_PREFIX:
        raise NotFound(
            f'{what} "{reference}" not found; if you mean {names[found[0]]} ({found[0]}), '
            f"give at least {SHORTEST_PREFIX} characters of its UUID"
        )
    return found[0]


def ambiguous(reference: str, candidates: list[str]) -> Invalid:
    return Invalid(f'"{reference}" is ambiguous; it could be:\n  ' + "\n  ".join(sorted(candidates)))


def application_of(unit: str) -> str:
    return unit.partition("/")[0]


def is_number(text: str) -> bool:
    """A count or a revision, small enough for any message to carry."""
    return text.isascii() and text.isdecimal() and len(text) < 10


def is_machine(name: str) -> bool:
    return name[:1].isdecimal()


def natural(name: str) -> list[str]:
    """Sort key that puts web/2 before web/10, and machine 2 before 2/lxd/0 before 10."""
    return [part.zfill(12) if part.isdecimal() else part for part in name.split("/")]
