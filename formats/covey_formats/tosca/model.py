"""What every TOSCA version is read into. A type holds all that it inherits, already refined.

A value is plain data, in which a `Call` stands for what only a deployment can tell, and an `Ordered` for a
scalar with a unit, a version or a timestamp.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from fractions import Fraction
from typing import Any, Literal

from msgspec import Struct

from covey_formats.yaml_file import Entry

Sort = Literal["data", "artifact", "capability", "interface", "relationship", "node", "group", "policy"]
Values = dict[str, Any]
UNBOUNDED = float("inf")


class Call(Struct, eq=False):
    """A function, by its name in TOSCA 2.0. A Simple Profile constraint becomes one too."""

    name: str
    arguments: list[Any]
    entry: Entry
    expected: Type | None = None
    """The type of the place where it stands."""
    simple: bool = False
    """Written in the Simple Profile, whose paths differ."""
    function: Function | None = None
    """Only if it is not built in."""


class Signature(Struct):
    arguments: list[Schema]
    least: int
    most: float
    result: Schema | None


class Function(Struct, eq=False):
    feature: str
    """What a deployment would need, to call it."""
    signatures: list[Signature] = []


class Ordered(Struct, eq=False):
    text: str
    rank: Any
    parse: Callable[[str], Ordered]
    """Reads text that it is compared with."""


class Schema(Struct, eq=False):
    """A property, attribute or parameter, or the keys or entries of one."""

    type: Type | None = None
    keys: Schema | None = None
    entries: Schema | None = None
    rules: tuple[Any, ...] = ()
    required: bool = True
    fixed: bool = False
    given: Callable[[Schema], Any] | None = None
    """Reads the default or fixed value, if there is one; that must wait until all types are whole."""
    default: Any = None
    effort: int = 0
    """The size of the rules."""


class Artifact(Struct):
    file: str
    type: Type | None = None
    repository: str = ""
    properties: Values = {}
    place: Entry | None = None
    """Where its file is named."""
    deploy_path: str = ""
    checksum: tuple[str, str] | None = None
    """With its algorithm first."""


class Operation(Struct):
    """Or a notification."""

    implementation: list[Artifact] = []
    """The primary artifact, then its dependencies."""
    inputs: dict[str, Schema] = {}
    outputs: Values = {}
    """Each is the path of an attribute, such as ["SELF", "address"]."""
    timeout: int = 0
    host: str = ""
    """Its `operation_host`."""
    mappings: dict[str, Call] = {}
    """The outputs, as functions that would read those attributes."""


class Interface(Struct):
    type: Type | None = None
    inputs: dict[str, Schema] = {}
    operations: dict[str, Operation] = {}
    notifications: dict[str, Operation] = {}


class Need(Struct):
    """A requirement's definition."""

    capability: Type | None = None
    node: Type | None = None
    relationship: Type | None = None
    least: int = 0
    most: float = UNBOUNDED
    filters: tuple[Any, ...] = ()
    named: Entry | None = None
    """The capability, where it is given by its name in the target's type."""


class Type(Struct, eq=False):
    """A capability's definition is one too: a refinement of its type, under the same name."""

    sort: Sort
    name: str
    parent: Type | None = None
    refines: bool = False
    properties: dict[str, Schema] = {}
    attributes: dict[str, Schema] = {}
    capabilities: dict[str, Type] = {}
    requirements: dict[str, Need] = {}
    interfaces: dict[str, Interface] = {}
    artifacts: dict[str, Artifact] = {}
    allowed: dict[str, list[Type]] = {}
    """By key, such as "members" or "valid_source_node_types"."""
    compatibility: bool = False
    occurrences: float = UNBOUNDED
    """How many relationships a capability takes."""
    interface: Interface | None = None
    primitive: str = ""
    """The built-in type that a data type comes from, if any."""
    schema: Schema | None = None
    units: dict[str, Fraction] = {}
    prefixes: dict[str, Fraction] = {}
    all_units: dict[str, Fraction] = {}
    """With each prefix."""
    magnitude: Type | None = None
    triggers: dict[str, Entry] = {}
    """A policy reads them, since it knows their targets."""
    partial: bool = False
    """It rests on a type that is not at hand, so nothing can be checked against it."""

    def is_a(self, other: Type) -> bool:
        kind: Type | None = self
        while other.refines and other.parent:
            other = other.parent
        while kind and kind is not other:
            kind = kind.parent
        return kind is not None

    def lineage(self) -> tuple[str, ...]:
        """Its name and its ancestors', by which types from different files are compared."""
        above = self.parent.lineage() if self.parent else ()
        return above if self.refines else (self.name, *above)

    def is_any(self, others: Iterable[Type]) -> bool:
        return any(map(self.is_a, others))

    def admits(self, key: str, other: Type) -> bool:
        return key not in self.allowed or other.is_any(self.allowed[key])


def primitives(names: str) -> dict[str, Type]:
    return {name: Type("data", name, primitive=name) for name in names.split()}


COMMON = primitives("string integer float boolean timestamp version list map")


class Entity(Struct, eq=False):
    """A relationship or capability, and what nodes, groups and policies have in common with those."""

    name: str
    type: Type
    properties: Values = {}
    attributes: Values = {}
    interfaces: dict[str, Interface] = {}


class Requirement(Struct):
    """One with no target dangles: a deployment has to find it."""

    name: str
    node: Type | None
    capability: Type | None
    target: str = ""
    target_capability: str = ""
    index: Any = None
    relationship: Entity | None = None
    filters: tuple[Any, ...] = ()
    count: Any = 1
    optional: bool = False
    allocation: Values = {}
    directives: list[str] = []
    place: Entry | None = None
    """None for one that its type demands and the template leaves out."""


class Node(Entity, eq=False):
    directives: list[str] = []
    count: Any = 1
    capabilities: dict[str, Entity] = {}
    requirements: list[Requirement] = []
    artifacts: dict[str, Artifact] = {}
    filter: Any = None
    attribute_constraints: dict[str, tuple[Any, ...]] = {}
    pinned: list[str] = []
    """The inventory node of each instance, where the template names them."""

    @property
    def selected(self) -> bool:
        return self.filter is not None or not {"select", "selectable", "inventory"}.isdisjoint(
            self.directives
        )

    @property
    def substituted(self) -> bool:
        return not {"substitute", "substitutable"}.isdisjoint(self.directives)


class Group(Entity, eq=False):
    members: list[str] = []


class Activity(Struct):
    kind: str
    subject: str
    """The operation, state or workflow."""
    inputs: Values = {}


class Trigger(Struct):
    event: str
    condition: Any
    action: list[Activity]


class Policy(Entity, eq=False):
    targets: list[str] = []
    triggers: dict[str, Trigger] = {}


class Step(Struct):
    target: str
    relationship: str
    filter: Any
    activities: list[Activity]
    on_success: list[str]
    on_failure: list[str]
    host: str = ""
    """Its `operation_host`."""


class Workflow(Struct):
    inputs: dict[str, Schema]
    precondition: Any
    steps: dict[str, Step]
    implementation: list[Artifact]
    outputs: Values
    mappings: dict[str, Call] = {}
    """As an operation's."""


class Mapped(Struct):
    """What one part of a substituted node stands for."""

    section: str
    name: str
    to: Any
    count: float = 1
    start: int = 0
    """Which of the requirements of that name is its first."""


class Substitution(Struct):
    type: Type
    filter: Any
    mappings: list[Mapped]


class Service(Struct):
    version: str
    root: Entry
    inputs: dict[str, Schema] = {}
    nodes: dict[str, Node] = {}
    relationships: dict[str, Entity] = {}
    groups: dict[str, Group] = {}
    policies: list[Policy] = []
    workflows: dict[str, Workflow] = {}
    outputs: dict[str, Schema] = {}
    substitution: Substitution | None = None
    documents: list[str] = []
    """The files that it was read from."""
    substitutes: list[str] = []
    """The imported files that have substitution mappings."""
    types: dict[Sort, dict[str, Type]] = {}
    """By the names that the main file knows them by."""
    unmet: list[str] = []
    """What is valid, and cannot be deployed."""
    unchecked: dict[str, Sort] = {}
    """The templates that are left out, because their types come from an import that is not at hand."""

    def members(self, names: Iterable[str]) -> list[Node]:
        """The nodes that have those names, or are in groups that do."""
        lists = (self.groups[name].members if name in self.groups else [name] for name in names)
        return [self.nodes[name] for each in lists for name in each if name in self.nodes]

    def relationships_of(self, node: str, requirement: str) -> list[Entity]:
        own = self.nodes[node].requirements if node in self.nodes else []
        return [each.relationship for each in own if each.name == requirement and each.relationship]
