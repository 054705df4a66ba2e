"""What users and charms ask of a stack."""

from typing import Any

from msgspec import Struct

from covey_core.charm import CharmMeta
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
    """What an agent runs for a resource. It finds each output in the file $heat_outputs_path.NAME."""

    text: str
    env: dict[str, str] = {}
    outputs: tuple[str, ...] = ()
