"""Having a machine's agent run a script for a resource, and taking its result."""

import hashlib
from typing import Any

import msgspec
from msgspec.structs import replace

from covey_core import limits
from covey_core.commands.tasks import finish_task, queue_step
from covey_core.errors import Denied
from covey_core.records import StackData, StackResource, Task
from covey_core.secrets import Vault
from covey_core.stacks.parts import Part, Pending, seal, unseal
from covey_core.stacks.specs import Script
from covey_core.state import Records, Transaction


def start(part: Part, machine: str, script: Script, seconds: float = 0) -> None:
    cancel(part)
    part.data.pop("result", None)
    part.data |= {
        "script": msgspec.to_builtins(script),
        "task": queue_step(part.tx, machine, part.id, part.label, seconds),
    }


def cancel(part: Part) -> None:
    part.data.pop("running", None)
    finish_task(part.tx, part.data.pop("task", ""), "cancelled", "its stack has changed")


def is_running(part: Part) -> bool:
    return bool((task := part.tx.get(Task, part.data.get("task", ""))) and task.open_on)


def result(part: Part) -> dict[str, Any]:
    """With `return-code`, which is 1 for a script that never ended."""
    task = part.tx.get(Task, part.data["task"])
    if task and task.open_on:
        raise Pending(f"{part.path} waits for machine {task.machine} to run its script")
    found: dict[str, Any] = part.data.get("result") or {}
    problem = task.message if task and task.state != "completed" else ""
    return {"return-code": 1} | found | {"stderr": "\n".join(filter(None, (found.get("stderr"), problem)))}


def complaint(part: Part, code: int, stderr: str) -> str:
    last = " ".join(part.run.scrub(stderr).splitlines()[-3:])[-limits.FAILURE_LINE_CHARACTERS :]
    return f"its script ended with status {code}: {last}" if code else ""


def script_for(records: Records, vault: Vault, id: str, machine: str) -> Any:
    task = records.get(Task, id)
    resource = records.get(StackResource, task.step) if task and task.open_on == machine else None
    if not resource:
        raise Denied("permission denied")
    script = unseal(vault, resource.sealed_as, resource.sealed, list[dict[str, Any]])[1]["script"]
    for sha256 in script.get("files", {}).values():
        file = records.need(StackData, f"{resource.stack}/file/{sha256}")
        script.setdefault("contents", {})[sha256] = vault.open(file.sealed_as, file.sealed)["file"]
    return script


def keep_file(part: Part, content: bytes) -> str:
    """Once for the whole stack, and for as long as a resource needs it. Returns its SHA-256."""
    sha256 = hashlib.sha256(content).hexdigest()
    file = StackData(id=f"{part.record.stack}/file/{sha256}", sealed=b"")
    if not part.tx.get(StackData, file.id):
        part.tx.put(replace(file, sealed=part.run.vault.seal(file.sealed_as, {"file": content})))
    return sha256


def note_result(tx: Transaction, vault: Vault, task: Task, results: dict[str, Any]) -> None:
    if resource := tx.get(StackResource, task.step):
        properties, data = unseal(vault, resource.sealed_as, resource.sealed, list[dict[str, Any]])
        if data.get("task") == task.id:
            most = limits.SCRIPT_OUTPUT_BYTES
            data["result"] = results | {name: results.get(name, "")[-most:] for name in ("stdout", "stderr")}
            tx.put(replace(resource, sealed=seal(vault, resource.sealed_as, (properties, data))))
