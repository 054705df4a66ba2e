"""RPCs that run actions and commands, and bring back the results."""

from collections.abc import AsyncIterator
from typing import Any

import msgspec

from covey_controller.api.access import (
    machine_agent,
    model_admin,
    reader,
    rpc,
)
from covey_controller.api.replies import change, decode, document, query
from covey_controller.calls import Call
from covey_core import limits
from covey_core.commands import tasks
from covey_core.documents.tasks import TaskOutput, TaskState
from covey_core.errors import Denied, Refused
from covey_core.records import Task
from covey_core.reports.operations import list_operations, task_result
from covey_core.stacks import scripts
from covey_core.state import Records, Transaction
from covey_proto import agent_pb2
from covey_proto import client_pb2 as pb


@change("Exec", model_admin)
def queue_exec(tx: Transaction, request: pb.ExecRequest) -> list[str]:
    queued = tasks.queue_exec(
        tx,
        request.command,
        request.seconds,
        machines=request.machines,
        units=request.units,
        applications=request.applications,
        all_machines=request.all_machines,
    )
    return _within_limit(tx, queued)


@change("RunAction")
def run_action(tx: Transaction, request: pb.ActionRequest) -> list[str]:
    parameters = decode(request.parameters, dict[str, Any])
    return _within_limit(
        tx, tasks.queue_action(tx, request.units, request.action, parameters, request.seconds)
    )


def _within_limit(tx: Transaction, queued: list[str]) -> list[str]:
    for machine in {tx.need(Task, id).machine for id in queued[1:]}:
        if len(tx.find(Task, "open_on", machine)) > limits.OPEN_TASKS_PER_MACHINE:
            raise Refused(
                f"machine {machine} may have {limits.OPEN_TASKS_PER_MACHINE:,} unfinished tasks; "
                "wait for some, or use `covey cancel-task`"
            )
    return queued


@change("CancelTasks")
def cancel_tasks(tx: Transaction, request: pb.RemoveRequest) -> None:
    tasks.cancel_tasks(tx, request.names)


@query("ListOperations")
def operations(records: Records, request: pb.ModelRequest) -> object:
    return list_operations(records)


@rpc("Client.TaskResults", reader)
async def task_results(call: Call, request: pb.TaskResultsRequest) -> AsyncIterator[pb.Document]:
    model = call.runtime.model(request.model)

    async def news_of(id: str, seen: int) -> None:
        await model.until(lambda: not model.records.need(Task, id).open_on or model.task_reports[id] > seen)

    for done, id in enumerate(request.tasks[request.position :], request.position):
        seen = 0
        while True:
            if request.wait:
                await news_of(id, seen)
            task, seen = model.records.need(Task, id), model.task_reports[id]
            is_last = not request.wait or not task.open_on
            yield document(task_result(task, await model.outputs.get(id)), done + is_last)
            if is_last:
                break


@rpc("Agent.ReportTask", machine_agent)
async def report_task(call: Call, report: agent_pb2.TaskReport) -> agent_pb2.Done:
    model = call.own_model
    task = model.records.get(Task, report.task)
    if task and task.machine != call.caller.name:
        raise Denied("permission denied")
    if not task or task.state in ("completed", "failed"):
        return agent_pb2.Done()
    state = msgspec.convert(report.state, TaskState)
    output = msgspec.msgpack.decode(report.output, type=TaskOutput) if report.output else None
    if output and not task.step:  # a stack's script may print secrets, so its output is sealed instead
        await model.outputs.put(task.id, report.output)

    def command(tx: Transaction) -> None:
        tasks.report_task(tx, task.id, state, report.message, report.started)
        if output and task.step and state != "running":
            scripts.note_result(tx, call.runtime.vault, task, output.results)

    await model.run(command)
    if state == "running":
        model.task_reports[task.id] += 1
        model.touch()
    else:
        del model.task_reports[task.id]
    return agent_pb2.Done()
