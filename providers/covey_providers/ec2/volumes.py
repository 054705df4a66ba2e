"""EBS volumes."""

import math
from collections.abc import Mapping

from covey_core.cloud import CREATION_TAG, Instance, Resource, lasting
from covey_core.errors import CoveyError, NotFound, Refused
from covey_providers.ec2.api import Api, Filters, Json
from covey_providers.ec2.tags import all_tags, carrying, own_tags, tagging
from covey_providers.patience import tries

ROOT_LABEL = {"Role": "root"}

_SETTLE_SECONDS = 300
_UNSEEN = "InvalidVolume.NotFound"
_LETTERS = "fghijklmnopqrstuvwxyz"


class Volumes:
    def __init__(self, api: Api) -> None:
        self._api = api

    async def create(self, tags: Mapping[str, str], size: int, instance: Instance) -> str:
        creation, filters, made = tags[CREATION_TAG], carrying(lasting(tags)), None
        if not await self._live(filters):
            reply = await self._api.call(
                "CreateVolume",
                ClientToken=creation,
                AvailabilityZone=instance.zone,
                Size=max(math.ceil(size / 1024), 1),
                VolumeType="gp3",
                TagSpecifications=[tagging("volume", tags, Name=f"covey-storage-{creation[:8]}")],
                ignore=["IdempotentParameterMismatch"],  # an earlier try made it, and it will show
            )
            made = reply.get("VolumeId")
        async for _ in tries(_SETTLE_SECONDS, "EC2 to make the volume"):
            found = await self._live(filters)
            seen = {one["VolumeId"] for one in found if one["State"] != "creating"}
            if found and len(seen) == len(found) and made in (None, *seen):
                break
        kept, *twins = sorted(found, key=lambda one: (not _holder(one), one["CreateTime"], one["VolumeId"]))
        for twin in twins:
            await self.delete(_resource(twin))
        if kept["State"] == "error":
            raise CoveyError(
                f"EC2 failed to make volume {kept['VolumeId']}; remove the storage, and add it anew"
            )
        return str(kept["VolumeId"])

    async def attach(self, volume: str, instance: Json) -> str:
        """Returns the name that EC2 knows the device by."""
        id, zone = instance["InstanceId"], instance["Placement"]["AvailabilityZone"]
        found = await self.need(volume)
        if (home := found["AvailabilityZone"]) != zone:
            raise Refused(f"{volume} is in {home}, but {id} is in {zone}; use a machine with zones={home}")
        if not (holder := _holder(found)):
            await self._plug(volume, instance)
        elif holder["InstanceId"] != id:
            raise Refused(f"{volume} is still attached to {holder['InstanceId']}")
        async for _ in tries(_SETTLE_SECONDS, f"{volume} to attach to {id}"):
            holder = _holder(await self.need(volume))
            if (holder.get("InstanceId"), holder.get("State")) == (id, "attached"):
                break
        return str(holder["Device"])

    async def detach(self, volume: str) -> None:
        """Never by force, which could lose data."""
        async for _ in tries(_SETTLE_SECONDS, f"{volume} to detach; its machine may still be using it"):
            found = await self._live({"volume-id": volume})
            if not found or not (holder := _holder(found[0])):
                return
            if holder["State"] == "attached":
                await self._api.call(
                    "DetachVolume",
                    VolumeId=volume,
                    InstanceId=holder["InstanceId"],
                    ignore=["IncorrectState", "InvalidAttachment.NotFound", _UNSEEN],
                )

    async def resources(self, tags: Mapping[str, str]) -> list[Resource]:
        """A root volume counts only if it has outlived its instance."""
        return [
            _resource(one)
            for one in await self._live(carrying(tags))
            if one["State"] == "available" or not ROOT_LABEL.items() <= all_tags(one).items()
        ]

    async def delete(self, volume: Resource) -> None:
        async for _ in tries(_SETTLE_SECONDS, f"{volume.id} to go"):
            if not await self._is_ours(volume):
                return
            await self.detach(volume.id)
            await self._api.call(
                "DeleteVolume",
                VolumeId=volume.id,
                ignore=[_UNSEEN, "IncorrectState"],
                outlast=["VolumeInUse"],
            )

    async def _plug(self, volume: str, instance: Json) -> None:
        id = instance["InstanceId"]
        taken = {disk["DeviceName"][-1] for disk in instance.get("BlockDeviceMappings", ())}
        for letter in (letter for letter in _LETTERS if letter not in taken):
            try:
                await self._api.call(
                    "AttachVolume",
                    VolumeId=volume,
                    InstanceId=id,
                    Device=f"/dev/sd{letter}",
                    ignore=["VolumeInUse"],  # by a try whose reply was lost
                    outlast=[_UNSEEN, "IncorrectState"],
                )
                return
            except CoveyError as error:
                if "already in use" not in str(error):  # the name was taken since the instance was read
                    raise
        raise Refused(f"{id} has no device name left for another volume")

    async def need(self, volume: str) -> Json:
        if not (found := await self._api.expect("Volumes", {"volume-id": volume})):
            raise NotFound(f"volume {volume} is gone from the cloud")
        return found

    async def _is_ours(self, volume: Resource) -> bool:
        return bool(volume.tags) and volume in map(_resource, await self._live({"volume-id": volume.id}))

    async def _live(self, filters: Filters) -> list[Json]:
        found = await self._api.find("Volumes", filters)
        return [one for one in found if one["State"] not in ("deleting", "deleted")]


def _resource(volume: Json) -> Resource:
    return Resource("volume", volume["VolumeId"], own_tags(volume))


def _holder(volume: Json) -> Json:
    return next((one for one in volume.get("Attachments", ()) if one["State"] != "detached"), {})
