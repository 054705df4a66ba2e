"""Carries one unit through its steps: run the hook, save the outcome, have it accepted."""

import asyncio
import random
import secrets
import time
from collections.abc import Awaitable

import msgspec
from msgspec.structs import replace

from covey_agent import paths
from covey_agent.failures import explain
from covey_agent.hooks.context import REBOOT_NOW, HookContext
from covey_agent.hooks.processes import Job, kill_session
from covey_agent.hooks.runner import Runner
from covey_agent.hooks.transcript import Transcript
from covey_agent.journal import Journal
from covey_agent.link import now
from covey_agent.services import Services
from covey_agent.tools.relay import Relay
from covey_agent.visits import Visit, Visits
from covey_core import limits
from covey_core.documents.logs import entity_tag
from covey_core.errors import CoveyError
from covey_core.hook_commit import Announcements, HookCommit, Writes, edited
from covey_core.loops import LoopGuard
from covey_core.progress import Hook, Setback
from covey_core.records import Bag, Failure, Unit, UnitStatus
from covey_core.resolver import Resolver, Step
from covey_proto.agent_pb2 import Activity

_FIRST_RETRY_SECONDS = 5
_LAST_RETRY_SECONDS = 300
_SETTING_UP = (
    "install",
    "upgrade-charm",
    "storage-attached",
    "created",
    "leader-elected",
    "leader-settings-changed",
    "config-changed",
    "start",
)
_SLOWED = 'slowed, because its hooks for "{}" keep changing the data that sets them off'
_STATUS_DURING = {
    "install": ("maintenance", "installing charm software"),
    "stop": ("maintenance", "stopping charm software"),
}


class UnitAgent:
    def __init__(self, name: str, services: Services, relay: Relay, visits: Visits) -> None:
        self._name = name
        self._services = services
        self._view = services.view
        self._visits = visits
        self._journal = Journal(paths.PROGRESS / entity_tag(name))
        self._runner = Runner(name, services, relay)
        self._progress = self._journal.entry.before
        self._loops = LoopGuard()
        self._turn = asyncio.Lock()
        """Held through each step, so that a parallel action commits between two."""
        self._recovered = False
        self._retry_at = 0.0
        self._status_updated = now()
        self.alarm: float | None = None
        """When a timer next gives this unit something to do, as of the last `next_step`."""

    @property
    def installed(self) -> bool:
        """Or has tried to be, since actions also run on a unit in error."""
        return self._recovered and (self._progress.installed or self._progress.setback is not None)

    @property
    def slowed(self) -> str:
        relations = (self._progress.relations.get(id) for id in self._loops.paused(now()))
        return next((_SLOWED.format(known.endpoint) for known in relations if known), "")

    async def recover(self) -> bool:
        """Finishes, once, what the last agent process left undone."""
        if self._recovered:
            return False
        begun = self._journal.interrupted()
        if begun and begun.process and begun.process.alive:
            kill_session(begun.process.pid)
        await self._deliver()
        if begun:
            self._log("WARNING", f'hook "{begun.hook.name}" was interrupted when the agent stopped')
            if self._services.model_config.retry_hooks and not self._progress.setback:
                # Not the charm's fault, so it is run again before anybody is told of an error.
                setback = Setback(begun.hook, Failure(secrets.token_hex(8), begun.hook.name, time.time()), 0)
                self._progress = replace(self._progress, setback=setback)
                self._journal.record(self._progress, Step(), None, False)
            else:
                await self._fail(begun.hook)
        self._recovered = True
        return True

    def next_step(self) -> Step | None:
        config, setback, clock = self._services.model_config, self._progress.setback, now()
        if not setback:
            timer = self._status_updated + config.update_status_seconds
        elif self._visits.debugger_for(self._name, setback.hook.name):
            timer = 0
        else:
            timer = self._retry_at if config.retry_hooks else clock + _LAST_RETRY_SECONDS
        unit, paused, wall = self._view.need(Unit, self._name), self._loops.paused(clock), time.time()
        resolver = Resolver(self._view, unit, self._progress, self._services.boot, wall)
        step = resolver.next_step(retry_due=timer <= clock, update_status_due=timer <= clock, paused=paused)
        if not step:
            times = timer, clock + (resolver.next_secret_time() or 0) - wall, *paused.values()
            self.alarm = min((moment for moment in times if moment > clock), default=None)
        return step

    def can_put_off(self, step: Step | None) -> bool:
        """Tasks go ahead of most hooks, but find the unit set up, with the charm and config of the moment."""
        if self._progress.setback:
            return not step
        return self._progress.installed and not (
            step and (step.enter or (step.hook and step.hook.kind in _SETTING_UP))
        )

    async def take(self, step: Step) -> None:
        async with self._turn:
            if step.hook and step.run:
                await self._run_hook(step, step.hook)
                return
            self._services.link.report(Activity())
            if step.remove_unit:  # its last lines must arrive while the controller still knows it
                await self._services.logbook.flush()
            await self._store(step)

    async def run_task(self, transcript: Transcript, job: Job) -> int:
        task = transcript.task
        if not task.parallel:
            self._report(f"running action {task.action}" if task.action else "running a command")
        action = transcript if task.action else None
        context = HookContext(self._services, self._name, self._progress, job, action=action)
        return await self._as_hook(context, self._runner.run_task(context, transcript))

    async def receive(self, visit: Visit) -> None:
        self._visits.take(visit)
        self._report("running juju-exec")
        context = HookContext(self._services, self._name, self._progress, Job())
        try:
            await self._as_hook(context, self._runner.lend(context, visit))
        except Exception as error:
            visit.finish(explain(error))
        visit.finish("")

    def rest(self) -> None:
        if self.installed:
            self._services.logbook.status(self._name, "juju-unit", "idle")

    def abandon(self) -> None:
        """For a unit that was removed by force, perhaps in the middle of a hook."""
        self._runner.end_all("the unit was removed")

    def close(self) -> None:
        self._runner.close()
        self._visits.turn_away(self._name)
        del self._services.charm_files[self._name]

    async def _as_hook(self, context: HookContext, work: Awaitable[int]) -> int:
        """Commits as a hook would. A failure does not put the unit in error."""
        code = await work
        if code:
            context.writes = Writes()
        if self._view.get(Unit, self._name) and (context.writes, context.announcements) != (
            Writes(),
            Announcements(),
        ):
            async with self._turn:
                if rejection := await self._store(Step(), context):
                    raise CoveyError(rejection)
        if context.job.reason == REBOOT_NOW or (context.wants_reboot and not code):
            paths.REBOOT.touch()
        return code

    async def _run_hook(self, step: Step, hook: Hook) -> None:
        if not self._view.get(Unit, self._name):
            return
        if debugger := self._visits.debugger_for(self._name, hook.name):
            self._visits.take(debugger)
        self._report(f"{'debugging' if debugger else 'running'} {hook.name} hook")
        job = Job(lambda process: self._journal.begin(hook, process))
        context = HookContext(self._services, self._name, step.after(self._progress), job, hook)
        if status := _STATUS_DURING.get(hook.kind):
            context.announce(Announcements(unit_status=status))
        self._journal.begin(hook)
        try:
            problem = await self._runner.run_hook(context, hook, debugger)
        except Exception as error:
            problem = explain(error)
            context.last_lines.append(problem)
        if hook.kind in ("update-status", "start"):
            self._status_updated = now()
        if self._view.get(Unit, self._name):
            problem = await self._conclude(step, hook, context, problem)
        if debugger:
            debugger.finish(problem and f'hook "{hook.name}" failed: {problem}')

    async def _conclude(self, step: Step, hook: Hook, context: HookContext, problem: str) -> str:
        if context.job.reason == REBOOT_NOW:  # the hook is neither done nor failed, so it runs again
            paths.REBOOT.touch()
            context.writes = Writes()
            return await self._store(Step(), context)
        if problem:
            self._log("ERROR", f'hook "{hook.name}" failed: {problem}')
            await self._fail(hook, context)
            return problem
        if hook.kind == "start" and not (context.set_status or self._journal.entry.charm_set_status):
            context.announcements.unit_status = "unknown", ""
        if hook.kind == "remove":
            context.announcements.unit_status = "terminated", ""
        if self._loops.note(hook, self._changes_a_bag(context.writes), now()):
            self._log("WARNING", _SLOWED.format(hook.endpoint))
        if context.wants_reboot:
            paths.REBOOT.touch()  # first, so that no crash loses it
        rejection = await self._store(step, context)
        if rejection and context.wants_reboot:
            paths.REBOOT.unlink()
        return rejection

    def _changes_a_bag(self, writes: Writes) -> bool:
        stored = ((self._view.get(Bag, id) or Bag(id=id), edits) for id, edits in writes.bags.items())
        return any(edited(bag.values, edits) != bag.values for bag, edits in stored)

    async def _fail(self, hook: Hook, context: HookContext | None = None, output: str = "") -> None:
        attempts = self._progress.setback.attempts + 1 if self._progress.setback else 1
        advice = ""
        if context:
            context.writes = Writes()
            advice, output = context.job.reason or context.advice(), "\n".join(context.last_lines)
        failure = Failure(secrets.token_hex(8), hook.name, time.time(), advice, output)
        self._progress = replace(self._progress, setback=Setback(hook, failure, attempts))
        pause = min(_FIRST_RETRY_SECONDS * 2 ** min(attempts - 1, 10), _LAST_RETRY_SECONDS)
        self._retry_at = now() + pause * random.uniform(1, 1.2)
        self._services.link.report(Activity())  # so that status never shows a failed hook as still running
        await self._store(Step(), context)

    async def _store(self, step: Step, context: HookContext | None = None) -> str:
        """Saves the outcome, and only then sends it. Returns the rejection, if any."""
        news, writes = (context.announcements, context.writes) if context else (Announcements(), Writes())
        writes, setback = step.complete(writes), step.after(self._progress).setback
        failure = setback.failure if setback else None
        commit = HookCommit(
            self._name, secrets.token_hex(8), context.term if context else 0, news, writes, failure
        )
        says_nothing = news == Announcements() and writes == Writes() and not self._progress.setback
        if len(msgspec.json.encode(commit)) > limits.HOOK_COMMIT_BYTES:
            return await self._rejected(
                step, f"its writes exceed {limits.HOOK_COMMIT_BYTES // limits.MIB} MiB"
            )
        set_status = bool(context and context.set_status)
        async with self._services.mounts.letting_go(writes.detach):
            self._journal.record(self._progress, step, None if says_nothing else commit, set_status)
            return await self._deliver()

    async def _deliver(self) -> str:
        entry = self._journal.entry
        rejection = await self._services.link.commit(entry.commit) if entry.commit else ""
        if not rejection:
            self._progress = entry.step.after(entry.before)
        else:
            await self._rejected(entry.step, rejection)
        if (
            self._journal.entry is entry
            and entry.commit
            and entry.commit.writes
            and (entry.commit.writes.secrets or entry.commit.writes.stack)
        ):
            self._journal.record(self._progress, Step(), None, False)  # so that no secret stays on the disk
        if status := self._view.get(UnitStatus, self._name):
            self._services.logbook.status(self._name, "workload", status.shown.state, status.shown.message)
        return rejection

    async def _rejected(self, step: Step, reason: str) -> str:
        source = f'hook "{step.hook.name}"' if step.hook else "a command"
        self._log("ERROR", message := f"the changes of {source} were rejected: {reason}")
        if step.hook:
            await self._fail(step.hook, output=message)
        elif self._progress.setback:
            await self._store(Step())  # the failure itself must still be told
        return reason

    def _report(self, activity: str) -> None:
        self._services.link.report(Activity(unit=self._name, description=activity))
        self._services.logbook.status(self._name, "juju-unit", "executing", activity)

    def _log(self, level: str, message: str) -> None:
        self._services.logbook.write(self._name, level, "covey.agent", message)
