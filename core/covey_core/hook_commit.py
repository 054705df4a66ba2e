"""What an agent asks the controller to store for a unit."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from covey_core.ports import OpenPort
from covey_core.records import Failure
from covey_core.secrets import SecretEdit, SecretNotice

Edits = dict[str, str]
"""New values by key. An empty value deletes its key."""


class Announcements(Struct, omit_defaults=True):
    """Effects that show at once, and stay if the hook fails."""

    unit_status: tuple[str, str] | None = None
    application_status: tuple[str, str] | None = None
    version: str | None = None
    leader_settings: Edits = {}


class StackEdit(Struct, omit_defaults=True):
    parameters: dict[str, str] = {}
    template: str | None = None
    destroy_storage: bool = False


class Writes(Struct, omit_defaults=True):
    """Effects that wait for the hook to succeed."""

    bags: dict[str, Edits] = {}
    state: Edits = {}
    ports: tuple[OpenPort, ...] | None = None
    secrets: dict[str, SecretEdit] = {}
    add_storage: dict[str, int] = {}
    notice: SecretNotice | None = None
    stack: StackEdit | None = None
    detach: str = ""
    enter: tuple[str, ...] = ()
    leave: tuple[str, ...] = ()
    remove_unit: bool = False


class HookCommit(Struct, frozen=True, omit_defaults=True):
    """Taken whole or rejected whole. Without an id it only announces, and gets no answer."""

    unit: str
    id: str = ""
    term: int = 0
    announcements: Announcements | None = None
    writes: Writes | None = None
    failure: Failure | None = None


def edited(values: Mapping[str, str], edits: Edits) -> dict[str, str]:
    return {key: value for key, value in {**values, **edits}.items() if value}


def status_data(state: str, message: str) -> dict[str, Any]:
    """A status as `status-get` prints it."""
    return {"status": state, "message": message, "status-data": {}}
