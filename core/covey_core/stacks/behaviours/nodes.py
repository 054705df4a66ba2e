"""The nodes and relationships of a TOSCA service, which run one operation at a time.

Each keeps the jobs that take it down, since by then the template that gave them may be gone.
"""

import hashlib
from collections.abc import Collection
from typing import Any

import msgspec
from msgspec import Struct

from covey_core.errors import CoveyError
from covey_core.records import Machine
from covey_core.stacks import scripts
from covey_core.stacks.parts import Behaviour, Part, behaviour, family
from covey_core.stacks.services import IDENTITY, NODE, RELATIONSHIP
from covey_core.stacks.specs import Script

STATES = {
    "create": ("creating", "created"),
    "configure": ("configuring", "configured"),
    "start": ("starting", "started"),
    "stop": ("stopping", "configured"),
    "delete": ("deleting", "initial"),
}
FAREWELLS = {NODE: ("stop", "delete"), RELATIONSHIP: ("remove_target", "remove_source")}
FAREWELL_SECONDS = 600
_NOT_DUE = {"stop": ("initial", "creating", "created", "configuring", "configured"), "delete": ("initial",)}


class Job(Struct, frozen=True):
    name: str
    """INTERFACE.OPERATION"""
    machine: str
    script: Script
    seconds: float = 0

    @property
    def digest(self) -> str:
        return hashlib.sha256(msgspec.json.encode((self.machine, self.script), order="sorted")).hexdigest()[
            :16
        ]


class Failed(CoveyError):
    """An operation ran, and did not succeed."""


def perform(part: Part, job: Job, label: str) -> dict[str, Any]:
    """Starts it, unless that is what is running, and raises `Pending` until it has ended.

    Returns its result.
    """
    if part.tx.is_trial:
        part.remark(f"runs {job.name} on machine {job.machine}")
        return {}
    attempt, running = part.run.stack.attempt, part.data.get("running", ("", 0))
    failed_before = running[1] != attempt and part.data.get("result", {}).get("return-code")
    if running[0] != label or failed_before:
        if not (machine := part.tx.get(Machine, job.machine)) or machine.dying:
            raise Failed(f"{job.name}: machine {job.machine} is gone")
        scripts.start(part, job.machine, job.script, job.seconds)
        part.data["running"] = label, attempt
    result = scripts.result(part)
    for key in ("running", "script", "result", "task"):
        part.data.pop(key, None)
    if problem := scripts.complaint(part, result["return-code"], result.get("stderr", "")):
        raise Failed(f"{job.name}: {problem}")
    part.run.tell(part.path, "OPERATION_COMPLETE", job.name)
    return result


def take_down(part: Part, operation: str) -> None:
    """Runs one of the jobs that it has kept, if that is due."""
    data, state = part.data, part.data.get("state", "initial")
    if state in _NOT_DUE.get(operation, ()):
        return
    if kept := data.get("farewells", {}).get(operation):
        job = msgspec.convert(kept, Job)
        machine = part.tx.get(Machine, job.machine)
        goes_anyway = machine and machine.stack and part.run.stack.action == "DELETE"
        may_be_down = operation == "stop" and state != "started"
        try:
            if machine and machine.public_key and not machine.dying:
                perform(part, job, f"{operation} {job.digest}")
        except Failed as failure:
            if not (part.is_disposable or goes_anyway or may_be_down):
                raise
            part.run.tell(part.path, "OPERATION_FAILED", str(failure))
    if operation in STATES:
        data["state"] = STATES[operation][1]
    else:
        data.get("farewells", {}).pop(operation, None)
    data["done"] = {
        name: one for name, one in data.get("done", {}).items() if operation == "stop" and name != "start"
    }


@behaviour(NODE, RELATIONSHIP)
class Node(Behaviour):
    replaced_by = IDENTITY

    def succeed(self, part: Part) -> None:
        """Until now it also held what a rollback would need."""
        part.amend(claims=part.data.get("claims", {}))

    def delete(self, part: Part) -> None:
        twins = (part.run.get(id) for id in part.data.get("twins", ()))
        if any(twin and twin.record.state != "deleting" for twin in twins):
            part.data.get("farewells", {}).pop("delete", None)
        try:
            for operation in () if part.run.stack.forced else FAREWELLS[family(part.record.type)]:
                take_down(part, operation)
        except Failed as failure:
            raise Failed(f"{part.path}: {failure}") from None
        scripts.cancel(part)

    def files(self, part: Part) -> Collection[str]:
        jobs = [*part.data.get("farewells", {}).values(), part.data]
        return [sha256 for job in jobs for sha256 in job.get("script", {}).get("files", {}).values()]
