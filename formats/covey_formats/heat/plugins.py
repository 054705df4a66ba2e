"""Resource types from other packages."""

import functools
from collections.abc import Mapping

from covey_core.errors import Invalid, nearest
from covey_core.stacks.types import TYPES, ResourceType, register


def type_named(name: str) -> ResourceType:
    if kind := TYPES.get(name) or all_types().get(name):
        return kind
    meant = nearest(name, TYPES, cutoff=0.9)
    advice = f'did you mean "{meant}"?' if meant else "see `covey resource-types`, or map it with --env"
    raise Invalid(f'Covey has no resource type "{name}"; {advice}')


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
