"""The files of a stack, and the limits on templates."""

from typing import Any

from msgspec import Struct

from covey_core.errors import Invalid
from covey_core.limits import MIB

FILES = 500
FILES_BYTES = 3 * MIB
"""In all, so that they fit in one record."""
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

    def check_size(self) -> None:
        check_totals(len(self.files), sum(len(text.encode()) for text in self.files.values()))


def check_totals(count: int, size: int) -> None:
    if count > FILES or size > FILES_BYTES:
        raise Invalid(f"a stack may have at most {FILES} files, of {FILES_BYTES // MIB} MiB in all")
