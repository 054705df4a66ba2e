"""Covey's tags in EC2's spelling."""

import re
from collections.abc import Mapping

from covey_core.cloud import Resource
from covey_providers.ec2.api import Api, Json
from covey_providers.patience import tries

_SETTLE_SECONDS = 60
_LISTINGS = {
    "machine": ("Instances", "instance-id"),
    "volume": ("Volumes", "volume-id"),
    "security-group": ("SecurityGroups", "group-id"),
}
_GONE = [f"Invalid{kind}.NotFound" for kind in ("InstanceID", "Volume", "Group", "NetworkInterfaceID")]


def all_tags(found: Json) -> dict[str, str]:
    return {tag["Key"]: tag["Value"] for tag in found.get("Tags", ())}


def own_tags(found: Json) -> dict[str, str]:
    """Without labels such as Name, and whatever the account's owner has added."""
    return {key: value for key, value in all_tags(found).items() if key.startswith("covey-")}


def carrying(tags: Mapping[str, str]) -> dict[str, str]:
    """Filters that match the tags in full."""
    return {f"tag:{key}": literal(value) for key, value in tags.items()}


def literal(value: str) -> str:
    """Filters take * and ? for wildcards."""
    return re.sub(r"[*?\\]", r"\\\g<0>", value)


def tagging(kind: str, tags: Mapping[str, str], **labels: str) -> Json:
    """One of a creating call's TagSpecifications."""
    pairs = {**tags, **labels}.items()
    return {"ResourceType": kind, "Tags": [{"Key": key, "Value": value} for key, value in pairs]}


async def retag(api: Api, resource: Resource, tags: Mapping[str, str]) -> None:
    """Ends with a read that shows the tags, so that no later sweep acts on the old ones."""
    (listing, key), halfway = _LISTINGS[resource.kind], {**resource.tags, **tags}
    new = [{"Key": key, "Value": value} for key, value in tags.items()]
    stale = [{"Key": key} for key in resource.tags.keys() - tags.keys()]
    async for _ in tries(_SETTLE_SECONDS, f"{resource.id} to show its new tags"):
        found = await api.find(listing, {key: resource.id})
        if not found or (present := own_tags(found[0])) == tags or present not in (resource.tags, halfway):
            return
        # The parts go first, since only the whole would be found again after a crash.
        for id in (*_parts_of(found[0]), resource.id):
            for action, pairs in (("CreateTags", new), ("DeleteTags", stale)):
                if pairs:  # given none, DeleteTags would take all
                    await api.call(action, Resources=[id], Tags=pairs, ignore=_GONE)


def _parts_of(found: Json) -> list[str]:
    """An instance's root volume and first interface, which were made with it."""
    disks, nics = found.get("BlockDeviceMappings", ()), found.get("NetworkInterfaces", ())
    return [
        *(disk["Ebs"]["VolumeId"] for disk in disks if disk["DeviceName"] == found["RootDeviceName"]),
        *(nic["NetworkInterfaceId"] for nic in nics if nic["Attachment"]["DeviceIndex"] == 0),
    ]
