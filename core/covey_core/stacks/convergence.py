"""One pass over a stack: it finds or makes each resource that is wanted, and clears away the others.

A pass keeps nothing but records, so it is harmless to repeat, and resumes after a crash. Rolling back is a
pass toward the last goal that was reached, whose resources are all still there.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from typing import Any
from uuid import UUID

import msgspec
from msgspec.structs import replace

from covey_core import limits
from covey_core.errors import CoveyError, Denied, NotFound, Refused
from covey_core.model_config import ModelConfig
from covey_core.records import Model, Stack, StackData, StackHistory, StackResource
from covey_core.records.stacks import Event
from covey_core.secrets import Vault
from covey_core.stacks import settings
from covey_core.stacks.parts import BEHAVIOURS, Part, Pending, family
from covey_core.stacks.specs import Goal
from covey_core.state import Transaction

MASK = "******"
_SHORTEST_PART = 4


class Convergence:
    def __init__(
        self, tx: Transaction, vault: Vault, stack: Stack, goal: Goal, read_yaml: Callable[[str], Any]
    ) -> None:
        self.read_yaml = read_yaml
        self.tx, self.vault, self.stack, self.goal = tx, vault, stack, goal
        self.model = tx.only(Model)
        self.config = {key: str(value) for key, value in ModelConfig(self.model.config).values.items()}
        self.wanted: dict[str, Part] = {}
        self.events: list[Event] = []
        self.hidden: set[str] = set()
        self.holders: dict[str, Part] = {}
        """For each resource that only one other may hold, that one."""
        self.guesses = 0
        self.alarm: float | None = None
        self._parts = {record.id: Part(self, record) for record in tx.find(StackResource, "stack", stack.id)}
        self._of_type: dict[str, dict[str, Part]] = {}
        self._at: dict[str, list[Part]] = {}
        for part in self._parts.values():
            self._at.setdefault(part.path, []).append(part)
        self._secret = [part for part in self._parts.values() if part.behaviour.is_secret]
        self._quota = settings.quota(self.config["application-stack-quota"]) if stack.private else {}
        self._used = Counter[str]()

    def want(
        self,
        path: str,
        scope: str,
        type: str,
        properties: dict[str, Any],
        requires: Iterable[str],
        retained: bool,
    ) -> Part:
        """The resource that is at this path and can take these properties, or else a new one."""
        properties = msgspec.json.decode(msgspec.json.encode(properties))  # as it will be stored
        fits = [
            (_differences(part.properties, properties), part)
            for part in self._at.get(path, ())
            if self._lives(part)
        ]
        fits.sort(key=lambda fit: (len(fit[0]), not fit[1].record.proven))
        for changed, part in fits:
            if family(part.record.type) == family(type) and not (
                changed and part.behaviour.must_replace(part, properties, changed)
            ):
                if changed:
                    part.amend(changed=changed, state="building", since=self.tx.now, remarks=())
                    self.tell(path, "UPDATE_IN_PROGRESS", ", ".join(changed))
                break
        else:
            part = self._create(path, scope, type, changed=fits[0][0] if fits else ())
        part.properties = properties
        part.amend(type=type, requires=tuple(sorted(requires)), retained=retained)
        self.wanted[part.id] = self._of_type.setdefault(type, {})[part.id] = part
        self._count(part)
        return part

    def drive(self, part: Part) -> None:
        """Raises `Pending` until the resource is ready. A plan takes it to be so."""
        try:
            part.behaviour.step(part)
        except Pending:
            if not self.tx.is_trial:
                raise
        self.note_ready(part)

    def note_ready(self, part: Part) -> None:
        if part.record.state != "ready":
            self.tell(part.path, "UPDATE_COMPLETE" if part.record.proven else "CREATE_COMPLETE")
            part.amend(state="ready", since=self.tx.now)

    def spare(self, path: str) -> None:
        """For a plan, which cannot yet tell what becomes of all that is under this path."""
        for part in self._parts.values():
            if f"{part.path}/".startswith(f"{path}/"):
                self.wanted[part.id] = part

    def settle(self) -> list[str]:
        """Returns what is still awaited."""
        awaited = []
        for part in list(self.wanted.values()):
            try:
                part.behaviour.settle(part)
            except Pending as pending:
                awaited += [] if self.tx.is_trial else [str(pending)]
        return awaited

    def prove(self) -> None:
        """The change has succeeded. From here on, what it does not want is only waiting to be deleted."""
        for part in self._parts.values():
            if part.id in self.wanted:
                part.amend(proven=True)
                part.behaviour.succeed(part)
            elif part.record.state != "deleting":
                part.amend(state="deleting", since=self.tx.now)

    def clear(self) -> list[str]:
        """Deletes each resource after all that needed it. Returns what is still awaited."""
        doomed = {id: part for id, part in self._parts.items() if part.record.state == "deleting"}
        needers = Counter(id for part in doomed.values() for id in part.record.requires)
        free, awaited = [part for id, part in doomed.items() if not needers[id]], []
        for part in free:  # which grows
            try:
                part.behaviour.delete(part)
            except Pending as pending:
                if not self.tx.is_trial:
                    awaited.append(str(pending))
                    continue
            self.tell(part.path, "DELETE_COMPLETE")
            self.tx.drop(StackResource, self._parts.pop(part.id).id)
            needers.subtract(part.record.requires)
            free += [doomed[id] for id in part.record.requires if id in doomed and not needers[id]]
        if not awaited and len(free) < len(doomed):  # changes that overtook each other have left a cycle
            for part in doomed.values():
                part.amend(requires=())
            return self.clear()
        return awaited

    def unwanted(self) -> Iterator[Part]:
        return (part for id, part in self._parts.items() if id not in self.wanted)

    def drop_unused_files(self) -> None:
        used = {sha256 for part in self._parts.values() for sha256 in part.behaviour.files(part)}
        for one in self.tx.find(StackData, "stack", self.stack.id):
            if (sha256 := one.id.partition("/file/")[2]) and sha256 not in used:
                self.tx.drop(StackData, one.id)

    def get(self, reference: str) -> Part | None:
        return self._parts.get(reference)

    def has(self, reference: str) -> bool:
        return reference in self._parts

    def at(self, path: str) -> list[Part]:
        return self._at.get(path, [])

    def of_type(self, *types: str) -> list[Part]:
        return [part for type in types for part in self._of_type.get(type, {}).values()]

    def find(self, user: Part, reference: object, what: str, types: Collection[str]) -> Part:
        """Only this stack's own resources can be named, whatever the reference is."""
        part = self._parts.get(str(reference))
        if not part or part.record.type not in types:
            raise NotFound(
                f'"{self.scrub(str(reference)):.80}" is not a {what} of this stack; give one by get_resource'
            )
        return part

    def claim(self, user: Part, reference: object, what: str, types: Collection[str]) -> Part:
        """For what will be changed or attached.

        That may be a parent's or a child's, and never a sibling's.
        """
        part = self.find(user, reference, what, types)
        if _distance(user, part) is None:
            raise Denied(
                f'the {what} "{part.path}" belongs to "{part.record.scope}", and no sibling may use it'
            )
        return part

    def named(self, user: Part, name: str, *types: str) -> Part | None:
        """The nearest that it could claim. Members of a group all give theirs the same name."""
        found = (one for one in self.of_type(*types) if one.properties.get("name") == name)
        within = [(distance, one) for one in found if (distance := _distance(user, one)) is not None]
        return min(within, key=lambda pair: pair[0])[1] if within else None

    def wake_at(self, moment: float) -> None:
        self.alarm = min(self.alarm or moment, moment)

    def tell(self, path: str, status: str, message: str = "") -> None:
        self.events.append(Event(self.tx.now, path, status, message))

    def secrets(self) -> list[str]:
        return list(filter(None, (*self.hidden, *(part.data.get("value", "") for part in self._secret))))

    def hide(self, value: object) -> None:
        """Also its parts, since a script may print just one. The shortest would mask too much else."""
        self.hidden.add(str(value))
        items = (
            value.values()
            if isinstance(value, dict)
            else value
            if isinstance(value, list)
            else str(value).splitlines()
        )
        for item in (item for item in items if len(str(item)) >= _SHORTEST_PART and str(item) != str(value)):
            self.hide(item)

    def scrub(self, message: str) -> str:
        for secret in sorted(self.secrets(), key=len, reverse=True):
            message = message.replace(secret, MASK)
        return message

    def save(self) -> None:
        for part in self._parts.values():
            part.save()
        note_events(self.tx, self.stack.id, self.events)
        self.events = []

    def _lives(self, part: Part) -> bool:
        with suppress(CoveyError):
            return part.record.state != "deleting" and not part.behaviour.is_lost(part)
        return False

    def _create(self, path: str, scope: str, type: str, changed: tuple[str, ...]) -> Part:
        if self.stack.private and type in BEHAVIOURS and not BEHAVIOURS[type].is_for_charms:
            raise Denied(f"a charm's stack cannot have a {type}")
        id = str(UUID(self.tx.new_id().zfill(32)))
        record = StackResource(
            id=id, stack=self.stack.id, path=path, scope=scope, type=type, since=self.tx.now, changed=changed
        )
        part = self._parts[id] = Part(self, record)
        self._secret += [part] * part.behaviour.is_secret
        self._at.setdefault(path, []).append(part)
        if self._quota:  # what is replaced stays for a while, but a charm must not pile that up
            held = sum(
                (Counter(one.behaviour.usage(one)) for one in self._parts.values() if one.properties),
                Counter[str](),
            )
            self._check_quota(held + Counter(resources=len(self._parts)), times=2)
        return part

    def _count(self, part: Part) -> None:
        if len(self.wanted) > limits.STACK_RESOURCES:
            raise Refused(
                f"a stack is limited to {limits.STACK_RESOURCES} resources, with all that is nested in it"
            )
        if self._quota:
            self._used.update(part.behaviour.usage(part), resources=1)
            self._check_quota(self._used)

    def _check_quota(self, used: Counter[str], times: int = 1) -> None:
        for what, most in self._quota.items():
            if used[what] > most * times:
                raise Refused(f"the model's application-stack-quota allows a charm only {what}={most}")


def note_events(tx: Transaction, stack: str, events: list[Event]) -> None:
    history = tx.get(StackHistory, stack) or StackHistory(id=stack)
    tx.put(replace(history, events=(*history.events, *events)[-limits.STACK_EVENTS :]))


def _differences(old: dict[str, Any], new: dict[str, Any]) -> tuple[str, ...]:
    return () if old == new else tuple(sorted(name for name in old | new if old.get(name) != new.get(name)))


def _distance(one: Part, other: Part) -> int | None:
    """How many levels of nesting lie between two resources. None if neither's stack holds the other's."""
    inner, outer = sorted((f"{each.record.scope}/".lstrip("/") for each in (one, other)), reverse=True)
    return inner.count("/") - outer.count("/") if inner.startswith(outer) else None
