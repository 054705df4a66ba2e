"""An operation as a script for an agent, and its outputs as attributes."""

import posixpath
import shlex
from collections.abc import Mapping
from typing import Any

import msgspec

from covey_controller.services.functions import Place, Reader, schema_of
from covey_controller.services.graph import Edge, Port, Scope, Vertex, roles
from covey_core.errors import Invalid, NotFound, Refused, suggest
from covey_core.stacks import scripts
from covey_core.stacks.behaviours.nodes import Failed, Job
from covey_core.stacks.parts import LATER, Part
from covey_core.stacks.specs import ANY_OUTPUT, FILES, Script
from covey_formats.tosca.evaluation import as_text, has_call, plain
from covey_formats.tosca.gathering import implementation_of, location, stored_name
from covey_formats.tosca.given import checked
from covey_formats.tosca.model import Artifact, Entity, Interface, Operation, Schema

# TOSCA has a script's outputs be the variables that it exports.
_SHELL = """\
unset BASH_ENV
declare -A covey_before
for covey_name in $(compgen -e); do covey_before[$covey_name]=${!covey_name}; done
covey_report() {
    set +eux
    for covey_name in $(compgen -e); do
        case $covey_name in PWD | OLDPWD | SHLVL | _) continue ;; esac
        [[ -v covey_before[$covey_name] && ${covey_before[$covey_name]} == "${!covey_name}" ]] ||
            printf %s "${!covey_name}" >"$COVEY_OUTPUT.$covey_name"
    done
}
trap covey_report EXIT
"""
_PYTHON = """\
import atexit, os, runpy, sys

def report(before):
    for name, value in os.environb.items():
        if before.get(name) != value:
            with open(before[b"COVEY_OUTPUT"] + b"." + name, "wb") as file:
                file.write(value)

atexit.register(report, dict(os.environb))
sys.argv, sys.path[0] = sys.argv[1:], os.getcwd()
runpy.run_path(sys.argv[0], run_name="__main__")
"""
_ANSIBLE = """\
import json, os
from ansible.plugins.callback import CallbackBase

class CallbackModule(CallbackBase):
    CALLBACK_VERSION, CALLBACK_TYPE, CALLBACK_NAME = 2.0, "aggregate", "covey"

    def v2_playbook_on_stats(self, stats):
        for name, value in (item for each in stats.custom.values() for item in each.items()):
            with open(os.environ["COVEY_OUTPUT"] + "." + name, "w") as file:
                file.write(value if isinstance(value, str) else json.dumps(value))
"""
_PLAYBOOK = """\
command -v ansible-playbook >/dev/null || { echo "its machine has no Ansible" >&2; exit 127; }
printf %s "$COVEY_INPUTS" >"$COVEY_FILES/.covey/inputs.yaml"
export ANSIBLE_CALLBACK_PLUGINS="$COVEY_FILES/.covey" LC_ALL=C.UTF-8
log="$COVEY_FILES/.covey/log" status=0
ansible-playbook -i localhost, -c local -e "@$COVEY_FILES/.covey/inputs.yaml" "$script" >"$log" 2>&1 ||
    status=$?
cat "$log"
grep -E '^(fatal|failed|.?ERROR)' "$log" >&2 || true
exit $status"""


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
            lines.append(_launch(used[0][1], path, files, env, inputs))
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
    things, (name, *inside), _ = reader.locate(reader.value(path, place), place)
    if not things:
        raise Invalid(f"{path} leads to no node")
    thing = things[0]
    holder, key = (thing.vertex, f"{thing.name}.{name}") if isinstance(thing, Port) else (thing, name)
    schema = schema_of(thing, name) or Schema()
    for step in inside:
        schema = schema.entries or (schema.type.properties.get(step) if schema.type else None) or Schema()
    within = holder.part.data.setdefault("attributes", {})
    *above, last = key, *map(str, inside)
    for step in above:
        within = within.setdefault(step, {})
    within[last] = value if value == LATER else plain(checked(f'attribute "{name}"', value, schema))
    return holder, key


def _within(scope: Scope, artifact: Artifact) -> str:
    return location(scope.files, artifact).removeprefix(f"{FILES}/")


def _launch(
    primary: Artifact, path: str, files: dict[str, bytes], env: dict[str, str], inputs: dict[str, Any]
) -> str:
    """The line that runs it. Adds what that needs to the files and the environment."""
    kinds, suffix = (
        {one.lower() for one in roles(primary.type)} if primary.type else set(),
        posixpath.splitext(path)[1],
    )
    if path not in files or files[path].startswith(b"\x7fELF"):
        return 'exec "$script"'
    text = files[path] = files[path].removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")
    for name in (name for name in files if name.endswith(".sh")):  # which it may source
        files[name] = files[name].removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")
    words = (
        text.partition(b"\n")[0].removeprefix(b"#!").decode(errors="replace").split()
        if text[:2] == b"#!"
        else []
    )
    program, *flags = [word for word in words if word not in ("/usr/bin/env", "-S")] or [""]
    if suffix in (".yaml", ".yml") or {"ansible", "ansibleplaybook"} & kinds:
        files[".covey/covey.py"], env["COVEY_INPUTS"] = _ANSIBLE.encode(), _unsafe(plain(inputs, LATER))
        return _PLAYBOOK
    if "python" in program or (not program and (suffix == ".py" or "python" in kinds)):
        files[".covey/run.py"] = _PYTHON.encode()
        python = shlex.quote(program) if "python3" in program else "python3"
        return f'exec {python} "$COVEY_FILES/.covey/run.py" "$script"'
    if posixpath.basename(program) in ("sh", "bash") or (
        not program and (suffix in ("", ".sh", ".bash") or "bash" in kinds)
    ):
        files[".covey/outputs.sh"] = _SHELL.encode()
        return f'BASH_ENV="$COVEY_FILES/.covey/outputs.sh" exec {shlex.join(["bash", *flags])} "$script"'
    if not program:
        raise Refused(
            f'Covey cannot run "{primary.file}": it is not shell, Python or Ansible, and has no #! line'
        )
    return 'exec "$script"'


def _unsafe(value: Any) -> str:
    """YAML in which Ansible takes no text for a template."""
    if isinstance(value, dict):
        return (
            "{"
            + ", ".join(f"{msgspec.json.encode(k).decode()}: {_unsafe(v)}" for k, v in value.items())
            + "}"
        )
    if isinstance(value, list):
        return f"[{', '.join(map(_unsafe, value))}]"
    return "!unsafe " * (isinstance(value, str) and "{" in value) + msgspec.json.encode(value).decode()
