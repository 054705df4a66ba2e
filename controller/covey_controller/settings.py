"""What a controller process starts from. It holds secrets, and lives outside the database."""

import hmac
import secrets
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

import msgspec

from covey_controller import pki, vault
from covey_core.charm import Base
from covey_core.cloud import AgentConfig, CloudAccess, Instance
from covey_core.constraints import Constraints
from covey_core.names import ADMIN_USER
from covey_core.routes import Door, endpoints_of
from covey_system.files import write_durably


def database_name(controller: str) -> str:
    return f"covey_{controller.replace('-', '')}"


class Host(msgspec.Struct, frozen=True):
    """The cloud's machine that a controller runs on. It is a machine of the admin model."""

    model: str
    creation: str
    instance: Instance
    base: Base | None = None
    constraints: Constraints = {}


class Replica(msgspec.Struct, frozen=True):
    """What the members of a replica set of Covey's own need, to trust and find each other."""

    ca_key: str
    ca_certificate: str
    member_key: str
    seeds: tuple[str, ...] = ()
    """The members' HOST:PORTs, as last seen."""


class Settings(msgspec.Struct, frozen=True):
    uuid: str
    node: str
    """Names this member of the controller. At most one process at a time runs as a node."""
    access: CloudAccess
    """The cloud of its first models. From its first start on, the store has the truth."""
    mongo_uri: str
    own_mongod: bool
    host_address: str
    """Where machines reach this host."""
    api_port: int
    enrolment_port: int
    download_port: int
    ca_key: str
    ca_certificate: str
    token_key: bytes
    seal_key: bytes
    admin_key: str
    """The first user's public key."""
    host: Host | None = None
    """Unless it runs on a user's own computer."""
    number: int = 0
    """What users call this node."""
    addresses: tuple[str, ...] = ()
    """Where everybody reaches this node, if each node has a host of its own."""
    replica: Replica | None = None
    """Once its own mongod is open to other nodes."""
    founders: int = 1
    """How many nodes the controller began with."""

    @classmethod
    def load(cls, file: Path) -> Self:
        return msgspec.json.decode(file.read_bytes(), type=cls)

    def save(self, file: Path) -> None:
        write_durably(file, msgspec.json.encode(self))

    @property
    def database(self) -> str:
        return database_name(self.uuid)

    @property
    def member(self) -> str:
        return urlsplit(self.mongo_uri).netloc.rpartition("@")[2] if self.replica else ""

    @property
    def door(self) -> Door:
        return Door(self.api_port, self.enrolment_port, self.addresses)

    @property
    def listens(self) -> list[str]:
        """From the start. On a user's own computer, other addresses are opened as clouds need them."""
        return ["0.0.0.0"] if self.host or self.addresses else ["127.0.0.1", self.host_address]

    def enrolment_token(self, creation: str) -> str:
        """Derived, so that a retried creation carries the same token and none is stored."""
        return hmac.new(self.token_key, creation.encode(), "sha256").hexdigest()

    def moved(self, access: CloudAccess, ports: Sequence[int]) -> "Settings":
        """The same controller, for a new host."""
        alone = msgspec.structs.replace(self, number=0, addresses=(), replica=None, access=access)
        return msgspec.structs.replace(alone.at_ports(ports), node=uuid.uuid4().hex)

    def at_ports(self, ports: Sequence[int]) -> "Settings":
        api, enrolment, download = ports
        return msgspec.structs.replace(self, api_port=api, enrolment_port=enrolment, download_port=download)

    def agent_config(
        self, model: str, machine: str, creation: str, address: str, doors: Sequence[Door] = ()
    ) -> AgentConfig:
        api, enrolment = endpoints_of(doors or [self.door], [address])
        token = self.enrolment_token(creation)
        return AgentConfig(model, machine, api, enrolment, self.ca_certificate, token, len(doors) > 1)


def new_settings(
    controller: str, access: CloudAccess, mongo_uri: str, own_mongod: bool, address: str, ports: Sequence[int]
) -> tuple[Settings, pki.KeyPair]:
    """With new keys, and its administrator's credentials.

    The ports are for the API, enrolment and downloads.
    """
    authority = pki.new_authority(controller)
    admin = pki.Authority(*authority).issue_user(ADMIN_USER)
    settings = Settings(
        uuid=controller,
        node=uuid.uuid4().hex,
        access=access,
        mongo_uri=mongo_uri,
        own_mongod=own_mongod,
        host_address=address,
        api_port=ports[0],
        enrolment_port=ports[1],
        download_port=ports[2],
        ca_key=authority.key,
        ca_certificate=authority.certificate,
        token_key=secrets.token_bytes(32),
        seal_key=secrets.token_bytes(vault.KEY_BYTES),
        admin_key=pki.identify(admin.certificate.encode()).public_key,
    )
    return settings, admin


def load_or_exit(file: Path) -> Settings:
    try:
        return Settings.load(file)
    except (OSError, msgspec.DecodeError) as error:
        raise SystemExit(f"cannot read the settings in {file}: {getattr(error, 'strerror', error)}") from None
