"""Runs users' actions and commands, each at most once, and reports their results."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from contextlib import suppress

import msgspec

from covey_agent import paths
from covey_agent.failures import explain
from covey_agent.hooks.environment import machine_environment
from covey_agent.hooks.processes import Job, ending, kill_session, run_shell
from covey_agent.hooks.transcript import Transcript
from covey_agent.services import Services
from covey_agent.unit import UnitAgent
from covey_core.documents.tasks import TaskState
from covey_core.errors import CoveyError
from covey_core.lookups import in_order
from covey_core.records import Task
from covey_proto.agent_pb2 import TaskReport
from covey_system.files import write_durably
from covey_system.processes import Process

_REPORT_SECONDS = 0.25

Run = Callable[[Transcript, Job], Awaitable[int]]


class Tasks:
    """Parallel tasks start at once. The others wait for their turn among their unit's hooks."""

    def __init__(self, services: Services, group: asyncio.TaskGroup) -> None:
        paths.TASKS.mkdir(exist_ok=True)
        self._services = services
        self._group = group
        self.may_run_scripts = asyncio.Event()
        self._taken: dict[str, Job] = {}
        for marker in paths.TASKS.glob("*.pid"):
            if process := Process.running(marker):
                kill_session(process.pid)

    @property
    def are_running(self) -> bool:
        return bool(self._taken)

    def follow_view(self, units: Mapping[str, UnitAgent]) -> None:
        open_tasks = {task.id: task for task in self._services.view.all(Task)}
        for id in self._taken.keys() - open_tasks.keys():
            self._taken.pop(id).end("cancelled")  # if it still runs, it was cancelled or timed out
            for name in (id, f"{id}.pid"):
                (paths.TASKS / name).unlink(missing_ok=True)
        for task in open_tasks.values():
            agent = units.get(task.unit)
            if (
                task.parallel
                and task.id not in self._taken
                and (not task.unit or (agent and agent.installed))
            ):
                self._group.create_task(
                    self.run(task, agent.run_task if agent else self._on_machine), name=f"task {task.id}"
                )

    def next_for(self, unit: str) -> Task | None:
        waiting = (t for t in self._services.view.all(Task) if t.unit == unit and t.id not in self._taken)
        return next((task for task in in_order(waiting) if not task.parallel), None)

    def run(self, task: Task, run: Run) -> Coroutine[None, None, None]:
        """Takes the task now, and returns the work of running it."""
        pid_file = paths.TASKS / f"{task.id}.pid"
        job = self._taken[task.id] = Job(lambda process: pid_file.write_bytes(msgspec.json.encode(process)))
        return self._work(Transcript(task), job, run)

    async def _work(self, transcript: Transcript, job: Job, run: Run) -> None:
        task, started, done = transcript.task, time.time(), asyncio.Event()

        async def report(state: TaskState, message: str = "", code: int | None = None) -> None:
            output = msgspec.msgpack.encode(transcript.output(code))
            with suppress(CoveyError):  # the machine is being removed
                await self._services.calls.report_task(
                    TaskReport(task=task.id, state=state, message=message, started=started, output=output)
                )

        async def report_progress() -> None:
            """A task that ends at once is reported only once."""
            while True:
                with suppress(TimeoutError):
                    await asyncio.wait_for(done.wait(), _REPORT_SECONDS)
                if done.is_set():
                    return
                transcript.logged.clear()
                await report("running")
                await transcript.logged.wait()  # which the end sets too

        reporting = self._group.create_task(report_progress(), name=f"report {task.id}")
        outcome = await self._outcome(transcript, job, run)
        done.set()
        transcript.logged.set()
        await reporting
        await self._services.logbook.flush()
        await report(*outcome)

    async def _outcome(self, transcript: Transcript, job: Job, run: Run) -> tuple[TaskState, str, int | None]:
        task = transcript.task
        if (paths.TASKS / task.id).exists():
            return "aborted", "the agent stopped while the task was running", None
        try:
            write_durably(paths.TASKS / task.id, b"")
            code = await run(transcript, job)
        except Exception as error:
            return "failed", explain(error), 1
        if task.action and (code or transcript.failure is not None):
            return (
                "failed",
                transcript.failure or (ending(code) if code else "action failed without reason given"),
                code,
            )
        return "completed", transcript.remark, code

    async def _on_machine(self, transcript: Transcript, job: Job) -> int:
        if transcript.task.step:
            from covey_agent.scripts import run_script

            await self.may_run_scripts.wait()
            return await run_script(self._services, transcript, job)
        with transcript.capturing() as outputs:
            return await run_shell(
                transcript.task.command, machine_environment(self._services), "/", outputs, job
            )
