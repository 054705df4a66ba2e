"""A resource that is ready, as a template's functions see it: a plain one, a nested stack or a group."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from covey_core.errors import Invalid, suggest
from covey_core.stacks.parts import Part
from covey_core.stacks.types import ResourceType
from covey_formats.heat import select_path

if TYPE_CHECKING:
    from covey_controller.stacks.walk import Scope

Path = Sequence[str | int]


class Node:
    def __init__(self, part: Part, kind: ResourceType | None = None) -> None:
        self.part = part
        self.kind = kind

    def reference(self) -> Any:
        return self.part.behaviour.reference(self.part)

    def names(self) -> list[str]:
        known = self.kind.attributes if self.kind else {}
        return [name for name, attribute in known.items() if attribute.supported and name != "show"]

    def attribute(self, name: str | None, path: Path) -> Any:
        if name is None:
            return {one: self.attribute(one, ()) for one in self.names()}
        if name.startswith("resource."):
            _, inside, *rest = name.split(".", 2)
            if not rest and not path:
                return self.child(inside).reference()
            return self.child(inside).attribute(*((rest[0], path) if rest else (str(path[0]), path[1:])))
        return self.own(name, path)

    def own(self, name: str, path: Path) -> Any:
        if name == "show":
            return select_path({"id": self.part.id, **self.attribute(None, ())}, path)
        if self.kind and name not in self.kind.attributes and not self.kind.any_attribute:
            raise Invalid(f'{self.kind.name} has no attribute "{name}"{suggest(name, self.names())}')
        return select_path(self.part.behaviour.attribute(self.part, name), path)

    def child(self, name: str) -> "Node":
        raise Invalid(f'"{self.part.path}" has no resources of its own')


class Nested(Node):
    def __init__(self, part: Part, scope: "Scope") -> None:
        super().__init__(part)
        self._scope = scope

    def reference(self) -> Any:
        return self._scope.output("OS::stack_id") if "OS::stack_id" in self.names() else self.part.id

    def names(self) -> list[str]:
        return list(self._scope.template.outputs)

    def own(self, name: str, path: Path) -> Any:
        if name not in self._scope.template.outputs:
            raise Invalid(f'{self._scope.template.name} has no output "{name}"{suggest(name, self.names())}')
        return select_path(self._scope.output(name), path)

    def child(self, name: str) -> Node:
        return self._scope.node(name)


class Group(Node):
    def __init__(self, part: Part, kind: ResourceType, members: dict[str, Node], removed: list[str]) -> None:
        super().__init__(part, kind)
        self._members = members
        self.removed = removed

    def names(self) -> list[str]:
        return [name for name in super().names() if name not in ("attributes", "outputs", "outputs_list")]

    def own(self, name: str, path: Path) -> Any:
        members = self._members
        if name in ("attributes", "outputs", "outputs_list"):
            if not path:
                raise Invalid(f'"{name}" needs the name of an attribute of the members after it')
            found = {key: member.attribute(str(path[0]), path[1:]) for key, member in members.items()}
            return list(found.values()) if name == "outputs_list" else found
        if name in ("refs", "refs_map"):
            references = {key: member.reference() for key, member in members.items()}
            return select_path(list(references.values()) if name == "refs" else references, path)
        facts = {
            "member_resources": [f"{self.part.path.rpartition('/')[2]}/{key}" for key in members],
            "removed_rsrc_list": self.removed,
            "current_size": len(members),
        }
        if name in facts and name in self.names():
            return select_path(facts[name], path)
        if "servers" in self.part.properties:  # Heat's deployment groups answer by server
            single = name.removesuffix("s") if name.startswith("deploy_") else name
            return select_path({key: member.attribute(single, ()) for key, member in members.items()}, path)
        return [member.attribute(name, path) for member in members.values()]

    def child(self, name: str) -> Node:
        if name not in self._members:
            raise Invalid(f'"{self.part.path}" has no member "{name}"{suggest(name, self._members)}')
        return self._members[name]
