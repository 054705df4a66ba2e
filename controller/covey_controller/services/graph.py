"""A service's instances and their relationships, and what their types mean to Covey."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from covey_core.records import InventoryNode
from covey_core.stacks.files import StackFiles
from covey_core.stacks.parts import Part
from covey_formats.tosca.closure import path_of
from covey_formats.tosca.gathering import check_deployable, service_of
from covey_formats.tosca.inventory import numbered
from covey_formats.tosca.model import Entity, Node, Operation, Requirement, Schema, Type

ON_TARGET = "pre_configure_target", "post_configure_target", "add_source", "remove_source"
"""A relationship's other operations run where its source is."""
_NO_RELATIONSHIP = Entity("", Type("relationship", "DependsOn"))


class Scope:
    """One use of a template: the service's own, or one that stands in for a node."""

    def __init__(self, files: StackFiles, owner: "Vertex | None" = None) -> None:
        self.files, self.owner = files, owner
        self.service = service_of(files)
        check_deployable(self.service)
        self.is_simple = self.service.version != "tosca_2_0"
        self.path: str = owner.path if owner else ""
        self.found: dict[tuple[str, str], Vertex] = {}
        """The inventory nodes that filled dangling requirements, by name and the type that they are seen
        as.
        """

    def mapped(self, section: str, name: str) -> list[Any] | None:
        """What that part of the substituted node stands for here."""
        mappings = self.service.substitution.mappings if self.service.substitution else []
        return next((path_of(one) for one in mappings if (one.section, one.name) == (section, name)), None)


class Vertex:
    """One instance of a node template."""

    part: Part

    def __init__(self, scope: Scope, node: Node, index: int) -> None:
        self.scope, self.entity, self.index = scope, node, index
        self.path = f"{scope.path}/{numbered(node.name, index)}".lstrip("/")
        self.incoming: list[Edge] = []
        self.choice: dict[str, Any] = {}
        self.stock: InventoryNode | None = None
        self.site: Part | None = None
        """The machine that it is, or is hosted on."""
        self.helpers: list[Part] = []
        """Its volume, or the attachments of those that it has."""
        self.charm: Part | None = None


class Edge:
    """One relationship."""

    part: Part

    def __init__(self, source: Vertex, requirement: Requirement, index: int) -> None:
        self.source = self.target = source
        self.scope, self.requirement, self.index = source.scope, requirement, index
        self.entity = requirement.relationship or _NO_RELATIONSHIP
        self.path = f"{source.path}:{numbered(requirement.name, index)}"
        self.capability = ""
        self.choice: dict[str, Any] = {}
        self.uses = ""
        self.claims: dict[str, float] = {}
        self.is_mapped = False
        """Whether a relationship within its source's substitute carries it out."""


class Port(NamedTuple):
    """One capability of an instance."""

    vertex: Vertex
    name: str


Thing = Vertex | Edge | Port


@lru_cache(maxsize=4096)
def roles(kind: Type) -> frozenset[str]:
    """The last word of its name and of each ancestor's, so that any profile's Compute is a machine."""
    return frozenset(name.rpartition(".")[2] for name in kind.lineage() if ".Abstract." not in name)


def is_hosting(requirement: Requirement) -> bool:
    relationship = requirement.relationship
    return requirement.name == "host" or bool(relationship and "HostedOn" in roles(relationship.type))


def is_charm(node: Node) -> bool:
    return "covey.nodes.Charm" in node.type.lineage()


def implemented(entity: Entity | None) -> Iterator[tuple[str, Operation]]:
    for interface in entity.interfaces.values() if entity else ():
        yield from ((name, one) for name, one in interface.operations.items() if one.implementation)


def has_work(node: Node) -> bool:
    """Whether anything of its own runs on its host."""
    return any(implemented(node)) or any(one.deploy_path for one in node.artifacts.values())


def runs_on(name: str, operation: Operation) -> str:
    """For a relationship's operation: SOURCE, TARGET or ORCHESTRATOR."""
    return operation.host or ("TARGET" if name in ON_TARGET else "SOURCE")


def entity_of(thing: Thing) -> Entity | None:
    return thing.vertex.entity.capabilities.get(thing.name) if isinstance(thing, Port) else thing.entity


def schema_of(thing: Thing, name: str) -> Schema | None:
    entity = entity_of(thing)
    return schema_in(entity.type if entity else None, name)


def schema_in(kind: Type | None, name: str) -> Schema | None:
    return (kind.attributes.get(name) or kind.properties.get(name)) if kind else None


def owner_of(thing: Thing) -> Vertex | Edge:
    return thing.vertex if isinstance(thing, Port) else thing
