"""The status of a model, and its summary."""

from collections.abc import Iterator

from covey_core.charm import Base
from covey_core.documents.base import Document


class StatusInfo(Document, frozen=True):
    current: str
    message: str = ""
    since: str = ""
    version: str = ""
    life: str = ""
    output: str = ""
    """The last lines that a failed hook printed."""


class UnitReport(Document, frozen=True):
    workload_status: StatusInfo
    juju_status: StatusInfo
    machine: str
    leader: bool = False
    open_ports: tuple[str, ...] = ()
    public_address: str = ""
    subordinates: dict[str, "UnitReport"] = {}
    waiting_for: str = ""


class RelationReport(Document, frozen=True):
    related_application: str
    interface: str
    scope: str
    waiting_for: str = ""


class ApplicationReport(Document, frozen=True):
    charm: str
    charm_origin: str
    charm_name: str
    charm_rev: int
    exposed: bool
    application_status: StatusInfo
    base: Base | None = None
    life: str = ""
    relations: dict[str, list[RelationReport]] = {}
    units: dict[str, UnitReport] = {}
    version: str = ""
    charm_channel: str = ""
    subordinate_to: tuple[str, ...] = ()
    endpoint_bindings: dict[str, str] = {}
    stack: StatusInfo | None = None
    """That of its private stack."""
    waiting_for: str = ""
    """What its removal waits for. Units, relations and machines have this too."""


class EndpointReport(Document, frozen=True):
    interface: str
    role: str


class OfferReport(Document, frozen=True):
    application: str
    charm: str
    endpoints: dict[str, EndpointReport]
    total_connected_count: int = 0
    active_connected_count: int = 0
    message: str = ""
    """Why some connections are not active."""


class SaasReport(Document, frozen=True):
    url: str
    endpoints: dict[str, EndpointReport]
    application_status: StatusInfo
    life: str = ""
    relations: dict[str, list[str]] = {}
    waiting_for: str = ""


class InterfaceReport(Document, frozen=True):
    ip_addresses: tuple[str, ...]
    mac_address: str
    is_up: bool


class MachineReport(Document, frozen=True):
    juju_status: StatusInfo
    machine_status: StatusInfo
    instance_id: str
    kind: str = ""
    hostname: str = ""
    display_name: str = ""
    """For a stack's server, its path."""
    dns_name: str = ""
    ip_addresses: tuple[str, ...] = ()
    base: Base | None = None
    hardware: str = ""
    constraints: str = ""
    network_interfaces: dict[str, InterfaceReport] = {}
    containers: dict[str, "MachineReport"] = {}
    waiting_for: str = ""


class ModelReport(Document, frozen=True):
    name: str
    type: str
    controller: str
    cloud: str
    version: str
    model_status: StatusInfo
    region: str = ""


class ControllerReport(Document, frozen=True):
    timestamp: str


class Attachment(Document, frozen=True):
    machine: str
    location: str
    life: str


class Mount(Document, frozen=True):
    mount_point: str
    read_only: bool


class Attachments(Document, frozen=True):
    units: dict[str, Attachment]
    machines: dict[str, Mount] = {}


class StorageReport(Document, frozen=True):
    kind: str
    life: str
    status: StatusInfo
    persistent: bool
    attachments: Attachments | None = None


class VolumeReport(Document, frozen=True):
    storage: str
    pool: str
    size: int
    persistent: bool
    status: StatusInfo
    provider_id: str = ""
    attachments: Attachments | None = None


class StorageListing(Document, frozen=True):
    storage: dict[str, StorageReport] = {}
    filesystems: dict[str, VolumeReport] = {}
    volumes: dict[str, VolumeReport] = {}


class Status(Document, frozen=True):
    model: ModelReport
    machines: dict[str, MachineReport]
    applications: dict[str, ApplicationReport]
    controller: ControllerReport
    storage: StorageListing | None = None
    application_endpoints: dict[str, SaasReport] = {}
    offers: dict[str, OfferReport] = {}

    def all_units(self) -> Iterator[tuple[str, UnitReport]]:
        """Each principal, followed by its subordinates."""
        for application in self.applications.values():
            for name, unit in application.units.items():
                yield name, unit
                yield from unit.subordinates.items()

    def all_machines(self) -> Iterator[tuple[str, MachineReport]]:
        """Each machine, followed by its containers."""
        for id, machine in self.machines.items():
            yield id, machine
            yield from machine.containers.items()


class MachineSummary(Document, frozen=True):
    cores: int


class ModelUser(Document, frozen=True):
    access: str
    last_connection: str


class ModelInfo(Document, frozen=True):
    name: str
    short_name: str
    model_uuid: str
    model_type: str
    controller_uuid: str
    controller_name: str
    is_controller: bool
    owner: str
    cloud: str
    type: str
    life: str
    status: StatusInfo
    agent_version: str
    unit_count: int
    region: str = ""
    credential_name: str = ""
    machines: dict[str, MachineSummary] = {}
    users: dict[str, ModelUser] = {}

    def name_for(self, user: str) -> str:
        """With its owner, unless that is the user."""
        return self.short_name if self.owner == user else self.name
