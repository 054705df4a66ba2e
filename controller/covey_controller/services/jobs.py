"""An operation as a script for an agent, and its outputs as attributes."""

import posixpath
import shlex
from collections.abc import Mapping
from typing import Any

from covey_controller.services.attributes import key_of
from covey_controller.services.functions import Reader
from covey_controller.services.graph import Edge, Scope, Vertex, owner_of, roles, schema_of
from covey_controller.services.launchers import launch
from covey_controller.services.paths import Place
from covey_core.errors import Invalid, NotFound, suggest
from covey_core.stacks import scripts
from covey_core.stacks.behaviours.nodes import STATES, Failed, Job
from covey_core.stacks.parts import LATER, Part
from covey_core.stacks.services import secrets_in
from covey_core.stacks.specs import ANY_OUTPUT, FILES, Script
from covey_formats.tosca.evaluation import as_text, has_call, plain
from covey_formats.tosca.gathering import implementation_of, location, stored_name
from covey_formats.tosca.given import checked
from covey_formats.tosca.model import Artifact, Entity, Interface, Operation, Schema


class Task:
    """One operation of a node or a relationship."""

    def __init__(self, owner: Vertex | Edge, interface: str, name: str) -> None:
        self.owner, self.name, self.label = owner, name, f"{interface}.{name}"
        self.interface = owner.entity.interfaces.get(interface) or Interface()
        self.operation = self.interface.operations.get(name) or Operation()
        artifacts = owner.entity.artifacts.values() if isinstance(owner, Vertex) and name == "create" else ()
        self.deployed = [(owner.scope, one, one.deploy_path) for one in artifacts if one.deploy_path]

    @classmethod
    def standard(cls, owner: Vertex | Edge, name: str) -> "Task":
        """In the normative interface, or in a type without one, whichever has it."""
        interfaces, usual = owner.entity.interfaces, "Standard" if isinstance(owner, Vertex) else "Configure"
        having = (key for key, one in interfaces.items() if name in one.operations)
        return cls(owner, usual if usual in interfaces else next(having, usual), name)

    @property
    def is_empty(self) -> bool:
        return not (self.operation.implementation or self.deployed)

    @property
    def is_lifecycle(self) -> bool:
        owner = self.owner
        return (
            isinstance(owner, Vertex)
            and self.name in STATES
            and self.standard(owner, self.name).label == self.label
        )

    def job(self, reader: Reader, site: Part, given: Mapping[str, Any] = {}) -> Job:
        owner, scope = self.owner, self.owner.scope
        inputs = self._inputs(reader, given)
        used = [(scope, one, "") for one in implementation_of(owner.entity, self.operation.implementation)]
        files, uploads, lines = dict[str, bytes](), dict[str, str](), ["#!/bin/sh", "set -e"]
        for origin, artifact, to in (*used, *reader.artifacts, *self.deployed):
            name, path = stored_name(origin.files, artifact), _within(origin, artifact)
            if name in origin.files.uploads:
                uploads[path] = origin.files.uploads[name]
            elif name:
                files[path] = origin.files.artifacts[name]
            elif to or (origin, artifact, to) in used or "://" not in artifact.file:
                raise NotFound(
                    f'there is no file "{artifact.file}" in the service, and Covey fetches nothing'
                )
            lines += [f'install -D -m 644 -- "$COVEY_FILES"/{shlex.quote(path)} {shlex.quote(to)}'] * bool(to)
        env = {
            name: LATER if has_call(one) else as_text(one) for name, one in inputs.items() if one is not None
        }
        env |= {
            "COVEY_FILES": FILES,
            "COVEY_NODE": (owner.source if isinstance(owner, Edge) else owner).part.id,
        }
        if used:
            path = _within(scope, used[0][1])
            folder, script = posixpath.split(path)
            lines += [f'cd "$COVEY_FILES"/{shlex.quote(folder)}', f"script=./{shlex.quote(script)}"]
            lines.append(launch(used[0][1], path, files, env, inputs))
        kept = {name: scripts.keep_file(owner.part, content) for name, content in files.items()}
        script_of = Script("\n".join(lines) + "\n", env, (ANY_OUTPUT,), kept, uploads)
        return Job(self.label, site.record.physical, script_of, self.operation.timeout)

    def note(self, reader: Reader, job: Job, result: dict[str, Any]) -> dict[str, Any]:
        """Sets the attributes that its outputs are mapped to, and returns the outputs."""
        outputs: dict[str, Any] = result.get("outputs", {})
        mapped = {name: to for name, to in self.operation.outputs.items() if to}
        for name, to in mapped.items():
            value = LATER if self.owner.part.tx.is_trial else outputs.get(name, job.script.env.get(name))
            if value is None:
                raise Failed(
                    f'{self.label} gave no output "{name}"; export it, or write it to $COVEY_OUTPUT.{name}'
                )
            set_attribute(reader, self.owner, to, value)
        if self.owner.scope.is_simple:  # for get_operation_output
            reported = {f"{self.name}.{name}": value for name, value in outputs.items()}
            self.owner.part.data.setdefault("reported", {}).update(reported)
        return {name: value for name, value in outputs.items() if name in self.operation.outputs}

    def _inputs(self, reader: Reader, given: Mapping[str, Any]) -> dict[str, Any]:
        schemas, place = self.interface.inputs | self.operation.inputs, Place(self.owner.scope, self.owner)
        for name in given.keys() - schemas.keys():
            raise Invalid(f'{self.label} has no input "{name}"{suggest(name, schemas)}')
        found = {}
        for name, schema in schemas.items():
            value = (
                checked(f'input "{name}"', given[name], schema)
                if name in given
                else reader.value(schema.default, place)
            )
            if name not in given and schema.required and not schema.given:
                raise Invalid(f'{self.label} needs a value for its input "{name}"')
            if not name or "=" in name or "\0" in name + as_text(value):
                raise Invalid(f'the input "{name:.60}" cannot be passed to a script')
            found[name] = value
        return found


def find_member(entity: Entity, label: str, what: str) -> tuple[str, str]:
    """An operation or notification, as INTERFACE.NAME, where the interface may be named by its type or left
    out.
    """
    wanted, _, name = label.rpartition(".")
    known = {
        f"{key}.{member}": (key, member, one.type)
        for key, one in entity.interfaces.items()
        for member in getattr(one, f"{what}s")
    }
    for key, member, kind in known.values():
        if member == name and (wanted in ("", key) or (kind and wanted in (*kind.lineage(), *roles(kind)))):
            return key, member
    raise NotFound(f'{entity.type.name} has no {what} "{label}"{suggest(label, known)}')


def set_attribute(
    reader: Reader, owner: Vertex | Edge, path: list[Any], value: Any
) -> tuple[Vertex | Edge, str]:
    """Returns whose it is, and its name."""
    place = Place(owner.scope, owner)
    things, (name, *inside), _ = reader.locate(path, place)
    if not things:
        raise Invalid(f"{path} leads to no node")
    thing = things[0]
    holder, key = owner_of(thing), key_of(thing, name)
    schema = schema_of(thing, name) or Schema()
    for step in inside:
        schema = schema.entries or (schema.type.properties.get(step) if schema.type else None) or Schema()
    within = holder.part.data.setdefault("attributes", {})
    *above, last = key, *map(str, inside)
    for step in above:
        within = within.setdefault(step, {})
    within[last] = value if value == LATER else plain(checked(f'attribute "{name}"', value, schema))
    for secret in secrets_in({last: within[last]}):
        holder.part.run.hide(secret)
    return holder, key


def _within(scope: Scope, artifact: Artifact) -> str:
    return location(scope.files, artifact).removeprefix(f"{FILES}/")
