"""Choosing a machine's image, flavor, zone and networks."""

import random
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from covey_core.charm import Base
from covey_core.constraints import Constraints
from covey_core.errors import NotFound, Refused, abridge, suggest
from covey_providers.libraries import architecture_named
from covey_providers.openstack import marks
from covey_providers.openstack.api import Api
from covey_providers.sizing import Size, smallest_fitting


async def image(api: Api, base: Base, constraints: Constraints) -> Any:
    if named := constraints.get("image-id"):
        with suppress(NotFound):
            return await api.glance.get(f"/images/{quote(str(named), safe='')}")
        raise NotFound(f'Glance has no image with the id "{named}"; `openstack image list` shows the ids')
    found = await api.glance.all(
        "/images", "images", status="active", os_distro=base.name, os_version=base.channel
    )
    arch = constraints.get("arch")
    if fitting := [one for one in found if not arch or architecture_of(one) in ("", arch)]:
        return max(fitting, key=lambda one: one["created_at"])
    raise NotFound(
        f"Glance has no {f'{arch} ' if arch else ''}image with os_distro={base.name} and "
        f"os_version={base.channel}; set those properties on one, or use the image-id constraint"
    )


def architecture_of(image: Any) -> str:
    return architecture_named(image.get("architecture") or image.get("hw_architecture") or "")


async def flavor(api: Api, image: Any, constraints: Constraints) -> str:
    needs = dict(constraints)
    image_mib = -(-(image.get("virtual_size") or image.get("size") or 0) // 2**20)
    for key, least in {
        "mem": image["min_ram"],
        "root-disk": max(image["min_disk"] * 1024, image_mib),
    }.items():
        asked = needs.get(key)
        if least > (asked if isinstance(asked, int) else 0):
            needs[key] = least
    # One without a disk is for booting from a volume.
    flavors = [one for one in await api.nova.all("/flavors/detail", "flavors") if one["disk"]]
    ids = {Size(one["name"], one["vcpus"], one["ram"], disk=one["disk"] * 1024): one["id"] for one in flavors}
    return str(ids[smallest_fitting(ids, needs)])


async def zones(api: Api) -> list[str]:
    found = (await api.nova.get("/os-availability-zone"))["availabilityZoneInfo"]
    return [one["zoneName"] for one in found if one["zoneState"]["available"]]


async def zone(api: Api, wanted: Sequence[str]) -> str:
    """At random, which spreads machines, and lets a retry get past a zone that is full."""
    available = await zones(api)
    if fitting := [name for name in wanted if name in available]:
        return random.choice(fitting)
    raise Refused(f"no zone is available among {abridge(wanted)}{suggest(wanted[0], available)}")


async def network(api: Api, named: str = "") -> str:
    """Never one that Covey made, which is some stack's own whatever its name."""
    networks = [
        one for one in await api.neutron.all("/networks", "networks") if not marks.in_description(one)
    ]
    usable = [one for one in networks if one["subnets"] and one.get("port_security_enabled", True)]
    # Some clouds put machines straight on a shared external network.
    fitting = [one for one in usable if not one.get("router:external")] or [n for n in usable if n["shared"]]
    chosen = _one(api, "network", named, networks, fitting)
    if chosen not in usable:
        raise Refused(
            f'network "{_label(chosen)}" needs a subnet and port security; '
            "give it those, or set the cloud's network to another"
        )
    return str(chosen["id"])


async def external_network(api: Api, named: str = "") -> str:
    networks = [one for one in await api.neutron.all("/networks", "networks") if one.get("router:external")]
    return str(_one(api, "external-network", named, networks, networks)["id"])


async def subnet(api: Api, network: str, named: str) -> str:
    subnets = await api.neutron.all("/subnets", "subnets", network_id=network)
    fitting = [one for one in subnets if named in (one["id"], one["name"])]
    if len(fitting) != 1:
        raise NotFound(f'its network has no single subnet "{named}"{suggest(named, map(_label, subnets))}')
    return str(fitting[0]["id"])


def _one(api: Api, key: str, named: str, networks: Sequence[Any], fitting: Sequence[Any]) -> Any:
    """The named network; or that which the cloud's config has under the key; or the only fitting one."""
    where = "network-map" if named else f"{key} in the cloud's config"
    if named := named or api.access.cloud.config.get(key, ""):
        fitting = [one for one in networks if named in (one["id"], one["name"])]
        if not fitting:
            raise NotFound(
                f'the cloud\'s {key} "{named}" is not found{suggest(named, map(_label, networks))}'
            )
    if not fitting:
        raise Refused(f"the project has no usable {key}; make one, or ask the cloud's operator")
    if len(fitting) > 1:
        options = abridge(sorted(one["id"] if named else _label(one) for one in fitting))
        raise Refused(f"several networks fit; set {where} to one of {options}")
    return fitting[0]


def _label(network: Any) -> str:
    return str(network["name"] or network["id"])
