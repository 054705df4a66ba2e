"""Settings for controller processes that users run themselves, on a replica set of their own."""

import uuid
from collections.abc import Sequence
from ipaddress import IPv4Address
from pathlib import Path

from msgspec.structs import replace

from covey.client import nodes
from covey.client.clouds import LOCAL, SSH, access_to, parse_site
from covey.client.controller import Controller
from covey.client.home import Account, Home
from covey_controller.settings import Settings, new_settings
from covey_core.cloud import CONTROLLER_PORTS
from covey_core.errors import AlreadyExists, Invalid, Refused
from covey_core.names import ADMIN_USER
from covey_core.routes import endpoints_of


def prepare_controller(
    name: str,
    cloud: str,
    mongo_uri: str,
    addresses: Sequence[str],
    folder: Path,
    *,
    credential: str = "",
    home: Home | None = None,
) -> list[Path]:
    """Writes a file for each IP[:PORT], and switches to the controller. It calls nothing."""
    home = home or Home()
    access, places = access_to(home, parse_site(cloud, credential)), list(map(_place, addresses))
    if access.cloud.type == LOCAL:
        raise Invalid(
            "the local cloud is this host's alone; use `covey bootstrap local` and `covey enable-ha`"
        )
    if not mongo_uri.startswith(("mongodb://", "mongodb+srv://")):
        raise Invalid("--mongo-uri must begin with mongodb:// or mongodb+srv://")
    taken = [(host, port) for host, ports in places for port in ports]
    if not places or len(set(taken)) < len(taken):
        raise Invalid("give one --node or more, each with an address of its own; a node takes three ports")
    home.read().check_free(name)
    first, admin = new_settings(str(uuid.uuid4()), access, mongo_uri, False, "", CONTROLLER_PORTS)
    files = {
        _new_file(folder / f"node-{number}.json"): _at(
            replace(first, node=uuid.uuid4().hex, number=number), *place
        )
        for number, place in enumerate(places)
    }
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for file, settings in files.items():
        replace(settings, founders=len(files)).save(file)
    account = Account(first.uuid, name, access.cloud.name, ADMIN_USER, ca_certificate=first.ca_certificate)
    account.key, account.certificate = admin
    account.endpoints = endpoints_of([settings.door for settings in files.values()], ())
    account.sites = [] if access.cloud.type == SSH else [access.site]
    with home.edit() as known:
        known.check_free(name)
        known.accounts[account.uuid] = account
        known.switch(account.uuid)
    return list(files)


async def prepare_node(controller: Controller, address: str, file: Path) -> int:
    """For a controller that `prepare_controller` made. Returns the node's number."""
    host, ports = _place(address)
    if not _new_file(file).parent.is_dir():
        raise Invalid(f"there is no folder {file.parent}")
    for node in await controller.nodes():
        if node.database or not node.door.hosts:
            raise Refused("Covey runs this controller's nodes itself; add one with `covey enable-ha`")
        if host in node.door.hosts and abs(node.door.api_port - ports[0]) < len(ports):
            raise AlreadyExists(f"node {node.number} is there already; remove it, or choose another address")
    settings = await nodes.reserve(controller)
    _at(settings, host, ports).save(file)
    return settings.number


def _place(address: str) -> tuple[str, range]:
    host, colon, port = address.partition(":")
    try:
        first = int(port) if colon else CONTROLLER_PORTS[0]
        if not IPv4Address(host).is_unspecified and 0 < first < 65534:
            return host, range(first, first + len(CONTROLLER_PORTS))
    except ValueError:
        pass
    raise Invalid(f'"{address}" is not an IPv4 address with an optional port, such as 10.0.0.5:17070')


def _at(settings: Settings, host: str, ports: range) -> Settings:
    return replace(settings.at_ports(ports), addresses=(host,), host_address=host)


def _new_file(file: Path) -> Path:
    if file.exists():
        raise AlreadyExists(f"{file} exists; choose another --output")
    return file
