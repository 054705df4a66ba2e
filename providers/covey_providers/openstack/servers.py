"""Nova's servers. Creating one has no idempotency token, so duplicates are removed afterwards."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from covey_core.cloud import Resource
from covey_core.errors import NotFound, Refused
from covey_providers.openstack import marks
from covey_providers.openstack.api import Api
from covey_providers.patience import tries

_SETTLE_SECONDS = 300
_FAULT_SECONDS = 3


class Servers:
    def __init__(self, api: Api) -> None:
        self._nova = api.nova

    async def get(self, id: str) -> Any:
        return (await self._nova.get(f"/servers/{id}"))["server"]

    async def carrying(self, tags: Mapping[str, str]) -> list[Any]:
        """Oldest first."""
        listed = await self._nova.all("/servers/detail", "servers", tags=",".join(marks.words(tags)))
        ours = {one["id"]: one for one in listed if resource_of(one).carries(tags)}
        return sorted(ours.values(), key=lambda one: (one["created"], one["id"]))

    async def create(self, tags: Mapping[str, str], request: Mapping[str, Any]) -> str:
        server = {**request, "tags": marks.words(tags), "metadata": {**request["metadata"], **tags}}
        return str((await self._nova.call("POST", "/servers", json={"server": server}))["server"]["id"])

    async def settle(self, tags: Mapping[str, str], known: str) -> Any:
        """Waits until the oldest sound server with the tags is built, and deletes all others.

        The known one stands in while listings lag.
        """
        async for _ in tries(_SETTLE_SECONDS, f"Nova to build server {known}"):
            found = await self.carrying(tags) or [await self.get(known)]
            kept = next(filter(_is_sound, found), None)
            reason = "" if kept else await self._fault_of(found[0]["id"])
            for other in found:
                if other is not kept:
                    await self.delete(resource_of(other))
            if not kept:
                raise Refused(f"Nova could not build the server: {reason}")
            if kept["status"] != "BUILD":
                break
        return kept

    async def delete(self, server: Resource) -> None:
        path = f"/servers/{server.id}"
        with suppress(NotFound):
            if resource_of(await self.get(server.id)) != server:
                return
            await self._nova.call("DELETE", path)
            async for _ in tries(_SETTLE_SECONDS, f"Nova to delete server {server.id}"):
                found = await self.get(server.id)
                # A cloud that keeps deleted servers for a while also keeps their ports and groups in use.
                if found["status"] == "SOFT_DELETED" and not found["OS-EXT-STS:task_state"]:
                    await self._nova.call("POST", f"{path}/action", json={"forceDelete": None})

    async def retag(self, server: Resource, tags: Mapping[str, str]) -> None:
        """The metadata decides, in one call. Nova's tags only narrow listings, so they may be too many.

        Nova refuses while the server is building or in error.
        """
        path = f"/servers/{server.id}"
        with suppress(NotFound):
            if resource_of(found := await self.get(server.id)) == server:
                words = {*marks.words(tags), *(word for word in found["tags"] if not marks.is_ours(word))}
                await self._nova.call("PUT", f"{path}/tags", json={"tags": sorted({*words, *found["tags"]})})
                metadata = marks.metadata_with(found, tags)
                await self._nova.call("PUT", f"{path}/metadata", json={"metadata": metadata})
                await self._nova.call("PUT", f"{path}/tags", json={"tags": sorted(words)})

    async def _fault_of(self, id: str) -> str:
        """Nova stores it only after the status."""
        with suppress(NotFound):
            async for _ in tries(_FAULT_SECONDS):
                if fault := (await self.get(id)).get("fault"):
                    return str(fault["message"]).strip()
        return "it gave no reason"


def resource_of(server: Any) -> Resource:
    return Resource("machine", server["id"], marks.in_metadata(server))


def _is_sound(server: Any) -> bool:
    return server["status"] != "ERROR" and "deleting" not in (server["OS-EXT-STS:task_state"] or "")
