"""Picks a unit's next step by comparing its progress with its view of the model.

There is no queue of events, so a burst of changes collapses into one hook.
"""

import hashlib
from collections.abc import Collection, Iterator

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from covey_core.charm import IMPLICIT_ENDPOINTS
from covey_core.hook_commit import Writes
from covey_core.lookups import belongs_in, charm_of, config_of, entered_relations, managed_secrets
from covey_core.names import natural
from covey_core.progress import NEVER, Hook, Progress, RelationProgress, Setback, advance
from covey_core.records import (
    Application,
    Bag,
    LeaderSettings,
    Machine,
    Relation,
    Stack,
    Storage,
    Tracker,
    Unit,
    bag_id,
)
from covey_core.secrets import SecretNotice
from covey_core.state import Records
from covey_core.view import leader_term


class Step(Struct, frozen=True):
    """A hook to run, or to record as done without running; and what then goes to the controller."""

    hook: Hook | None = None
    run: bool = True
    enter: tuple[str, ...] = ()
    remove_unit: bool = False
    time: float = 0

    def after(self, progress: Progress) -> Progress:
        return advance(progress, self.hook) if self.hook else progress

    def complete(self, writes: Writes) -> Writes:
        hook = self.hook or Hook("")
        return replace(
            writes,
            enter=self.enter,
            leave=(hook.relation,) if hook.kind == "broken" else (),
            detach=hook.storage if hook.kind == "storage-detaching" else "",
            notice=SecretNotice(hook.kind, hook.secret, hook.version, self.time) if hook.secret else None,
            remove_unit=self.remove_unit,
        )


class Resolver:
    def __init__(self, view: Records, unit: Unit, progress: Progress, boot: str, now: float) -> None:
        self._view = view
        self._unit = unit
        self._progress = progress
        self._boot = boot
        self._now = now
        self._application = view.need(Application, unit.application)
        self._endpoints = charm_of(view, unit.application).meta.endpoints

    def next_step(
        self, *, retry_due: bool = False, update_status_due: bool = False, paused: Collection[str] = ()
    ) -> Step | None:
        """None means that there is nothing to do until the view changes or a timer ends.

        New data in the `paused` relations is left for later.
        """
        progress = self._progress
        if progress.setback:
            return self._recover(progress.setback, retry_due)
        if self._unit.dying:
            return self._storage() or self._created() or self._relation_hooks(()) or self._teardown()
        if not progress.installed:
            ready = all(storage.source for storage in self._view.find(Storage, "unit", self._unit.id))
            return self._storage() or (self._run("install") if ready else None)
        if progress.boot not in ("", self._boot):
            return self._run("start")
        if progress.generation != self._application.generation:
            return self._run("upgrade-charm")
        return (
            self._enter()
            or self._created()
            or self._leadership()
            or self._secret_hook()
            or self._storage()
            or (self._run("config-changed") if progress.config != self._config_digest() else None)
            or (self._run("start") if not progress.boot else None)
            or (self._run("stack-changed") if self._stack_version() not in (0, progress.stack) else None)
            or self._relation_hooks(paused)
            or (self._run("update-status") if update_status_due else None)
        )

    def next_secret_time(self) -> float | None:
        """When a secret next calls for a hook."""
        return min((due for due, _ in self._secret_hooks()), default=None)

    def _recover(self, setback: Setback, retry_due: bool) -> Step | None:
        hook, answer = setback.hook, self._unit.resolution
        if answer and answer.failure == setback.failure.id:
            if not answer.retry:
                return Step(hook, run=False, time=self._now)
        elif not retry_due:
            return None
        if not self._still_applies(hook):
            return Step(hook, run=False, time=self._now)
        # An install keeps its generation, so that a charm refreshed meanwhile still gets upgrade-charm.
        return Step(hook if hook.kind == "install" else self._stamped(hook), time=self._now)

    def _still_applies(self, hook: Hook) -> bool:
        if hook.storage:
            return any(
                storage.id == hook.storage for storage in self._view.find(Storage, "unit", self._unit.id)
            )
        if hook.secret:
            return any((hook.kind, hook.secret) == (due.kind, due.secret) for _, due in self._secret_hooks())
        return hook.kind not in ("leader-elected", "stack-changed") or bool(
            leader_term(self._view, self._unit)
        )

    def _teardown(self) -> Step | None:
        progress = self._progress
        if progress.boot and not progress.stopped:
            return self._run("stop")
        if progress.installed and not progress.removed:
            return self._run("remove")
        return None if self._view.has(Unit, "principal", self._unit.id) else Step(remove_unit=True)

    def _storage(self) -> Step | None:
        own = {storage.id: storage for storage in self._view.find(Storage, "unit", self._unit.id)}
        for id in sorted({*own, *self._progress.storage}, key=natural):
            storage, known = own.get(id), id in self._progress.storage
            if not storage or storage.leaving or self._unit.dying:
                return Step(Hook("storage-detaching", storage=id), run=known and storage is not None)
            if storage.source and not known:
                return Step(Hook("storage-attached", storage=id))
        return None

    def _secret_hook(self) -> Step | None:
        return next(
            (Step(hook, time=self._now) for due, hook in self._secret_hooks() if due <= self._now), None
        )

    def _secret_hooks(self) -> Iterator[tuple[float, Hook]]:
        """Each with the time at which it is due."""
        for tracker in self._view.find(Tracker, "unit", self._unit.id):
            if tracker.latest not in (tracker.told, tracker.revision):
                yield 0, Hook("secret-changed", secret=tracker.secret, version=tracker.latest)
        for secret in managed_secrets(self._view, self._unit):
            if secret.rotates is not None:
                yield secret.rotates, Hook("secret-rotate", secret=secret.id)
            for revision in secret.revisions:
                if revision.use == "unused":
                    yield 0, Hook("secret-remove", secret=secret.id, version=revision.number)
                if revision.expires is not None:
                    due = max(revision.expires, revision.reminder)
                    yield due, Hook("secret-expired", secret=secret.id, version=revision.number)

    def _leadership(self) -> Step | None:
        if term := leader_term(self._view, self._unit):
            return self._run("leader-elected") if term != self._progress.leader_term else None
        if self._progress.leader_settings != self._leader_settings_version():
            return self._run("leader-settings-changed")
        return None

    def _enter(self) -> Step | None:
        new = tuple(
            relation.id
            for relation in self._view.find(Relation, "applications", self._unit.application)
            if belongs_in(relation, self._unit)
            and not self._view.get(Bag, bag_id(relation.id, self._unit.id))
        )
        return Step(enter=new) if new else None

    def _created(self) -> Step | None:
        application = self._unit.application
        for relation in entered_relations(self._view, self._unit):
            if relation.id not in self._progress.relations:
                ends = relation.near(application).endpoint, relation.far(application).application
                return self._relation_step("created", relation.id, RelationProgress(*ends))
        return None

    def _relation_hooks(self, paused: Collection[str]) -> Step | None:
        steps = (
            self._relation_hook(id, known, id in paused) for id, known in self._progress.relations.items()
        )
        return next(filter(None, steps), None)

    def _relation_hook(self, id: str, known: RelationProgress, paused: bool) -> Step | None:
        def first(kind: str, units: list[str]) -> Step | None:
            return self._relation_step(kind, id, known, min(units, key=natural)) if units else None

        relation = self._view.get(Relation, id)
        ending = self._unit.dying or not relation or relation.dying
        side = bag_id(id, known.remote_application)
        seen = (
            relation.audiences(self._unit) if relation and not ending and not self._is_implicit(known) else []
        )
        bags = [bag for audience in seen for bag in self._view.find(Bag, "audience", audience)]
        present = {bag.owner: bag.version for bag in bags if bag.in_scope}
        present.pop(self._unit.id, None)
        shared = self._view.get(Bag, side) if bags else None

        owed = [unit for unit, version in known.members.items() if version == NEVER]
        if step := first("changed", owed) or first("departed", list(known.members.keys() - present.keys())):
            return step
        if ending:
            return self._relation_step("broken", id, known)
        if shared and not paused and shared.version != known.application_version:
            return self._relation_step("changed", id, known)
        return first("joined", list(present.keys() - known.members.keys())) or first(
            "changed",
            [unit for unit, version in present.items() if not paused and version != known.members[unit]],
        )

    def _relation_step(self, kind: str, id: str, known: RelationProgress, remote_unit: str = "") -> Step:
        departing = (self._unit.id if self._unit.dying else remote_unit) if kind == "departed" else ""
        hook = Hook(kind, id, known.endpoint, known.remote_application, remote_unit, departing)
        peer_broken = kind == "broken" and known.remote_application == self._unit.application
        return Step(self._stamped(hook), run=not peer_broken and not self._is_implicit(known))

    def _is_implicit(self, known: RelationProgress) -> bool:
        return known.endpoint in IMPLICIT_ENDPOINTS and known.endpoint not in self._endpoints

    def _run(self, kind: str) -> Step:
        return Step(self._stamped(Hook(kind)))

    def _stamped(self, hook: Hook) -> Hook:
        """The hook, marked with the state that it would see if it began now."""
        match hook.kind:
            case "changed":
                owner = hook.remote_unit or hook.remote_application
                bag = self._view.get(Bag, bag_id(hook.relation, owner))
                return replace(hook, version=bag.version if bag else 0)
            case "leader-elected":
                return replace(hook, version=leader_term(self._view, self._unit))
            case "leader-settings-changed":
                return replace(hook, version=self._leader_settings_version())
            case "config-changed":
                return replace(hook, mark=self._config_digest())
            case "install" | "upgrade-charm":
                return replace(hook, version=self._application.generation)
            case "stack-changed":
                return replace(hook, version=self._stack_version())
            case "start":
                return replace(hook, mark=self._boot)
        return hook

    def _stack_version(self) -> int:
        """Only the leader hears of the application's stack."""
        stack = self._view.get(Stack, self._unit.application)
        return stack.settled if stack and stack.private and leader_term(self._view, self._unit) else 0

    def _leader_settings_version(self) -> int:
        settings = self._view.get(LeaderSettings, self._unit.application)
        return settings.version if settings else 0

    def _config_digest(self) -> str:
        instance = self._view.need(Machine, self._unit.machine).instance
        config = config_of(self._view, self._unit.application)
        seen = config, self._application.trust, instance and instance.address
        return hashlib.sha256(msgspec.json.encode(seen)).hexdigest()
