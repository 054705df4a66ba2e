"""Amazon EC2: each creation id ends in exactly one instance."""

import asyncio
from collections.abc import Mapping, Sequence
from ipaddress import ip_network

from msgspec.structs import replace

from covey_core.charm import Base
from covey_core.cloud import CloudAccess, Ingress, Instance, Resource, lasting
from covey_core.errors import CoveyError, NotFound
from covey_providers.contract import MachineSpec, Provider
from covey_providers.ec2.api import Api, Json
from covey_providers.ec2.groups import Groups
from covey_providers.ec2.images import UNKNOWN_BASE
from covey_providers.ec2.instance_types import InstanceTypes
from covey_providers.ec2.launcher import BASE_LABEL, LIVE_STATES, Launcher
from covey_providers.ec2.network import find_vpc
from covey_providers.ec2.tags import all_tags, carrying, own_tags, retag
from covey_providers.ec2.volumes import Volumes
from covey_providers.libraries import architecture_named
from covey_providers.patience import tries

_APPLIED = ("allocate-public-ip", "arch", "cores", "image-id", "instance-type", "mem", "root-disk", "zones")
_SETTLE_SECONDS = 600


class Ec2Provider(Provider):
    auth_types = {"access-key": ("access-key", "secret-key")}
    config_keys = ("vpc-id",)
    pools = {"ebs": ("filesystem", "block")}

    def __init__(self, access: CloudAccess) -> None:
        super().__init__(access)
        self._api, self._vpc = Api(access), access.cloud.config.get("vpc-id", "")
        self._groups = Groups(self._api)
        self._types = InstanceTypes(self._api)
        self._volumes = Volumes(self._api)
        self._launcher = Launcher(self._api, self._groups, self._types, self._vpc)

    async def attach(self, controller: str) -> str:
        vpc = await find_vpc(self._api, self._vpc)
        return await self.address_for(str(ip_network(vpc["CidrBlock"])[1]))

    async def close(self) -> None:
        await self._api.close()

    async def start_machine(self, spec: MachineSpec) -> Instance:
        found, made = await self._oldest_first(lasting(spec.tags)), ""
        try:
            if not any(map(_is_live, found)):
                made = await self._launcher.launch(spec, found[-1]["InstanceId"] if found else "")
            instance = await self._settle(lasting(spec.tags), made)
        finally:
            self._launcher.forget(spec)
        return replace(await self._instance(instance), remark=spec.remark(_APPLIED))

    async def describe(self, instance: str) -> Instance:
        return await self._instance(await self._need(instance))

    async def resources(self, tags: Mapping[str, str]) -> list[Resource]:
        if not tags:
            return []
        found = [_resource(one) for one in await self._oldest_first(tags) if _state(one) != "terminated"]
        found += await self._volumes.resources(tags) + await self._groups.resources(tags)
        return [resource for resource in found if resource.carries(tags)]

    async def delete(self, resource: Resource) -> None:
        if resource.kind == "machine":
            await self._terminate(resource)
        else:
            await (self._volumes if resource.kind == "volume" else self._groups).delete(resource)

    async def retag(self, resource: Resource, tags: Mapping[str, str]) -> None:
        await retag(self._api, resource, tags)

    async def set_ingress(self, tags: Mapping[str, str], instance: str, rules: Sequence[Ingress]) -> None:
        await self._groups.set_ingress(tags, rules)

    async def create_volume(self, tags: Mapping[str, str], pool: str, size: int, instance: Instance) -> str:
        return await self._volumes.create(tags, size, instance)

    async def attach_volume(self, volume: str, instance: str) -> str:
        found = await self._need(instance)
        device = await self._volumes.attach(volume, found)
        if _is_xen(await self._types.named(found["InstanceType"])):
            return device.replace("/dev/sd", "/dev/xvd")
        # Nitro numbers disks as it finds them, but gives each its volume's id for a serial number.
        return f"/dev/disk/by-id/nvme-Amazon_Elastic_Block_Store_{volume.replace('-', '')}"

    async def zone_of(self, volume: str) -> str:
        return str((await self._volumes.need(volume))["AvailabilityZone"])

    async def detach_volume(self, volume: str) -> None:
        await self._volumes.detach(volume)

    async def release(self, volume: Resource) -> None:
        await self.retag(volume, {})

    async def _settle(self, tags: Mapping[str, str], made: str) -> Json:
        """Waits for the oldest instance with the tags to run, and ends any twin that a lost reply left."""
        async for _ in tries(_SETTLE_SECONDS, f"instance {made or 'of an earlier try'} to start"):
            found = await self._oldest_first(tags)
            if not found or (made and made not in (one["InstanceId"] for one in found)):
                continue
            if not (live := list(filter(_is_live, found))):
                reason = found[-1].get("StateReason", {}).get("Message") or "it gave no reason"
                raise CoveyError(f"EC2 ended instance {found[-1]['InstanceId']} as it started: {reason}")
            await asyncio.gather(*(self._terminate(_resource(twin)) for twin in live[1:]))
            if _state(live[0]) != "pending":
                break
        return live[0]

    async def _terminate(self, machine: Resource) -> None:
        async for _ in tries(_SETTLE_SECONDS, f"instance {machine.id} to end"):
            found = await self._api.expect("Instances", {"instance-id": machine.id})
            if not found or _state(found) == "terminated" or own_tags(found) != machine.tags:
                return
            if _is_live(found):
                await self._api.call(
                    "TerminateInstances", InstanceIds=[machine.id], ignore=["InvalidInstanceID.NotFound"]
                )

    async def _oldest_first(self, tags: Mapping[str, str]) -> list[Json]:
        found = await self._api.find("Instances", carrying(tags))
        return sorted(found, key=lambda one: (one["LaunchTime"], one["InstanceId"]))

    async def _need(self, instance: str) -> Json:
        found = await self._api.expect("Instances", {"instance-id": instance})
        if not found or not _is_live(found):
            raise NotFound(f"instance {instance} is gone from the cloud")
        return found

    async def _instance(self, found: Json) -> Instance:
        kind = await self._types.named(found["InstanceType"])
        subnet = await self._api.expect("Subnets", {"subnet-id": found["SubnetId"]})
        address, base = found["PrivateIpAddress"], all_tags(found).get(BASE_LABEL)
        macs = {nic.get("PrivateIpAddress"): nic["MacAddress"] for nic in found["NetworkInterfaces"]}
        return Instance(
            id=found["InstanceId"],
            kind="virtual-machine",
            hostname=found.get("PrivateDnsName", "").partition(".")[0] or found["InstanceId"],
            address=address,
            cidr=subnet["CidrBlock"] if subnet else "",
            interface="eth0" if _is_xen(kind) else "ens5",  # the usual names, which EC2 cannot confirm
            mac=macs.get(address, ""),
            base=Base.parse(base) if base else UNKNOWN_BASE,
            arch=architecture_named(found["Architecture"]),
            cores=kind["VCpuInfo"]["DefaultVCpus"],
            public_address=found.get("PublicIpAddress", ""),
            zone=found["Placement"]["AvailabilityZone"],
        )


def _resource(instance: Json) -> Resource:
    return Resource("machine", instance["InstanceId"], own_tags(instance))


def _state(instance: Json) -> str:
    return str(instance["State"]["Name"])


def _is_live(instance: Json) -> bool:
    return _state(instance) in LIVE_STATES


def _is_xen(instance_type: Json) -> bool:
    return instance_type.get("Hypervisor") == "xen"
