"""The client's half: makes the machine, and hands it a runtime and its settings."""

import asyncio
import shutil
import tempfile
import uuid
from collections.abc import Awaitable, Callable
from importlib.metadata import entry_points
from pathlib import Path
from shlex import quote
from typing import IO

import msgspec
from msgspec.structs import replace

from covey_controller import pki
from covey_controller.hosting.door import Door
from covey_controller.hosting.install import SETTINGS
from covey_controller.local import mongod
from covey_controller.settings import Host, Settings, new_settings
from covey_controller.store.dump import DUMP_NAME
from covey_core.charm import Base
from covey_core.cloud import (
    CONTROLLER_INGRESS,
    CONTROLLER_PORTS,
    CONTROLLER_TAG,
    CREATION_TAG,
    HOST_TAG,
    MODEL_TAG,
    Instance,
)
from covey_core.constraints import Constraints
from covey_core.errors import Refused
from covey_providers.contract import MachineSpec, Provider
from covey_providers.libraries import (
    AGENT_LIBRARIES,
    host_architecture,
    metadata_of,
    places_of,
)
from covey_providers.runtimes import build_runtime
from covey_providers.user_data import HOME, RUNTIME, UNTIL_SYSTEMD, install_script
from covey_system.builds import CONTROLLER_PACKAGES
from covey_system.programs import Report

_PUBLIC = "allocate-public-ip"
_MONGO_PORT = 17073
_LIBRARIES = (
    *AGENT_LIBRARIES,
    "google-re2",
    "grpcio-health-checking",
    "httpx",
    "jsonschema",
    "prometheus-client",
    "pymongo",
    "structlog",
    "uvloop",
    "yaql",
)
_PLUGINS = "covey.providers", "covey.resource_types"
_EXTRAS = ("aiobotocore", "keystoneauth1")

Housed = Callable[[str, Instance], Awaitable[None]]
"""Told of a new machine, by its creation id."""


def check_can_host(provider: Provider) -> None:
    if not _runs_commands(provider) and not provider.runs_user_data:
        name = provider.access.cloud.name
        raise Refused(
            f'a controller cannot run on "{name}"; bootstrap elsewhere, then `add-model NAME {name}`'
        )


async def create(
    provider: Provider, controller: str, base: Base | None, constraints: Constraints, report: Report
) -> tuple[Settings, pki.KeyPair]:
    """Returns its settings and its administrator's credentials. The caller sweeps up after a failure."""
    settings, admin = new_settings(
        controller, provider.access_from_inside(), mongod.new_uri(_MONGO_PORT), True, "", CONTROLLER_PORTS
    )
    return await _house(
        provider, settings, str(uuid.uuid4()), uuid.uuid4().hex, base, constraints, report
    ), admin


async def restore(
    provider: Provider, former: Settings, dump: IO[bytes], creation: str, report: Report
) -> Settings:
    """On a machine like the one that it had."""
    assert former.host
    settings, old = former.moved(provider.access_from_inside(), CONTROLLER_PORTS), former.host
    settings = replace(settings, mongo_uri=mongod.new_uri(_MONGO_PORT))
    return await _house(provider, settings, old.model, creation, old.base, old.constraints, report, dump)


async def widen(provider: Provider, instance: Instance) -> None:
    """Restarts the controller on its one machine, ready for more nodes."""
    script = f"""set -eu
home=$(readlink -e {SETTINGS.with_name("builds")}/latest || echo {RUNTIME})
PYTHONPATH=$home/packages $home/bin/python3 -P -m covey_controller.hosting.install widen {instance.address}
"""
    await provider.run(instance, script)


async def add_node(provider: Provider, settings: Settings, housed: Housed, report: Report) -> None:
    """On a machine like that of the node whose settings these were. Its id is its machine's creation id."""
    like = settings.host
    assert like
    await _house(
        provider, settings, like.model, settings.node, like.base, like.constraints, report, None, housed
    )


async def _house(
    provider: Provider,
    settings: Settings,
    model: str,
    creation: str,
    base: Base | None,
    constraints: Constraints,
    report: Report,
    dump: IO[bytes] | None = None,
    housed: Housed | None = None,
) -> Settings:
    tags = {CONTROLLER_TAG: settings.uuid, MODEL_TAG: model, CREATION_TAG: creation, HOST_TAG: "true"}
    agent = settings.agent_config(model, str(settings.number), creation, "127.0.0.1")
    packing = asyncio.ensure_future(asyncio.to_thread(controller_runtime, report))
    report("Starting the controller's machine")
    door = None if _runs_commands(provider) else Door()
    if door and _PUBLIC not in provider.access.cloud.config:
        constraints = {_PUBLIC: True, **constraints}
    instance = await provider.start_machine(
        MachineSpec(
            tags,
            f"covey-{model[:6]}-{settings.number}",
            agent,
            door.user_data if door else "",
            base,
            constraints,
        )
    )
    if instance.arch != host_architecture():
        raise Refused(
            f"the machine is {instance.arch}, and this client has a runtime only for {host_architecture()}"
        )
    if housed:
        await housed(creation, instance)
        uri = mongod.uri_at(settings.mongo_uri, instance.address)
        settings = replace(settings, addresses=(instance.address,), mongo_uri=uri)
    settings, runtime = (
        replace(
            settings, host_address=instance.address, host=Host(model, creation, instance, base, constraints)
        ),
        await packing,
    )
    report(f"Starting MongoDB and the controller on {instance.id}")
    script = f"""set -eu
mkdir -p {RUNTIME} {SETTINGS.parent}; chmod 700 {HOME}
head -c {runtime.stat().st_size} | tar -C {RUNTIME} --no-same-owner -xz
{f"cat >{SETTINGS.with_name(DUMP_NAME)}" if dump else ""}
(umask 077; printf %s {quote(msgspec.json.encode(settings).decode())} >{SETTINGS})
{UNTIL_SYSTEMD}
PYTHONPATH={RUNTIME}/packages {RUNTIME}/bin/python3 -P -m covey_controller.hosting.install
{install_script(agent, f"127.0.0.1:{settings.download_port}", runtime.name)}
sync -f {HOME}
"""
    if door:
        await provider.set_ingress(tags, instance.id, [door.ingress])
    with tempfile.NamedTemporaryFile() as both, runtime.open("rb") as first:
        for part in (first, dump) if dump else ():
            shutil.copyfileobj(part, both)
        both.flush()
        await (door or provider).run(instance, script, Path(both.name) if dump else runtime)
    await provider.set_ingress(tags, instance.id, [CONTROLLER_INGRESS])
    return settings


def _runs_commands(provider: Provider) -> bool:
    return type(provider).run is not Provider.run


def controller_runtime(report: Report) -> Path:
    """With every plugin that this client has."""
    plugins = sorted(
        {plugin.dist.name for group in _PLUGINS for plugin in entry_points(group=group) if plugin.dist}
    )
    libraries = (*_LIBRARIES, *_EXTRAS, *plugins)
    return build_runtime(
        places_of(CONTROLLER_PACKAGES, libraries) | metadata_of(libraries),
        [mongod.MONGOD],
        report,
        compress=True,
    )
