"""What users see of a move."""

from typing import Literal

from covey_core.documents.base import Document


class Prospects(Document, frozen=True):
    """What a dry run finds."""

    blockers: list[str]
    notes: list[str]
    name_is_taken: bool = False


class MoveInfo(Document, frozen=True):
    id: str
    model: str
    model_uuid: str
    source: str
    target: str
    started: str
    status: Literal["moving", "handing over", "re-tagging", "moved", "aborted"]
    message: str = ""
    """The step, the problem that holds it up, or why it was aborted."""
    pause_seconds: float = 0
    awaited_machines: tuple[str, ...] = ()
