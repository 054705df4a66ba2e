"""Asks EC2 for a new instance, in the best zone that has room."""

import hashlib
import math
from collections import Counter

from covey_core.cloud import CREATION_TAG, MODEL_TAG
from covey_core.errors import Refused
from covey_providers.contract import MachineSpec
from covey_providers.ec2.api import Api, Ec2Error, Json
from covey_providers.ec2.groups import UNSEEN_GROUP, Groups
from covey_providers.ec2.images import Image, choose_image
from covey_providers.ec2.instance_types import InstanceTypes
from covey_providers.ec2.network import find_vpc, subnets_by_zone
from covey_providers.ec2.tags import carrying, own_tags, tagging
from covey_providers.ec2.volumes import ROOT_LABEL

LIVE_STATES = "pending", "running", "stopping", "stopped"
BASE_LABEL = "Base"

_DEFAULT_ROOT_GIB = 16
_NO_ROOM = (
    "InsufficientFreeAddressesInSubnet",
    "InsufficientInstanceCapacity",
    "InsufficientVolumeCapacity",
    "Unsupported",  # the zone lacks the instance type
)


class Launcher:
    def __init__(self, api: Api, groups: Groups, types: InstanceTypes, vpc: str) -> None:
        self._api, self._groups, self._types, self._vpc = api, groups, types, vpc
        # By model and creation id. Machines that start together cannot yet see each other in EC2.
        self._zones: dict[tuple[str, str], str] = {}

    async def launch(self, spec: MachineSpec, replaces: str) -> str:
        """Returns the instance's id, if EC2 gave it. `replaces` is the last try's, if that one died."""
        image = await choose_image(self._api, spec)
        size = await self._types.choose(spec.constraints | {"arch": image.arch})
        vpc = (await find_vpc(self._api, self._vpc))["VpcId"]
        subnets = await subnets_by_zone(self._api, vpc, spec.constraints)
        groups = await self._groups.prepare(spec.tags, vpc, spec.hostname)
        for zone in await self._emptiest_first(spec, list(subnets)):
            self._zones[_key(spec)] = zone
            try:
                reply = await self._api.call(
                    "RunInstances",
                    # EC2 honours a token only within a zone, and would answer it with the dead instance.
                    ClientToken=f"{spec.tags[CREATION_TAG]}-{_digest(zone, replaces)}",
                    InstanceType=size.name,
                    **_request(spec, image, subnets[zone], groups),
                    ignore=["IdempotentParameterMismatch"],  # an earlier try made it, and it will show
                    outlast=[UNSEEN_GROUP, "InvalidSecurityGroupID.NotFound"],
                )
                return str(reply["Instances"][0]["InstanceId"]) if reply else ""
            except Ec2Error as error:
                if error.code not in _NO_ROOM:
                    raise
                reason = str(error)
        raise Refused(f"no room for a {size.name} in {', '.join(sorted(subnets))}: {reason}")

    def forget(self, spec: MachineSpec) -> None:
        self._zones.pop(_key(spec), None)

    async def _emptiest_first(self, spec: MachineSpec, zones: list[str]) -> list[str]:
        """Ties fall the same way at every try, so that a repeated request meets its token."""
        model, creation = _key(spec)
        filters = carrying({MODEL_TAG: model})
        placed = {
            own_tags(one).get(CREATION_TAG): one["Placement"]["AvailabilityZone"]
            for one in await self._api.find("Instances", {**filters, "instance-state-name": LIVE_STATES})
        }
        placed |= {other: zone for (owner, other), zone in self._zones.items() if owner == model}
        own = placed.pop(creation, None)
        crowd = Counter(placed.values())
        return sorted(zones, key=lambda zone: (zone != own, crowd[zone], _digest(creation, zone)))


def _request(spec: MachineSpec, image: Image, subnet: str, groups: list[str]) -> Json:
    wanted, name = spec.constraints.get("root-disk"), spec.hostname
    gib = math.ceil(wanted / 1024) if isinstance(wanted, int) else _DEFAULT_ROOT_GIB
    root = {"VolumeSize": max(gib, image.root_gib), "VolumeType": "gp3", "DeleteOnTermination": True}
    interface = {"DeviceIndex": 0, "SubnetId": subnet, "Groups": groups, "DeleteOnTermination": True}
    if (public := spec.constraints.get("allocate-public-ip")) is not None:
        interface["AssociatePublicIpAddress"] = public
    return {
        "ImageId": image.id,
        "MinCount": 1,
        "MaxCount": 1,
        "UserData": spec.user_data,
        "BlockDeviceMappings": [{"DeviceName": image.root_device, "Ebs": root}],
        "NetworkInterfaces": [interface],
        # The user data holds the agent's token, which containers and forged requests must not reach.
        "MetadataOptions": {
            "HttpEndpoint": "enabled",
            "HttpTokens": "required",
            "HttpPutResponseHopLimit": 1,
        },
        "TagSpecifications": [
            tagging("instance", spec.tags | {BASE_LABEL: str(image.base)}, Name=name),
            tagging("volume", spec.tags | ROOT_LABEL, Name=name),
            tagging("network-interface", spec.tags, Name=name),
        ],
    }


def _key(spec: MachineSpec) -> tuple[str, str]:
    return spec.tags[MODEL_TAG], spec.tags[CREATION_TAG]


def _digest(*words: str) -> str:
    return hashlib.sha256(" ".join(words).encode()).hexdigest()[:12]
