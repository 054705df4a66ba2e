"""The LXD on one of a model's machines, which makes that machine's containers."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from covey_core.cloud import CloudAccess, Ingress, Instance, lasting
from covey_providers.contract import MachineSpec
from covey_providers.lxd.provider import LxdProvider

_APPLIED = ("arch", "cores", "mem", "root-disk")  # the others speak of the host's cloud
_FORWARD = "covey-port-"


class ContainerProvider(LxdProvider):
    """Its containers carry no controller's tag. They go where their host goes, so a move need not know."""

    def __init__(self, access: CloudAccess, host: Instance) -> None:
        super().__init__(access)
        self._host = host

    async def start_machine(self, spec: MachineSpec) -> Instance:
        wanted = {key: value for key, value in spec.constraints.items() if key in _APPLIED}
        instance = await super().start_machine(replace(spec, tags=lasting(spec.tags), constraints=wanted))
        return replace(instance, remark=spec.remark(_APPLIED))

    async def describe(self, instance: str) -> Instance:
        """Unless it is on its host's own network, it is reached through the host."""
        found = replace(await super().describe(instance), zone=self._host.zone)
        return (
            found if found.cidr == self._host.cidr else replace(found, public_address=self._host.reachable_at)
        )

    async def sweep(self, tags: Mapping[str, str], keep_data: bool = False) -> None:
        await super().sweep(lasting(tags), keep_data)

    async def set_ingress(self, tags: Mapping[str, str], instance: str, rules: Sequence[Ingress]) -> None:
        """Forwards the host's ports. Choosing among sources is left to the host's firewall."""
        container = await self.describe(instance)
        forwards = {
            f"{_FORWARD}{ports.protocol}-{ports.first}": {
                "type": "proxy",
                "listen": f"{ports.protocol}:0.0.0.0:{span}",
                "connect": f"{ports.protocol}:{container.address}:{span}",
            }
            for ports in {rule.ports for rule in rules}
            if ports.protocol != "icmp" and container.public_address
            for span in ["-".join(map(str, sorted({ports.first, ports.last})))]
        }

        def change(found: Any) -> dict[str, Any]:
            rest = {name: one for name, one in found["devices"].items() if not name.startswith(_FORWARD)}
            return {"devices": rest | forwards}

        await self._edit(f"/instances/{instance}", change)
