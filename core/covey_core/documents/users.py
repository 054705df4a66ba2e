"""Users, and the record of what they did."""

from collections.abc import Iterable

from covey_core import limits
from covey_core.documents.base import Document
from covey_core.state import Change

_BOOKKEEPING = (
    "receipt",
    "counter",
    "model-entry",
    "unit-status",
    "secret-content",
    "leadership",
    "stack-data",
    "stack-history",
)


class UserInfo(Document, frozen=True):
    user_name: str
    access: str
    date_created: str
    last_connection: str
    registered: bool
    display_name: str = ""
    disabled: bool = False


class AuditEntry(Document, frozen=True):
    """It names what changed, and never a value, since that may be a password."""

    time: float
    user: str
    action: str
    model_uuid: str = ""
    model: str = ""
    changes: tuple[str, ...] = ()


def spell_changes(changes: Iterable[Change]) -> tuple[str, ...]:
    shown = [change for change in changes if change.key[0].kind not in _BOOKKEEPING]
    more = len(shown) - limits.AUDIT_CHANGES
    return (*map(_spell, shown[: limits.AUDIT_CHANGES]), *([f"and {more} more"] if more > 0 else []))


def _spell(change: Change) -> str:
    (kind, id), old, new = change
    level = f" {getattr(new, 'level', '')}".rstrip()
    if not old or not new:
        return f"{'add' if new else 'remove'} {kind.kind} {id}{level}"
    fields = []
    for name in kind.__struct_fields__:
        before, after = getattr(old, name), getattr(new, name)
        if isinstance(before, dict):
            fields += [f"{name}.{key}" for key in sorted(before | after) if before.get(key) != after.get(key)]
        elif before != after:
            fields.append(name + (level if name == "level" else ""))
    return f"change {kind.kind} {id} ({', '.join(fields):.200})"
