"""What users and charms ask of a stack."""

from typing import Any

from msgspec import Struct

from covey_core.charm import CharmMeta
from covey_core.records import InventoryNode
from covey_core.specs import Fate, Spec, StoredCharm
from covey_core.stacks.files import StackFiles


class StackDeployment(Spec, frozen=True):
    path: str
    """NAME, or NAME/CHILD to update a nested stack."""
    files: StackFiles
    charms: dict[str, StoredCharm] = {}
    """Those that its templates name by a path."""
    fate: Fate = ""
    seconds: float = 3600
    force: bool = False
    """Whether what it drops goes with no scripts or hooks."""


class Goal(Struct, frozen=True, omit_defaults=True):
    """All that a stack is to be. With no files, that is nothing."""

    files: StackFiles | None = None
    overrides: dict[str, StackFiles] = {}
    """For nested stacks that were updated by their paths."""
    sizes: dict[str, tuple[int | None, int]] = {}
    """For each group that was scaled: what its template then desired, and its size."""
    charms: dict[str, tuple[StoredCharm, CharmMeta]] = {}
    may_trust: bool = False
    """Whether whoever deployed it may lend an application the cloud's credential."""
    templates: dict[str, StackFiles] = {}
    """Those of the catalog that may stand in for a service's nodes."""
    resizes: bool = False
    """Whether the cloud can grow a machine that is running."""


class Level(Struct, frozen=True):
    """What one template of a stack came to."""

    description: str
    parameters: dict[str, Any]
    hidden: tuple[str, ...]
    outputs: dict[str, Any]
    template: str


class Results(Struct, frozen=True):
    levels: dict[str, Level]
    """By path."""
    has_secrets: bool


class Script(Struct, frozen=True, omit_defaults=True):
    """What an agent runs for a resource. It finds each output in the file $COVEY_OUTPUT.NAME."""

    text: str
    env: dict[str, str] = {}
    outputs: tuple[str, ...] = ()
    """Their names, or `ANY_OUTPUT`."""
    files: dict[str, str] = {}
    """The SHA-256 of each file to lay out beneath `FILES`."""
    uploads: dict[str, str] = {}
    """The same for large ones, which the agent fetches."""
    contents: dict[str, bytes] = {}
    """By SHA-256. They are stored apart, and added when the agent asks."""


ANY_OUTPUT = "*"
FILES = "@covey-files-7f3a9c@"
"""In a script's environment, the folder of its files, which only the agent knows."""


class Order(Spec, frozen=True):
    """An operation, a notification or a workflow, for a service that is deployed."""

    path: str
    """STACK/NODE, or for a workflow just the stack, or a substituted node."""
    name: str
    values: dict[str, Any] = {}
    is_workflow: bool = False


class Scaling(Spec, frozen=True):
    path: str
    count: int
    fate: Fate = ""


class Stocking(Spec, frozen=True):
    nodes: list[InventoryNode]


class TemplatePublication(Spec, frozen=True):
    name: str
    files: StackFiles
