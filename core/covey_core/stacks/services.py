"""The words that a TOSCA service's resources are stored under."""

import re
from collections.abc import Iterator
from typing import Any

from covey_core.stacks.parts import LATER

NODE, RELATIONSHIP = "node", "relationship"
IDENTITY = "(host)", "(inventory)", "(source)", "(target)", "(substituted)"
"""The properties, beside the template's own, whose change makes it another."""
SECRET_NAME = re.compile(r"(password|passwd|pwd|secret|token|credential|private_key)$", re.IGNORECASE)
"""TOSCA marks nothing as hidden, so names have to tell."""


def secrets_in(values: Any) -> Iterator[Any]:
    """What stands under such a name, at any depth."""
    for name, value in (
        values.items() if isinstance(values, dict) else enumerate(values) if isinstance(values, list) else ()
    ):
        if value and isinstance(value, str) and value != LATER and SECRET_NAME.search(str(name)):
            yield value
        else:
            yield from secrets_in(value)
