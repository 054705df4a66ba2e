"""The schema of a resource type. It is plain data, so a controller can send its own to a client."""

from typing import Any, Literal

from msgspec import Struct

from covey_core.stacks.constraints import Constraint

Kind = Literal["string", "integer", "number", "boolean", "list", "map", "any"]
FIRST_VERSION = "2013-05-23"
COVEY_VERSION = "covey-2027-01-01"


class Property(Struct, frozen=True):
    type: Kind = "string"
    required: bool = False
    default: Any = None
    constraints: tuple[Constraint, ...] = ()
    schema: "dict[str, Property] | None" = None
    """The keys of a map, or of each map in a list."""
    since: str = FIRST_VERSION
    """The template version that brought it."""
    replaces: bool = False
    """A change replaces the resource."""
    needs: str = ""
    """A capability of the cloud."""
    supported: bool = True
    """If not, Heat has it, and Covey takes only its default."""
    renamed: str = ""
    """It is an old name for that property."""


class Attribute(Struct, frozen=True):
    type: Kind = "string"
    since: str = FIRST_VERSION
    needs: str = ""
    supported: bool = True
    hidden: bool = False
    """It is a secret."""


class ResourceType(Struct, frozen=True):
    name: str
    description: str = ""
    properties: dict[str, Property] = {}
    attributes: dict[str, Attribute] = {}
    needs: str = ""
    update_policy: dict[str, Property] = {}
    member: str = ""
    """For a group, the property that defines its members, whose attributes it also has."""
    any_property: bool = False
    any_attribute: bool = False


class Offering(Struct, frozen=True):
    """What one model can run."""

    cloud: str
    capabilities: frozenset[str]
    versions: tuple[str, ...]
    types: dict[str, ResourceType]
