"""Actions and commands that users run."""

from typing import Any, ClassVar

from covey_core.documents.tasks import TaskState
from covey_core.state import Record


class Task(Record, frozen=True, kw_only=True):
    """An action or a shell command, for one unit or machine. Its output is stored apart."""

    kind: ClassVar = "task"
    indexes: ClassVar = ("open_on", "operation")
    operation: str
    """Shared by the tasks that one request made."""
    machine: str
    unit: str = ""
    command: str = ""
    step: str = ""
    """The stack resource whose script it runs. That is fetched on use, since it may hold secrets."""
    action: str = ""
    parameters: dict[str, Any] = {}
    parallel: bool = False
    """Whether it runs without the machine's lock."""
    enqueued: float
    deadline: float | None = None
    started: float | None = None
    ended: float | None = None
    state: TaskState = "pending"
    message: str = ""

    @property
    def open_on(self) -> str:
        return self.machine if self.state in ("pending", "running") else ""
