"""Beginning a change to a stack, and taking it to its end: built, cleared up after, or rolled back."""

from typing import TYPE_CHECKING, TypeVar
from uuid import UUID

from msgspec.structs import replace

import covey_core.stacks.behaviours  # noqa: F401 (registers them)
from covey_controller.stacks import groups
from covey_controller.stacks.walk import NESTED, Walk
from covey_core.commands.models import check_accepts_workloads
from covey_core.errors import Invalid, Refused, TimedOut, abridge
from covey_core.lookups import charm_of
from covey_core.names import check_name
from covey_core.records import Application, Stack, StackData, StackHistory, StackRun
from covey_core.records.stacks import Event
from covey_core.reports.stacks import locate
from covey_core.secrets import Vault
from covey_core.specs import Fate
from covey_core.stacks.behaviours.nodes import Failed
from covey_core.stacks.behaviours.volumes import needs_word
from covey_core.stacks.convergence import Convergence, note_events
from covey_core.stacks.parts import LATER, seal, unseal
from covey_core.stacks.specs import Goal, Results, StackDeployment
from covey_core.state import Records, Transaction
from covey_formats.heat import source

if TYPE_CHECKING:
    from covey_controller.services.walk import ServiceWalk

T = TypeVar("T")

USUAL_SECONDS = 3600.0


class Stacks:
    """The commands on one model's stacks."""

    def __init__(self, tx: Transaction, vault: Vault) -> None:
        self.tx = tx
        self.vault = vault

    def deploy(self, spec: StackDeployment, fetched: Goal) -> None:
        """`fetched` has the charms, and what the user may do."""
        check_accepts_workloads(self.tx, force=False)
        name, _, inside = spec.path.strip("/").partition("/")
        stack = locate(self.tx, spec.path)[0] if inside else self.tx.get(Stack, name) or self.new(name)
        if stack.action == "DELETE":
            way_out = "wait for that" if stack.phase else "that failed, so use remove-stack again"
            raise Refused(f'stack "{name}" is being removed; {way_out}')
        self.check_idle(stack)
        old = load(self.tx, self.vault, name, "goal", Goal) or Goal()
        if inside and spec.files.language == "tosca":
            raise Invalid("a TOSCA service is a stack of its own; give it a name without a /")
        if inside:
            if all(part.record.type != NESTED for part in self.converge(stack, old).at(inside)):
                raise Invalid(f'"{spec.path}" is not a nested stack')
            overrides = old.overrides | {inside: spec.files}
            goal = replace(
                old, overrides=overrides, charms=old.charms | fetched.charms, may_trust=fetched.may_trust
            )
        else:
            goal = replace(fetched, files=spec.files, sizes=old.sizes)
        self.begin(replace(stack, forced=spec.force), goal, spec.fate, spec.seconds)

    def remove(self, name: str, fate: Fate, force: bool) -> None:
        if (stack := self.tx.need(Stack, name)).private:
            raise Refused(f'stack "{name}" belongs to the application of that name, and goes with it')
        for run in self.tx.find(StackRun, "open_in", name):
            self.tx.put(replace(run, state="failed", message="its stack was removed"))
        self.begin(replace(stack, action="DELETE", forced=force), Goal(), fate)

    def check_idle(self, stack: Stack) -> None:
        """A change would cut short an operation that a user or a policy has started."""
        for run in self.tx.find(StackRun, "open_in", stack.id) if not stack.phase else ():
            raise Refused(f'stack "{stack.id}" is running {run.what}; wait for that, or use cancel-task')

    def signal(self, path: str, fate: Fate) -> None:
        """Fires a scaling policy."""
        stack, inside = locate(self.tx, path)
        if stack.phase:
            raise Refused(f'stack "{stack.id}" is {stack.status}; signal it when that is over')
        run = self.converge(stack, goal := load(self.tx, self.vault, stack.id, "goal", Goal) or Goal())
        policy = next(
            (part for part in run.at(inside) if part.record.type == "OS::Heat::ScalingPolicy"), None
        )
        if not policy:
            raise Invalid(f'"{path}" is not an OS::Heat::ScalingPolicy')
        group = run.find(policy, policy.properties["auto_scaling_group_id"], "group", [groups.SCALING_GROUP])
        for part in (policy, group):
            if (left := part.data.get("scaled", 0) + (part.properties["cooldown"] or 0) - self.tx.now) > 0:
                raise Refused(f'"{part.path}" is cooling down, for {left:.0f} s more')
            part.data["scaled"] = self.tx.now
        run.save()
        size = group.properties["desired_capacity"], groups.scaled(group, policy.properties)
        self.begin(stack, replace(goal, sizes=goal.sizes | {group.path: size}), fate)

    def new(self, name: str, private: bool = False) -> Stack:
        if not private and self.tx.get(Application, name) and charm_of(self.tx, name).meta.stack:
            raise Refused(f'the application "{name}" has a stack of that name; choose another')
        uuid = str(UUID(self.tx.new_id().zfill(32)))
        return Stack(
            id=check_name("stack", name), uuid=uuid, created=self.tx.now, updated=self.tx.now, private=private
        )

    def begin(self, stack: Stack, goal: Goal, fate: Fate = "", seconds: float = USUAL_SECONDS) -> None:
        """It overtakes any change that is under way. What can be known to fail is refused here."""
        tx, good = self.tx, load(self.tx, self.vault, stack.id, "good", Goal) or Goal()
        stack = replace(
            stack,
            action=stack.action if stack.action == "DELETE" else "UPDATE" if good.files else "CREATE",
            fate=fate,
            failure="",
            leftover="",
            stuck=False,
            files=tuple(sorted({file for one in (goal, good) for file in _files(one)})),
        )
        self._start(stack, goal, seconds)
        self.advance(stack.id, strictly=True)
        if (begun := tx.get(Stack, stack.id)) and begun.phase == "building":
            trial = Transaction(tx, tx.now, tx.new_id)
            trial.is_trial = True
            try:
                Stacks(trial, self.vault).advance(stack.id, strictly=True)
            finally:
                trial.undo()

    def advance(self, name: str, strictly: bool = False) -> float | None:
        """As far as it can go now. Returns when to look again, should nothing happen before."""
        stack = self.tx.need(Stack, name)
        run = self.converge(stack, load(self.tx, self.vault, name, "goal", Goal) or Goal())
        try:
            awaited = self._build(run) if stack.phase == "building" else []
        except Exception as error:  # whatever it is, the change must end
            if strictly:
                raise
            return self._fail(run, run.scrub(str(error)))
        if run.stack.phase == "clearing":
            try:
                awaited = run.clear()
            except Failed as failure:
                advice = "; mend the cause on its machine and try again, or add --force"
                run.stack = replace(run.stack, leftover=run.scrub(f"{failure}{advice}"))
        stack = replace(
            run.stack, waiting=run.scrub(abridge(awaited, 3, "; ")) or run.stack.waiting * self.tx.is_trial
        )
        if not awaited:
            stack = replace(
                stack,
                phase="",
                forced=False,
                updated=self.tx.now,
                settled=stack.settled + (not stack.failure),
            )
            run.tell("", stack.status)
            run.drop_unused_files()
        run.save()
        self.tx.put(stack)
        if stack.status == "DELETE_COMPLETE":
            self._forget(name)
        return min(run.alarm or stack.deadline, stack.deadline) if stack.phase == "building" else None

    def converge(self, stack: Stack, goal: Goal) -> Convergence:
        return Convergence(self.tx, self.vault, stack, goal, _read_cloud_config)

    def store(self, name: str, what: str, value: object) -> None:
        record = StackData(id=f"{name}/{what}", sealed=b"")
        self.tx.put(replace(record, sealed=seal(self.vault, record.sealed_as, value)))

    def tell(self, name: str, path: str, status: str, message: str) -> None:
        note_events(self.tx, name, [Event(self.tx.now, path, status, message)])

    def _start(self, stack: Stack, goal: Goal, seconds: float) -> None:
        now = self.tx.now
        stack = replace(
            stack,
            phase="building",
            waiting="",
            attempt=stack.attempt + 1,
            deadline=now + seconds,
            updated=now,
        )
        self.tell(stack.id, "", stack.status, stack.failure)
        self.tx.put(stack)
        self.store(stack.id, "goal", goal)

    def _build(self, run: Convergence) -> list[str]:
        walk, stack = _walk_of(run), run.stack
        if awaited := walk.build():
            if self.tx.now >= stack.deadline:
                raise TimedOut(f"it timed out: {abridge(awaited, 3, '; ')}")
            self._check_immutable(run, walk)
            return awaited
        levels = walk.levels()
        self._check_immutable(run, walk)
        at_risk = [
            part.path for part in run.unwanted() if needs_word(part) and part.record.state != "deleting"
        ]
        if at_risk and not stack.fate and not (stack.private and stack.action == "DELETE"):
            raise Refused(
                f"this would replace or drop volumes ({abridge(at_risk)}); add --destroy-storage to destroy "
                "their data, or --release-storage to leave that in the cloud"
            )
        reached = walk.succeed()
        run.prove()
        for what in ("goal", "good"):
            self.store(stack.id, what, reached)
        self.store(stack.id, "results", Results(levels, bool(run.secrets())))
        unsure = f"what becomes of these is known only later: {abridge(dict.fromkeys(walk.unsure))}"
        run.stack = replace(stack, phase="clearing", waiting=unsure if walk.unsure else "")
        return []

    def _check_immutable(self, run: Convergence, walk: "Walk | ServiceWalk") -> None:
        scopes = walk.scopes if isinstance(walk, Walk) else []
        fixed = [
            (scope, name)
            for scope in scopes
            for name, one in scope.template.parameters.items()
            if one.immutable
        ]
        results = load(self.tx, self.vault, run.stack.id, "results", Results) if fixed else None
        for scope, name in fixed:
            old = results.levels.get(scope.path) if results else None
            if (
                old
                and scope.parameter(name) not in (old.parameters.get(name, LATER), LATER)
                and name in old.parameters
            ):
                raise Refused(f'the parameter "{name}" of {scope.template.name} is immutable')

    def _fail(self, run: Convergence, reason: str) -> float | None:
        stack = run.stack
        run.save()
        if stack.failure:
            failure = f"{stack.failure}; then the rollback failed: {reason}"
            self.tx.put(
                replace(stack, failure=failure, stuck=True, phase="", waiting="", updated=self.tx.now)
            )
            return None
        good = load(self.tx, self.vault, stack.id, "good", Goal) or Goal()
        self._start(replace(stack, failure=reason, fate="", forced=False), good, USUAL_SECONDS)
        return self.advance(stack.id)

    def _forget(self, name: str) -> None:
        for kind in (Stack, StackHistory):
            self.tx.drop(kind, name)
        for record in (*self.tx.find(StackData, "stack", name), *self.tx.find(StackRun, "stack", name)):
            self.tx.drop(type(record), record.id)


def _walk_of(run: Convergence) -> "Walk | ServiceWalk":
    if not (run.goal.files and run.goal.files.language == "tosca"):
        return Walk(run)
    from covey_controller.services.walk import ServiceWalk  # most controllers never need the language

    return ServiceWalk(run)


def load(records: Records, vault: Vault, name: str, what: str, kind: type[T]) -> T | None:
    stored = records.get(StackData, f"{name}/{what}")
    return unseal(vault, stored.sealed_as, stored.sealed, kind) if stored else None


def _files(goal: Goal) -> list[str]:
    charms = (charm for charm, _ in goal.charms.values())
    resources = ((charm.sha256, *(one.sha256 for one in charm.resources.values())) for charm in charms)
    return [
        *(file for each in resources for file in each),
        *(goal.files.uploads.values() if goal.files else ()),
    ]


def _read_cloud_config(text: str) -> object:
    return source.load("its cloud-config", text).value
