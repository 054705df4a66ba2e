"""Walks a stack's templates, and asks the convergence for each resource whose inputs are ready."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from covey_controller.stacks import groups
from covey_controller.stacks.nodes import Group, Nested, Node
from covey_controller.stacks.order import order_of
from covey_core.errors import CoveyError, Invalid, Refused, suggest
from covey_core.stacks.behaviours.applications import CharmNeeded
from covey_core.stacks.convergence import Convergence
from covey_core.stacks.files import NESTING, StackFiles
from covey_core.stacks.parts import BEHAVIOURS, LATER, Part, Pending
from covey_core.stacks.specs import Goal, Level
from covey_core.stacks.types import ResourceType, check_properties, check_update_policy
from covey_formats.heat import Evaluator, Library, PseudoParameters, Template
from covey_formats.heat.parameters import to_type

NESTED = "stack"
"""The type of a resource that stands for a template, whichever that is."""


def library_of(files: StackFiles) -> Library:
    return _parsed(msgspec.json.encode(files))


@lru_cache(maxsize=16)
def _parsed(files: bytes) -> Library:
    return Library(msgspec.json.decode(files, type=StackFiles))


class Wish(NamedTuple):
    """A resource's definition, with its functions worked out."""

    path: str
    type: str
    properties: dict[str, Any]
    requires: set[str]
    facade: dict[str, Any]


class Walk:
    def __init__(self, run: Convergence) -> None:
        self.run = run
        self.scopes: list[Scope] = []
        self.groups: list[Group] = []
        self.awaited: dict[str, None] = {}
        self.unsure: list[str] = []
        self._located: CoveyError | None = None

    def build(self) -> list[str]:
        """Returns what is still awaited."""
        if files := self.run.goal.files:
            with suppress(Pending):
                Scope(
                    self, library_of(files).main, Wish("", NESTED, {}, set(), {}), self.run.stack.uuid
                ).visit()
        return [*self.awaited, *self.run.settle()]

    def levels(self) -> dict[str, Level]:
        return {scope.path: scope.level() for scope in self.scopes}

    def succeed(self) -> Goal:
        """Returns the goal, without the sizes that it has made void."""
        goal, desired = self.run.goal, {}
        for group in self.groups:
            part, desired[group.part.path] = group.part, group.part.properties.get("desired_capacity")
            references = {str(one): key for key, one in group.own("refs_map", ()).items()}
            part.data = {
                "removed": group.removed,
                "scaled": part.data.get("scaled", 0),
                "references": references,
            }
        return replace(
            goal, sizes={path: size for path, size in goal.sizes.items() if desired.get(path, -1) == size[0]}
        )

    @contextmanager
    def at(self, path: str, inputs: object = None) -> Iterator[None]:
        """Says where an error is, once. A plan passes over what it cannot yet work out."""
        try:
            try:
                yield
            except (
                AttributeError,
                TypeError,
                ValueError,
            ) as error:  # such as a list's item, which has no schema
                raise Invalid(f"a value is not of the kind that is needed: {error}") from error
        except Pending as pending:
            self.awaited[str(pending)] = None
            if self.run.tx.is_trial:
                self.awaited.clear()
                self.run.spare(path)
                self.unsure.append(path)
            raise
        except CoveyError as error:
            if error is self._located or isinstance(error, CharmNeeded):
                raise
            is_guess = self.run.guesses and (inputs is None or LATER.encode() in msgspec.json.encode(inputs))
            if is_guess and isinstance(error, Invalid):
                with self.at(path):
                    raise Pending(path) from None
            self._located = type(error)(self.run.scrub(f"{path}: {error}"))
            self.run.tell(path, "FAILED", self.run.scrub(str(error)))
            raise self._located from None


class Scope:
    """One use of a template."""

    def __init__(self, walk: Walk, template: Template, wish: Wish, id: str) -> None:
        run = walk.run
        self.template, self.path = template, wish.path
        self._walk, self._wish = walk, wish
        name = f"{run.stack.id}-{wish.path}".strip("-").replace("/", "-")
        pseudo = PseudoParameters(name, id, run.model.id, run.model.region)
        self._evaluator = Evaluator(template, template.bind(wish.properties, pseudo), self)
        self._hidden = tuple(name for name, parameter in template.parameters.items() if parameter.hidden)
        for hidden in self._hidden:
            run.hide(self._evaluator.parameters[hidden])
        self._nodes: dict[str, Node | Pending | None] = {}
        self._outputs: dict[str, Any] = {}
        self._reading: list[set[str]] = []
        walk.scopes.append(self)

    def visit(self) -> list[str]:
        """Returns the ids of its resources, once all of them are ready."""
        ids, pending = [], None
        for name in filter(self._evaluator.active, order_of(self.template)):
            try:
                ids.append(self.node(name).part.id)
            except Pending as reason:
                pending = pending or reason
        if pending:
            raise pending
        return ids

    def level(self) -> Level:
        outputs = {}
        for name in self.template.outputs:
            try:
                with self._walk.at(f"{self.path} output {name}".strip()):
                    outputs[name] = self.output(name)
            except Pending:  # such as the address of a port that no server uses
                outputs[name] = None
        parameters = {name: self._evaluator.parameters[name] for name in self.template.parameters}
        scrub = self._walk.run.scrub  # a parent may have passed a secret on
        hidden = (
            name
            for name, value in parameters.items()
            if name in self._hidden or scrub(str(value)) != str(value)
        )
        return Level(self.template.description, parameters, tuple(hidden), outputs, self.template.name)

    def parameter(self, name: str) -> Any:
        return self._evaluator.parameters[name]

    def output(self, name: str) -> Any:
        if name not in self._outputs:
            self._outputs[name] = self._evaluator.output(name)
        return self._outputs[name]

    def node(self, reference: str) -> Node:
        """A member of a group is GROUP/MEMBER."""
        name, _, member = str(reference).partition("/")
        if name not in self._nodes:
            if name not in self.template.resources:
                raise Invalid(f'there is no resource "{name}"{suggest(name, self.template.resources)}')
            self._nodes[name] = None
            try:
                self._nodes[name] = self._make(name)
            except Pending as pending:
                self._nodes[name] = pending
        if not (node := self._nodes[name]):
            raise Invalid(f'"{name}" depends on itself')
        if isinstance(node, Pending):
            raise Pending(*node.args)
        for ids in self._reading[-1:]:
            ids.add(node.part.id)
        return node.child(member) if member else node

    def reference(self, name: str) -> Any:
        return self.node(name).reference()

    def attribute(self, name: str, attribute: str | None, path: Sequence[str | int]) -> Any:
        return self.node(name).attribute(attribute, path)

    def facade(self, field: str) -> Any:
        return self._wish.facade.get(field)

    def _make(self, name: str) -> Node:
        definition, value, path = (
            self.template.resources[name],
            self._evaluator.value,
            f"{self.path}/{name}".lstrip("/"),
        )
        self._reading.append(set(self._wish.requires))
        try:
            with self._walk.at(path):
                if value(definition.external_id):
                    raise Refused("external_id is not supported, since a stack uses only what it has made")
                for other in filter(self._evaluator.active, definition.depends_on):
                    self.node(other)
                facade = {
                    field: value(getattr(definition, field))
                    for field in ("metadata", "update_policy", "deletion_policy")
                }
                wish = Wish(
                    path, definition.type, self._evaluator.properties(name), self._reading[-1], facade
                )
        finally:
            self._reading.pop()
        return self._fulfil(name, wish)

    def _fulfil(self, name: str, wish: Wish) -> Node:
        run = self._walk.run
        with self._walk.at(wish.path, wish.properties):
            if (policy := str(wish.facade["deletion_policy"]).capitalize()) not in ("Delete", "Retain"):
                raise Refused(f'the deletion_policy "{policy}" is not supported; choose from Delete, Retain')
            if policy == "Retain" and run.stack.private:
                raise Refused(
                    "a charm's stack cannot retain what it makes, since that would outlast its quota"
                )
            kind = self.template.library.resolve(wish.type, self.template, name)
            is_nested = isinstance(kind, Template)
            properties = (
                wish.properties if isinstance(kind, Template) else check_properties(kind, wish.properties)
            )
            part = run.want(
                wish.path,
                self.path,
                NESTED if is_nested else kind.name,
                properties,
                wish.requires,
                policy == "Retain" or self._wish.facade.get("retained", False),
            )
            wish = wish._replace(facade=wish.facade | {"retained": part.record.retained})
            if isinstance(kind, Template):
                return self._nest(part, kind, wish)
            if kind.name in groups.GROUPS:
                return self._group(part, kind, name, wish)
            if kind.name not in BEHAVIOURS:
                raise Refused(f"{kind.name} has a schema, but nothing here can make one")
            if kind.name == "OS::Heat::Value" and properties["type"]:
                to_type(properties["type"], properties["value"])
            run.drive(part)
            return Node(part, kind)

    def _nest(self, part: Part, template: Template, wish: Wish) -> Node:
        if wish.path.count("/") > 2 * NESTING:
            raise Refused(f"templates may nest only {NESTING} deep")
        if override := self._walk.run.goal.overrides.get(wish.path):
            template, own = library_of(override).main, override.parameters
            kept = (key for key in wish.properties if key in template.parameters and key not in own)
            wish = wish._replace(properties={key: wish.properties[key] for key in kept})
        scope = Scope(self._walk, template, wish, part.id)
        self._complete(part, scope.visit())
        return Nested(part, scope)

    def _group(self, part: Part, kind: ResourceType, name: str, wish: Wish) -> Node:
        run, roster, members = self._walk.run, groups.roster(part), dict[str, Node]()
        policy = check_update_policy(kind, wish.facade["update_policy"] or {})
        batches, pause = groups.batches(part, policy, list(roster.members))
        facade = wish.facade | {"metadata": roster.metadata or {}, "update_policy": {}}
        for number, batch in enumerate(batches):
            pending, told, mark = None, len(run.events), f"batch {run.stack.attempt} {number}"
            for key in batch:
                try:
                    member = Wish(
                        f"{wish.path}/{key}", roster.type, roster.members[key], wish.requires, facade
                    )
                    members[key] = self._fulfil(name, member)
                except Pending as reason:
                    pending = pending or reason
            if pause and len(run.events) > told and number + 1 < len(batches):
                part.data[mark] = run.tx.now + pause
            if pending:
                raise pending
            if (due := part.data.get(mark, 0)) > run.tx.now and not run.tx.is_trial:
                run.wake_at(due)
                raise Pending(f"{part.path} pauses between batches")
        self._complete(part, [member.part.id for member in members.values()])
        self._walk.groups.append(
            Group(part, kind, {key: members[key] for key in roster.members}, roster.removed)
        )
        return self._walk.groups[-1]

    def _complete(self, part: Part, children: list[str]) -> None:
        """What needs it then goes before its children, and they before what it needs."""
        part.amend(requires=(*part.record.requires, *children))
        self._walk.run.note_ready(part)
