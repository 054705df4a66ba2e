"""The files of a stack, and the limits on templates."""

from typing import Any, Literal

from msgspec import Struct

from covey_core.errors import Invalid
from covey_core.limits import MIB

FILES = 500
FILES_BYTES = 3 * MIB
"""In all, so that they fit in one record."""
INLINE_BYTES = MIB // 4
"""A larger artifact is uploaded."""
NESTING = 10
RESOURCES = 20_000
"""In one template."""
VALUE_BYTES = 4 * MIB


class StackFiles(Struct, frozen=True):
    """All that crosses to the controller, which never opens a path or URL that a template names."""

    main: str
    files: dict[str, str]
    """Templates, environments and what `get_file` reads, by their paths from the main template's folder."""
    environments: tuple[str, ...] = ()
    parameters: dict[str, Any] = {}
    language: Literal["heat", "tosca"] = "heat"
    artifacts: dict[str, bytes] = {}
    """What a TOSCA service's operations run and use, byte for byte."""
    uploads: dict[str, str] = {}
    """The SHA-256 of those that are too large for that, and are among the model's files."""
    others: tuple[str, ...] = ()
    """A CSAR's other templates, which may stand in for nodes."""

    def check_size(self) -> None:
        size = sum(len(text.encode()) for text in self.files.values()) + sum(
            map(len, self.artifacts.values())
        )
        check_totals(len(self.files) + len(self.artifacts) + len(self.uploads), size)


def check_totals(count: int, size: int) -> None:
    if count > FILES or size > FILES_BYTES:
        raise Invalid(f"a stack may have at most {FILES} files, of {FILES_BYTES // MIB} MiB in all")
