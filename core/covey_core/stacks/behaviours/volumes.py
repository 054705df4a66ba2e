"""Volumes, each of which is storage of the model. The cloud makes one when it is first attached."""

from posixpath import basename, isabs, normpath
from typing import Any

from msgspec.structs import replace

from covey_core.commands import storage
from covey_core.commands.counters import take_number
from covey_core.errors import Invalid, NotFound, Refused, suggest
from covey_core.records import Machine, Storage
from covey_core.stacks import scripts
from covey_core.stacks.behaviours.servers import SERVERS, wait_for
from covey_core.stacks.parts import Behaviour, Part, Pending, behaviour
from covey_core.stacks.specs import Script

VOLUME, ATTACHMENT = "Covey::Volume", "Covey::Attachment"
VOLUMES = "OS::Cinder::Volume", "AWS::EC2::Volume", VOLUME
_ATTACHMENTS = "OS::Cinder::VolumeAttachment", "AWS::EC2::VolumeAttachment", ATTACHMENT
_UNMOUNT_SECONDS = 60


def _storage_of(volume: Part) -> Storage | None:
    held = volume.tx.get(Storage, volume.record.physical)
    return held if held and not held.fate else None


def needs_word(part: Part) -> bool:
    """Whether deleting it would destroy data that a user may count on."""
    is_at_risk = part.record.type in VOLUMES and not part.is_disposable and not part.record.retained
    return is_at_risk and bool((held := _storage_of(part)) and held.volume)


@behaviour(*VOLUMES)
class Volume(Behaviour):
    replaced_by = ("size", "Size", "volume_type")

    def is_lost(self, part: Part) -> bool:
        return bool(part.record.physical) and not _storage_of(part)

    def usage(self, part: Part) -> dict[str, int]:
        return {"volumes": 1, "volume-gib": _gib(part)}

    def step(self, part: Part) -> None:
        if part.record.physical:
            return
        tx, pools = part.tx, part.run.model.pools
        if (pool := part.properties.get("volume_type") or next(iter(pools), "")) not in pools:
            raise NotFound(f'{part.run.model.cloud} has no storage pool "{pool}"{suggest(pool, pools)}')
        id, size = f"volume/{take_number(tx, 'storage')}", _gib(part) * 1024
        held = Storage(id=id, type="filesystem", pool=pool, size=size, creation=tx.new_id(), since=tx.now)
        tx.put(replace(held, type="block" if "block" in pools[pool] else "filesystem", stack=part.label))
        part.amend(physical=id)
        if part.properties.get("availability_zone") or part.properties.get("AvailabilityZone"):
            part.remark("it is made in the zone of its first server")

    def delete(self, part: Part) -> None:
        if held := _storage_of(part):
            fate = part.run.stack.fate if needs_word(part) else "destroy"
            fate = "" if part.is_kept else fate
            part.tx.put(replace(held, stack="", fate=fate))  # with no fate it stays, as the model's own
            storage.let_go(part.tx, held.id)
        if (held := part.tx.get(Storage, part.record.physical)) and held.fate:
            raise Pending(
                f"{part.path} waits for storage {held.id} to be removed"
                + (held.problem and f": {held.problem}")
            )

    def attribute(self, part: Part, name: str) -> Any:
        known = {"size": _gib(part), "metadata_values": part.properties.get("metadata")}
        return known.get(name, part.properties.get(name.removeprefix("display_")))


def _gib(volume: Part) -> int:
    return int(volume.properties.get("size") or volume.properties["Size"])


@behaviour(*_ATTACHMENTS)
class Attachment(Behaviour):
    """It changes in place, since a volume cannot be on its new server before it has left the old."""

    replaced_by = ("volume_id", "VolumeId")

    def step(self, part: Part) -> None:
        volume, held, machine, location = self._wanted(part)
        if (other := part.run.holders.setdefault(volume.id, part)) is not part:
            raise Refused(f'"{other.path}" attaches the same volume, which cannot be shared')
        if (other := part.run.holders.setdefault(f"{machine} {location}", part)) is not part:
            raise Refused(f'"{other.path}" has the same mount point on that server')
        for former in part.tx.find(Storage, "machine", machine):  # such as the volume that this one replaces
            if former.location == location and former.id != held.id and not part.tx.is_trial:
                if not former.stack:
                    raise Refused(f"{former.unit} has storage at {location} on that server")
                self._detach(part, former)
        if held.machine and (held.machine, held.location, held.leaving) != (machine, location, False):
            self._detach(part, held)
        if not held.machine:
            part.tx.put(held := replace(held, machine=machine, location=location, since=part.tx.now))
        volume.data["attachment"] = part.id
        if not held.source:
            raise wait_for(part, f"storage {held.id}", held.problem)

    def delete(self, part: Part) -> None:
        reference = _given(part)[0]
        volume = part.run.find(part, reference, "volume", VOLUMES) if part.run.has(reference) else None
        if (
            volume
            and volume.data.get("attachment") == part.id
            and (held := _storage_of(volume))
            and held.machine
        ):
            self._detach(part, held)

    def _wanted(self, part: Part) -> tuple[Part, Storage, str, str]:
        reference, server, asked = _given(part)
        volume = part.run.claim(part, reference, "volume", VOLUMES)
        held, location = part.tx.need(Storage, volume.record.physical), normpath(asked)
        if asked and (not isabs(asked) or location.count("/") < 2):
            raise Invalid(f'"{asked}" cannot be a mount point; give a path such as /dev/vdb or /srv/data')
        if held.type == "block":  # which letter a disk gets is up to the guest
            location = f"/dev/disk/by-id/virtio-{volume.id:.20}"
        elif not asked or location.startswith("/dev/"):
            location = f"/mnt/{basename(location if asked else volume.path)}"
        if location != asked:
            part.remark(f"the volume is a {'device' if held.type == 'block' else 'folder'}, at {location}")
        return volume, held, part.run.claim(part, server, "server", SERVERS).record.physical, location

    def _detach(self, part: Part, held: Storage) -> None:
        """The agent unmounts it before it runs any script, so an empty one tells when that is done."""
        if held.location and not held.leaving:
            part.tx.put(replace(held, leaving=True))
            if held.source and part.tx.need(Machine, held.machine).public_key:
                scripts.start(part, held.machine, Script("#!/bin/sh\n"), _UNMOUNT_SECONDS)
        if held.location and not scripts.is_running(part):
            storage.let_go(part.tx, held.id)
        raise Pending(f"{part.path} waits for storage {held.id} to leave machine {held.machine}")


def _given(attachment: Part) -> tuple[str, str, str]:
    names = ("volume_id", "VolumeId"), ("instance_uuid", "InstanceId"), ("mountpoint", "Device")
    volume, server, where = (
        attachment.properties.get(nova) or attachment.properties.get(ec2) or "" for nova, ec2 in names
    )
    return volume, server, where
