"""Cinder's volumes, which carry their tags in their metadata."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from covey_core.cloud import CREATION_TAG, Resource, lasting
from covey_core.errors import NotFound, Refused
from covey_providers.openstack import marks
from covey_providers.openstack.api import Api, NoService
from covey_providers.patience import tries

_SETTLE_SECONDS = 300
_BUSY = ("creating", "reserved", "attaching", "detaching", "deleting")
_SERIAL_CHARACTERS = 20  # all that virtio has room for


class Volumes:
    kind = "volume"

    def __init__(self, api: Api) -> None:
        self._cinder, self._nova = api.cinder, api.nova

    async def resources(self) -> list[Resource]:
        with suppress(NoService):
            return [_resource(one) for one in await self._cinder.all("/volumes/detail", "volumes")]
        return []

    async def create(self, tags: Mapping[str, str], size: int, zone: str) -> str:
        """Of duplicates, which lost replies leave, the oldest stays."""
        if not (found := await self._exactly(tags)):
            request = {"name": f"covey-{tags[CREATION_TAG][:8]}", "size": -(-size // 1024), "metadata": tags}
            # Cinder's zones need not be Nova's.
            zones = (await self._cinder.get("/os-availability-zone"))["availabilityZoneInfo"]
            if any(one["zoneName"] == zone for one in zones):
                request["availability_zone"] = zone
            made = (await self._cinder.call("POST", "/volumes", json={"volume": request}))["volume"]
            found = await self._exactly(tags) or [made]
        for duplicate in found[1:]:
            await self.delete(_resource(duplicate))
        volume = await self._at_rest(found[0]["id"])
        if volume["status"] == "error":
            await self.delete(_resource(volume))
            raise Refused(f"Cinder could not make {size} MiB; `openstack volume message list` says why")
        return str(volume["id"])

    async def attach(self, volume: str, server: str) -> str:
        if server not in _servers_of(await self._at_rest(volume)):
            request = {"volumeAttachment": {"volumeId": volume}}
            await self._nova.call("POST", f"/servers/{server}/os-volume_attachments", json=request)
            if server not in _servers_of(await self._at_rest(volume)):
                raise Refused(f"Nova could not attach {volume}; see `openstack server event list {server}`")
        return f"/dev/disk/by-id/virtio-{volume[:_SERIAL_CHARACTERS]}"

    async def detach(self, volume: str) -> None:
        with suppress(NotFound):
            for server in _servers_of(await self._at_rest(volume)):
                with suppress(NotFound):
                    await self._nova.call("DELETE", f"/servers/{server}/os-volume_attachments/{volume}")
                if server in _servers_of(await self._at_rest(volume)):
                    raise Refused(
                        f"Nova could not detach {volume}; see `openstack server event list {server}`"
                    )

    async def delete(self, volume: Resource) -> None:
        with suppress(NotFound):
            if _resource(await self._at_rest(volume.id)) == volume:
                await self.detach(volume.id)
                await self._cinder.call("DELETE", f"/volumes/{volume.id}")
                left = await self._at_rest(volume.id)
                raise Refused(f"Cinder could not delete {volume.id}, whose status is {left['status']}")

    async def retag(self, volume: Resource, tags: Mapping[str, str]) -> None:
        """In one call, since a volume with only some of its tags could go with the wrong sweep."""
        with suppress(NotFound):
            if _resource(found := await self._at_rest(volume.id)) == volume:
                metadata = marks.metadata_with(found, tags)
                await self._cinder.call("PUT", f"/volumes/{volume.id}/metadata", json={"metadata": metadata})

    async def _exactly(self, tags: Mapping[str, str]) -> list[Any]:
        listed = await self._cinder.all("/volumes/detail", "volumes")
        ours = (one for one in listed if lasting(marks.in_metadata(one)) == lasting(tags))
        return sorted(ours, key=lambda one: (one["created_at"], one["id"]))

    async def _at_rest(self, volume: str) -> Any:
        async for _ in tries(_SETTLE_SECONDS, f"Cinder to finish with volume {volume}"):
            found = (await self._cinder.get(f"/volumes/{volume}"))["volume"]
            if found["status"] not in _BUSY:
                break
        return found


def _resource(volume: Any) -> Resource:
    return Resource(Volumes.kind, volume["id"], marks.in_metadata(volume))


def _servers_of(volume: Any) -> list[str]:
    return [one["server_id"] for one in volume["attachments"]]
