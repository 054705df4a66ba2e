"""Resource types from other packages."""

import functools
from collections.abc import Mapping

from covey_core.errors import Invalid
from covey_core.stacks.types import TYPES, ResourceType, register


@functools.cache
def all_types() -> Mapping[str, ResourceType]:
    """`TYPES`, once the plugins are in it. The search is slow, so it waits until a type is missed."""
    from importlib.metadata import entry_points

    for plugin in entry_points(group="covey.resource_types"):
        try:
            kind = plugin.load()
        except Exception as error:
            raise Invalid(f'cannot load the resource type plugin "{plugin.name}": {error}') from None
        if not isinstance(kind, ResourceType):
            raise Invalid(f'the plugin "{plugin.name}" must name a ResourceType')
        register(kind)
    return TYPES
