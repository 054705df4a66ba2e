"""Having a machine's agent run a script for a resource, and taking its result."""

from typing import Any

import msgspec
from msgspec.structs import replace

from covey_core import limits
from covey_core.commands.tasks import finish_task, queue_step
from covey_core.errors import Denied
from covey_core.records import StackResource, Task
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
    finish_task(part.tx, part.data.pop("task", ""), "cancelled", "its stack has changed")


def is_running(part: Part) -> bool:
    return bool((task := part.tx.get(Task, part.data.get("task", ""))) and task.open_on)


def result(part: Part) -> dict[str, Any]:
    """With `return-code`, which is 1 for a script that never ended."""
    task = part.tx.get(Task, part.data["task"])
    if task and task.open_on:
        raise Pending(f"{part.path} waits for machine {task.machine} to run its script")
    found: dict[str, Any] = part.data.get("result") or {}
    return {"return-code": 1, "stderr": task.message if task else ""} if "return-code" not in found else found


def script_for(records: Records, vault: Vault, id: str, machine: str) -> Any:
    task = records.get(Task, id)
    resource = records.get(StackResource, task.step) if task and task.open_on == machine else None
    if not resource:
        raise Denied("permission denied")
    return unseal(vault, resource.sealed_as, resource.sealed, list[dict[str, Any]])[1]["script"]


def note_result(tx: Transaction, vault: Vault, task: Task, results: dict[str, Any]) -> None:
    if resource := tx.get(StackResource, task.step):
        properties, data = unseal(vault, resource.sealed_as, resource.sealed, list[dict[str, Any]])
        if data.get("task") == task.id:
            most = limits.SCRIPT_OUTPUT_BYTES
            data["result"] = results | {name: results.get(name, "")[-most:] for name in ("stdout", "stderr")}
            tx.put(replace(resource, sealed=seal(vault, resource.sealed_as, (properties, data))))
