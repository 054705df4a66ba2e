"""What a command would do."""

from typing import Literal

from covey_core.documents.base import Document


class PlannedChange(Document, frozen=True):
    action: Literal["add", "change", "replace", "destroy"]
    kind: str
    name: str
    details: list[str] = []


class Plan(Document, frozen=True):
    changes: list[PlannedChange]
