"""What clouds and the controller say to each other about resources."""

from collections.abc import Collection, Mapping
from typing import Literal

from msgspec import Struct

from covey_core.charm import Base
from covey_core.errors import NotFound, suggest
from covey_core.ports import PortRange

CONTROLLER_TAG = "covey-controller"
MODEL_TAG = "covey-model"
CREATION_TAG = "covey-creation"
HOST_TAG = "covey-is-controller"
"""On the machine that a controller itself runs on."""
MOVE_TAG = "covey-moving-to"
"""On what belongs to a model that is moving, with the target controller's UUID. Sweeps pass it over."""


def lasting(tags: Mapping[str, str]) -> dict[str, str]:
    """Those that say which thing a resource is, and stay when its model moves to another controller."""
    return {key: tags[key] for key in (MODEL_TAG, CREATION_TAG) if key in tags}


class Cloud(Struct, frozen=True, omit_defaults=True):
    name: str
    type: str
    """The name of its provider plugin."""
    endpoint: str = ""
    """Where it is. For the local cloud, its folder."""
    regions: dict[str, str] = {}
    """Each with its own endpoint, if it has one. The first is the default."""
    auth_types: tuple[str, ...] = ()
    config: dict[str, str] = {}
    ca_certificates: tuple[str, ...] = ()


class Credential(Struct, frozen=True):
    name: str
    auth_type: str
    attributes: dict[str, str] = {}

    def __repr__(self) -> str:
        return f"Credential({self.name!r})"


class CloudAccess(Struct, frozen=True, omit_defaults=True):
    """All that a provider needs to act."""

    cloud: Cloud
    region: str = ""
    credential: Credential | None = None

    @property
    def endpoint(self) -> str:
        return self.cloud.regions.get(self.region) or self.cloud.endpoint

    @property
    def site(self) -> "Site":
        return Site(self.cloud.name, self.region, self.credential.name if self.credential else "")


class Site(Struct, frozen=True, omit_defaults=True):
    """A `CloudAccess` by its names, which holds no secret."""

    cloud: str
    region: str = ""
    credential: str = ""


def choose_region(cloud: Cloud, region: str) -> str:
    if region and region not in cloud.regions:
        raise NotFound(f'cloud "{cloud.name}" has no region "{region}"{suggest(region, cloud.regions)}')
    return region or next(iter(cloud.regions), "")


def choose_credential(cloud: str, name: str, held: Collection[str]) -> str:
    """The named one, or else the only one. Empty if the cloud has none."""
    name = name or (next(iter(held)) if len(held) == 1 else "")
    if (held or name) and name not in held:
        problem = f'credential "{name}" not found' if name else "give a --credential"
        raise NotFound(f'{problem} for cloud "{cloud}"{suggest(name, held)}')
    return name


class Ingress(Struct, frozen=True, order=True):
    """One opening in a machine's firewall."""

    ports: PortRange
    cidr: str


CONTROLLER_PORTS = 17070, 17071, 17072
"""For the API, enrolment and downloads, on a machine of a cloud."""
CONTROLLER_INGRESS = Ingress(PortRange("tcp", min(CONTROLLER_PORTS), max(CONTROLLER_PORTS)), "0.0.0.0/0")


class Resource(Struct, frozen=True):
    """Anything that a cloud holds for Covey."""

    kind: str
    id: str
    tags: dict[str, str]

    def carries(self, tags: Mapping[str, str]) -> bool:
        """Whether every one of the tags is here in full. No tags match nothing."""
        return bool(tags) and tags.items() <= self.tags.items()


class Instance(Struct, frozen=True, omit_defaults=True):
    """A machine as its cloud made it."""

    id: str
    kind: str
    """How it is isolated, in the cloud's own word. Status shows it."""
    hostname: str
    address: str
    cidr: str
    interface: str
    mac: str
    base: Base
    arch: str
    cores: int
    has_systemd: bool = True
    public_address: str = ""
    """If it differs from `address`."""
    zone: str = ""
    remark: str = ""
    """What the user should know, such as constraints that the cloud could not apply."""

    @property
    def reachable_at(self) -> str:
        return self.public_address or self.address


class Hardware(Struct, frozen=True):
    """A machine as its agent finds it. Sizes are in bytes."""

    cores: int
    ram: int
    disk: int


NetworkKind = Literal["network", "subnet", "router", "router-interface", "port", "floating-ip"]


class NetworkFacts(Struct, frozen=True, omit_defaults=True):
    """A network, or something on one, as its cloud made it."""

    id: str
    addresses: dict[str, str] = {}
    """Each with the id of its subnet, where that is known."""
    mac: str = ""


class AgentConfig(Struct, frozen=True):
    """All that a new machine's agent needs to reach its controller."""

    model: str
    machine: str
    addresses: tuple[str, ...]
    enrolment_addresses: tuple[str, ...]
    ca_certificate: str
    token: str
    replicated: bool = False
    """Whether the controller has other nodes to turn to, so that a silent one is given up sooner."""


AGENT_CONFIG_PATH = "/var/lib/covey/agent.json"
REBOOT_EXIT_CODE = 75
"""Whatever keeps the agent running reboots the machine when the agent exits with this."""
UNINSTALL_PATH = "/var/lib/covey/uninstall"
"""Takes Covey off a machine that is the user's own."""
