"""A model itself, and its machines."""

from typing import ClassVar, Literal

from covey_core.charm import Base, StorageKind
from covey_core.cloud import Hardware, Ingress, Instance, Site
from covey_core.constraints import Constraints
from covey_core.options import Value
from covey_core.state import Record


class Model(Record, frozen=True, kw_only=True):
    kind: ClassVar = "model"
    name: str
    owner: str
    cloud: str
    cloud_type: str = "local"
    region: str = ""
    credential: str = ""
    controller_address: str = ""
    """Where its machines reach the controller."""
    host_addresses: tuple[str, ...] = ()
    """The same for hosts that were added by SSH."""
    suspended: str = ""
    """Why its cloud is not being called: the cloud rejected the credential."""
    retagging: bool = False
    """Its cloud resources may carry the mark of a move, or another controller's tag."""
    agent_build: str = ""
    """The build that its agents were last told to run."""
    upgrades: int = 0
    """How often they were told, so that telling them again makes them try again."""
    restored: bool = False
    """Whether it came from a backup, so that its cloud may hold things of which it has no record."""
    abandoned: bool = False
    """It is being dropped without a word to its cloud."""
    created: float
    is_controller: bool = False
    config: dict[str, Value] = {}
    constraints: Constraints = {}
    ssh_keys: tuple[str, ...] = ()
    pools: dict[str, tuple[StorageKind, ...]] = {}
    """The cloud's storage pools, the default first, with what each can hold."""
    has_firewall: bool = False
    has_networks: bool = False
    makes_machines: bool = True
    makes_containers: bool = True
    dying: bool = False
    problem: str = ""
    """Why the last sweep of its cloud failed."""

    @property
    def site(self) -> Site:
        return Site(self.cloud, self.region, self.credential)


class Machine(Record, frozen=True, kw_only=True):
    """Its id is a number, or for a container, HOST/TYPE/NUMBER."""

    kind: ClassVar = "machine"
    indexes: ClassVar = ("host", "interfaces")
    creation: str
    """Stored before the cloud is called and tagged on the instance, so a retry finds it."""
    since: float
    base: Base | None = None
    constraints: Constraints = {}
    annotations: dict[str, str] = {}
    instance: Instance | None = None
    hardware: Hardware | None = None
    growth: dict[str, int] = {}
    """The constraints `cores` and `mem` that its cloud has yet to raise it to."""
    public_key: str = ""
    tokens: tuple[str, ...] = ()
    """The SHA-256 of each enrolment token that earlier controllers may have given it."""
    astray: Literal["", "moved", "readdressed"] = ""
    """Why its agent may be looking for the controller elsewhere."""
    problem: str = ""
    ingress: tuple[Ingress, ...] | None = ()
    """What its firewall was last set to; None while that is changing."""
    role: Literal["", "controller", "manual"] = ""
    """The controller runs on it; or it is the user's own, which no provider made."""
    stack: str = ""
    """STACK/PATH of the server that it is. It then goes with that, and not with its last unit."""
    openings: tuple[Ingress, ...] = ()
    """What that server's security groups let in."""
    interfaces: tuple[str, ...] = ()
    """The network objects that are that server's ports. With none, it is on the cloud's usual network."""
    forced: bool = False
    """Whether its removal goes ahead even if its agent cannot be reached."""
    dying: bool = False

    @property
    def host(self) -> str:
        return self.id.partition("/")[0] if "/" in self.id else ""
