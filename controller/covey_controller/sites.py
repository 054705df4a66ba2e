"""Whether a controller can use a cloud, and at which addresses the machines there reach it."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from covey_core.cloud import Cloud, CloudAccess
from covey_core.errors import Refused

if TYPE_CHECKING:
    from covey_controller.runtime import Runtime


async def try_access(runtime: "Runtime", access: CloudAccess) -> str:
    settings = runtime.settings
    check_not_local(runtime, access.cloud)
    if access == settings.access and not access.credential:
        return settings.host_address
    async with runtime.clouds.open(access) as provider:
        if not provider.makes_machines:  # its hosts are added one by one, each with its own route
            return settings.host_address
        return await provider.attach(settings.uuid)


async def addresses_for(runtime: "Runtime", access: CloudAccess, hosts: Iterable[str]) -> tuple[str, ...]:
    """For the cloud's machines, and then for hosts that were added by SSH."""
    address = await try_access(runtime, access)
    async with runtime.clouds.open(access) as provider:
        return address, *sorted({await provider.address_for(host) for host in hosts})


def check_not_local(runtime: "Runtime", cloud: Cloud) -> None:
    if cloud.type == "local" and cloud != runtime.settings.access.cloud:
        raise Refused("only a controller that was bootstrapped on the local cloud can use it")
