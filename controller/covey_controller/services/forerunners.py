"""What a change drops is deleted last. Where it is in the way, what a rollback can redo is done sooner."""

import msgspec

from covey_core.records import Storage
from covey_core.stacks.behaviours.nodes import FAREWELLS, take_down
from covey_core.stacks.convergence import Convergence
from covey_core.stacks.parts import Part, family
from covey_core.stacks.services import NODE, RELATIONSHIP


class Forerunners:
    def __init__(self, run: Convergence) -> None:
        self._run = run
        self._nodes = [part for part in run.unwanted() if family(part.record.type) == NODE]
        self._at: dict[tuple[str, str], list[Part]] = {}
        self._users: dict[str, list[Part]] = {}
        for old in run.unwanted():
            self._at.setdefault(_place_of(old), []).append(old)
        for old in self._nodes:
            for id in old.record.requires:
                self._users.setdefault(id, []).append(old)

    def make_way_for(self, new: Part) -> None:
        """Those of its type in its place, as after a renaming, must not undo its work afterwards.

        Two nodes that would delete the same things are one installation, which stays while either does.
        """
        for old in self._at.get(_place_of(new), ()):
            if family(old.record.type) == RELATIONSHIP:
                for operation in FAREWELLS[RELATIONSHIP]:
                    take_down(old, operation)
                continue
            self._stop(old, set())
            for one, other in ((old, new), (new, old)) if _deletion(old) == _deletion(new) else ():
                one.data["twins"] = sorted({*one.data.get("twins", ()), other.id})

    def let_go_of(self, attachment: Part) -> None:
        """What is going from a volume's machine stops writing before the volume goes to another."""
        given = attachment.properties
        volume, machine = (self._run.get(given.get(key, "")) for key in ("volume_id", "instance_uuid"))
        held = self._run.tx.get(Storage, volume.record.physical) if volume else None
        if held and machine and held.machine not in ("", machine.record.physical):
            seen = set[str]()
            for old in (old for old in self._nodes if old.record.physical == held.machine):
                self._stop(old, seen)

    def _stop(self, old: Part, seen: set[str]) -> None:
        """After those that need it."""
        if old.id not in seen:
            seen.add(old.id)
            for user in self._users.get(old.id, ()):
                self._stop(user, seen)
            take_down(old, "stop")


def _place_of(part: Part) -> tuple[str, str]:
    return part.record.type, part.properties.get("(source)", part.record.physical)


def _deletion(part: Part) -> bytes:
    job = part.data.get("farewells", {}).get("delete")
    return msgspec.json.encode(job, order="sorted").replace(part.id.encode(), b"")
