"""LXD and Incus. Tags are `user.*` config keys, and names end in part of the creation id."""

import asyncio
import secrets
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import suppress
from functools import partial
from ipaddress import ip_interface
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from msgspec.structs import replace

from covey_core import limits
from covey_core.cloud import CREATION_TAG, HOST_TAG, CloudAccess, Instance, Resource, lasting
from covey_core.errors import AlreadyExists, CoveyError, NotFound, Refused
from covey_providers.contract import ADDRESS_KEY, MachineSpec, Provider
from covey_providers.libraries import architecture_named
from covey_providers.lxd.api import SOCKET_SCHEME, Api
from covey_providers.lxd.images import base_of, choose_source

_TAG = "user.covey-"
_ORIGINAL = "user.covey.original"
_NESTING = "security.nesting"
_INNER_SOCKET = "/var/lib/covey-lxd.socket"
_VOLUMES = "/var/lib/covey-volumes"
_APPLIED = ("arch", "cores", "mem", "root-disk", "root-disk-source", "image-id", "virt-type")
_ADDRESS_SECONDS = 120
_POLL_SECONDS = 0.2


class LxdProvider(Provider):
    auth_types = {"empty": (), "certificate": ("client-cert", "client-key", "server-cert")}
    config_keys = ("project", "profiles", "default-image")
    awaits_user_data = True
    pools = dict.fromkeys(("lxd", "rootfs"), ("filesystem",))

    def __init__(self, access: CloudAccess) -> None:
        super().__init__(access)
        self._api = Api(access)
        self._profiles = [name.strip() for name in access.cloud.config.get("profiles", "default").split(",")]
        self._editing = defaultdict[str, asyncio.Lock](asyncio.Lock)

    async def attach(self, controller: str) -> str:
        devices = await self._devices()
        if not self.access.endpoint.startswith(SOCKET_SCHEME):
            endpoint = self.access.endpoint
            return await self.address_for(
                urlsplit(endpoint if "://" in endpoint else f"//{endpoint}").hostname or ""
            )
        for nic in (device for device in devices.values() if device["type"] == "nic"):
            network = await self._api.get(f"/networks/{nic.get('network') or nic.get('parent')}")
            if "/" in (gateway := (network["config"] or {}).get("ipv4.address", "")):
                return await self.address_for(gateway.partition("/")[0])
        if ADDRESS_KEY in self.access.cloud.config:
            return await self.address_for("")
        raise Refused(
            "LXD has no managed IPv4 network; run `lxd init`, or set the cloud's controller-address"
        )

    async def close(self) -> None:
        await self._api.close()

    def access_from_inside(self) -> CloudAccess:
        """A proxy device lends the socket, so that LXD's own settings and trust store stay as they are."""
        if not self.access.endpoint.startswith(SOCKET_SCHEME):
            return self.access
        cloud = self.access.cloud
        inner = replace(
            cloud, endpoint=SOCKET_SCHEME + _INNER_SOCKET, regions=dict.fromkeys(cloud.regions, "")
        )
        return replace(self.access, cloud=inner)

    async def start_machine(self, spec: MachineSpec) -> Instance:
        name = f"{spec.hostname}-{spec.tags[CREATION_TAG][:8]}"
        if not (found := await self._instance(name)):
            with suppress(AlreadyExists):
                await self._api.change("POST", "/instances", json=await self._request_for(name, spec))
        else:
            await self._finish_operations(name)
        if not (found := await self._instance(name)) or lasting(_tags(name, found)) != lasting(spec.tags):
            raise CoveyError(f"LXD's instance {name} is gone, or belongs to another model")
        if found["status"] != "Running":
            await self._api.change("PUT", f"/instances/{name}/state", json={"action": "start"})
        instance = await self._addressed(name)
        if spec.user_data:
            await self.run(instance, spec.user_data)
        return replace(instance, remark=spec.remark(_APPLIED))

    async def describe(self, instance: str) -> Instance:
        if not (found := await self._instance(instance, recursion=1)):
            raise NotFound(f"instance {instance} is gone from the cloud")
        config, networks = found["expanded_config"], (found["state"] or {}).get("network") or {}
        ours = {
            value for key, value in config.items() if key.endswith(".hwaddr")
        }  # not a workload's own bridges
        addresses = (
            (address, name, nic["hwaddr"])
            for name, nic in sorted(networks.items())
            for address in nic["addresses"]
            if nic["hwaddr"] in ours and (address["family"], address["scope"]) == ("inet", "global")
        )
        address, interface, mac = next(addresses, (dict[str, str](), "", ""))
        cores = config.get("limits.cpu", "")
        return Instance(
            id=instance,
            kind=found["type"],
            hostname=instance,
            address=address.get("address", ""),
            cidr=str(ip_interface(f"{address['address']}/{address['netmask']}").network) if address else "",
            interface=interface,
            mac=mac,
            base=base_of(config, "image."),
            arch=architecture_named(found["architecture"]),
            cores=int(cores) if cores.isdecimal() else 0,
            zone=found["location"].replace("none", ""),
        )

    async def resources(self, tags: Mapping[str, str]) -> list[Resource]:
        found = [
            Resource("machine", one["name"], _tags(one["name"], one))
            for one in await self._api.get("/instances", recursion=1)
        ]
        for url in await self._api.get("/storage-pools"):
            pool = urlsplit(url).path.rpartition("/")[2]
            volumes = await self._api.get(f"/storage-pools/{pool}/volumes/custom", recursion=1)
            found += [
                Resource("volume", id := f"{pool}/{one['name']}", _tags(id, one))
                for one in volumes or ()
                if "/" not in one["name"]
            ]
        return [resource for resource in found if resource.carries(tags)]

    async def delete(self, resource: Resource) -> None:
        is_machine, path = resource.kind == "machine", _path_of(resource)
        with suppress(NotFound):
            if is_machine:
                await self._finish_operations(resource.id)
            if _tags(resource.id, found := await self._api.get(path)) != resource.tags:
                return
            if not is_machine:
                await self.detach_volume(resource.id)
            elif found["status"] != "Stopped":
                await self._api.change("PUT", f"{path}/state", json={"action": "stop", "force": True})
            await self._api.change("DELETE", path)
        self._editing.pop(path, None)

    async def retag(self, resource: Resource, tags: Mapping[str, str]) -> None:
        def change(found: Any) -> dict[str, Any]:
            if _tags(resource.id, found) != resource.tags:
                return {}
            rest = {key: one for key, one in found["config"].items() if not key.startswith((_TAG, _ORIGINAL))}
            return {"config": rest | (_config(resource.id, tags) if tags else {})}

        with suppress(NotFound):
            await self._edit(_path_of(resource), change)

    async def resize(self, instance: str, sizes: Mapping[str, int]) -> None:
        """LXD 5.0 may share out its CPUs by the config from before the change, so that is made twice."""

        def change(wanted: Mapping[str, object], found: Any) -> dict[str, Any]:
            return {"config": found["config"] | _limits(wanted)}

        respelt = {"cores": f"0{sizes['cores']}"} if "cores" in sizes else {}
        for wanted in ({**sizes, **respelt}, sizes):
            await self._edit(f"/instances/{instance}", partial(change, wanted))

    async def create_volume(self, tags: Mapping[str, str], pool: str, size: int, instance: Instance) -> str:
        found, name = await self._api.get(f"/instances/{instance.id}"), f"covey-{tags[CREATION_TAG]}"
        store = _root_disk(found["expanded_devices"])[1]["pool"]
        request = {"name": name, "config": _config(f"{store}/{name}", tags) | {"size": f"{size}MiB"}}
        target = {"target": instance.zone} if instance.zone else {}
        with suppress(AlreadyExists):
            await self._api.change(
                "POST", f"/storage-pools/{store}/volumes/custom", query=target, json=request
            )
        return f"{store}/{name}"

    async def attach_volume(self, volume: str, instance: str) -> str:
        pool, _, name = volume.partition("/")
        await self._set_device(
            instance, name, {"type": "disk", "pool": pool, "source": name, "path": f"{_VOLUMES}/{name}"}
        )
        return f"{_VOLUMES}/{name}"

    async def detach_volume(self, volume: str) -> None:
        with suppress(NotFound):
            for user in (await self._api.get(_volume_path(volume)))["used_by"] or ():
                await self._set_device(urlsplit(user).path.rpartition("/")[2], volume.partition("/")[2], None)

    async def release(self, volume: Resource) -> None:
        await self.retag(volume, {})

    async def run(self, instance: Instance, script: str, stdin: Path | None = None) -> None:
        """The script goes as a file, since LXD shows a command's words to all who list its operations."""
        path, stem = f"/instances/{instance.id}", f"/root/.covey-{secrets.token_hex(8)}"
        for file, content in {
            f"{stem}.sh": script.encode(),
            f"{stem}.in": _chunks(stdin) if stdin else b"",
        }.items():
            headers = {"X-LXD-mode": "0700", "X-Incus-mode": "0700"}
            await self._api.request("POST", f"{path}/files", {"path": file}, content=content, headers=headers)
        wrapper = f"f={stem}; trap 'rm $f.sh $f.in' EXIT; bash $f.sh <$f.in >$f.log 2>&1 && rm $f.log"
        if (await self._api.change("POST", f"{path}/exec", json={"command": ["sh", "-c", wrapper]}))[
            "return"
        ]:
            log = await self._api.request("GET", f"{path}/files", {"path": f"{stem}.log"})
            raise CoveyError(f"setting up {instance.id} failed: {' '.join(log.text.splitlines()[-3:])}")

    async def _request_for(self, name: str, spec: MachineSpec) -> dict[str, Any]:
        wanted, kind = spec.constraints, str(spec.constraints.get("virt-type", "container"))
        images = await self._api.get("/images", recursion=1)
        images = [
            i
            for i in images
            if i["type"] == kind and wanted.get("arch") in (None, architecture_named(i["architecture"]))
        ]
        config, devices = _config(name, spec.tags) | {"boot.autostart": "true"}, {}
        # So that it can hold containers of its own, unless its profiles say otherwise.
        profiles = await self._read_profiles()
        if kind == "container" and not any(_NESTING in (one["config"] or {}) for one in profiles):
            config[_NESTING] = "true"
        config |= _limits(wanted)
        if wanted.get("root-disk") or wanted.get("root-disk-source"):
            key, disk = _root_disk(await self._devices())
            devices[key] = disk | {"pool": str(wanted.get("root-disk-source") or disk["pool"])}
            devices[key] |= {"size": f"{wanted['root-disk']}MiB"} if wanted.get("root-disk") else {}
        if HOST_TAG in spec.tags and self.access.endpoint.startswith(SOCKET_SCHEME):
            ends = {"connect": self.access.endpoint, "listen": SOCKET_SCHEME + _INNER_SOCKET}
            devices["covey-lxd"] = {"type": "proxy", "bind": "instance", "mode": "0600", **ends}
        source = choose_source(images, spec.base, str(wanted.get("image-id", "")), self.access.cloud.config)
        if "server" in source:
            source = await self._pull(source | {"image_type": kind})
        return {
            "name": name,
            "type": kind,
            "profiles": self._profiles,
            "config": config,
            "devices": devices,
            "source": source,
        }

    async def _pull(self, source: dict[str, str]) -> dict[str, str]:
        """In a call of its own. An instance that awaits its image is not listed, so a sweep would miss it."""
        async with self._editing["/images"]:
            pulled = await self._api.change("POST", "/images", json={"source": source, "auto_update": True})
        return {"type": "image", "fingerprint": pulled["fingerprint"]}

    async def _read_profiles(self) -> list[Any]:
        return [await self._api.get(f"/profiles/{name}") for name in self._profiles]

    async def _devices(self) -> dict[str, dict[str, str]]:
        profiles = await self._read_profiles()
        return {name: device for profile in profiles for name, device in (profile["devices"] or {}).items()}

    async def _instance(self, name: str, **query: int) -> Any:
        with suppress(NotFound):
            return await self._api.get(f"/instances/{name}", **query)
        return None

    async def _addressed(self, name: str) -> Instance:
        for _ in range(int(_ADDRESS_SECONDS / _POLL_SECONDS)):
            if (instance := await self.describe(name)).address:
                return instance
            await asyncio.sleep(_POLL_SECONDS)
        raise CoveyError(
            f"{name} got no IPv4 address in {_ADDRESS_SECONDS} s; check LXD's network and the host's firewall"
        )

    async def _finish_operations(self, name: str) -> None:
        """Those that an earlier controller process began, such as the instance's creation."""
        for operation in ((await self._api.get("/operations", recursion=1)) or {}).get("running", ()):
            about = [urlsplit(url).path for url in (operation["resources"] or {}).get("instances", ())]
            if f"/1.0/instances/{name}" in about and operation["description"] != "Executing command":
                with suppress(CoveyError):
                    await self._api.finish(operation["id"])

    async def _set_device(self, instance: str, name: str, device: dict[str, str] | None) -> None:
        def change(found: Any) -> dict[str, Any]:
            return {"devices": {key: one for key, one in (found["devices"] | {name: device}).items() if one}}

        await self._edit(f"/instances/{instance}", change)

    async def _edit(self, path: str, change: Callable[[Any], dict[str, Any]]) -> None:
        """By PUT, since PATCH can remove nothing. LXD refuses it if somebody else has written meanwhile."""
        async with self._editing[path]:
            response = await self._api.request("GET", path)
            found = response.json()["metadata"]
            if (wanted := found | change(found)) != found:
                headers = {"If-Match": response.headers["ETag"]}
                await self._api.change("PUT", path, json=wanted, headers=headers)


def _limits(sizes: Mapping[str, object]) -> dict[str, str]:
    keys = {"cores": ("limits.cpu", ""), "mem": ("limits.memory", "MiB")}
    return {key: f"{sizes[name]}{unit}" for name, (key, unit) in keys.items() if sizes.get(name)}


def _config(id: str, tags: Mapping[str, str]) -> dict[str, str]:
    return {f"user.{key}": value for key, value in tags.items()} | {_ORIGINAL: id}


def _tags(id: str, found: Any) -> dict[str, str]:
    """Only its own config, since a profile's would be shared with strangers.

    LXD copies config too, but a copy is its maker's.
    """
    config = found["config"] or {}
    if config.get(_ORIGINAL) != id:
        return {}
    return {key.removeprefix("user."): value for key, value in config.items() if key.startswith(_TAG)}


def _path_of(resource: Resource) -> str:
    return f"/instances/{resource.id}" if resource.kind == "machine" else _volume_path(resource.id)


def _volume_path(volume: str) -> str:
    pool, _, name = volume.partition("/")
    return f"/storage-pools/{pool}/volumes/custom/{name}"


def _root_disk(devices: Mapping[str, dict[str, str]]) -> tuple[str, dict[str, str]]:
    for name, device in devices.items():
        if (device["type"], device.get("path")) == ("disk", "/"):
            return name, device
    raise Refused("LXD's profiles have no root disk; run `lxd init`")


async def _chunks(file: Path) -> AsyncIterator[bytes]:
    with file.open("rb") as source:
        while data := source.read(limits.CHUNK_BYTES):
            yield data
