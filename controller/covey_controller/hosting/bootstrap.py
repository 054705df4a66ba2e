"""The client's half: makes the machine, and hands it a runtime and its settings."""

import asyncio
import uuid
from importlib.metadata import entry_points
from pathlib import Path
from shlex import quote

import msgspec
from msgspec.structs import replace

from covey_controller import pki
from covey_controller.hosting.door import Door
from covey_controller.hosting.install import SETTINGS
from covey_controller.local import mongod
from covey_controller.settings import Host, Settings, new_settings
from covey_core.charm import Base
from covey_core.cloud import (
    CONTROLLER_INGRESS,
    CONTROLLER_PORTS,
    CONTROLLER_TAG,
    CREATION_TAG,
    HOST_TAG,
    MODEL_TAG,
)
from covey_core.constraints import Constraints
from covey_core.errors import Refused
from covey_providers.contract import MachineSpec, Provider
from covey_providers.libraries import (
    AGENT_LIBRARIES,
    AGENT_PACKAGES,
    host_architecture,
    metadata_of,
    places_of,
)
from covey_providers.runtimes import build_runtime
from covey_providers.user_data import HOME, RUNTIME, UNTIL_SYSTEMD, install_script
from covey_system.programs import Report

_PUBLIC = "allocate-public-ip"
_MONGO_PORT = 17073
_PACKAGES = (*AGENT_PACKAGES, "covey_controller", "covey_formats", "covey_providers")
_LIBRARIES = (*AGENT_LIBRARIES, "google-re2", "httpx", "jsonschema", "pymongo", "structlog", "uvloop")
_EXTRAS = ("aiobotocore", "keystoneauth1")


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
    model, creation = str(uuid.uuid4()), uuid.uuid4().hex
    tags = {CONTROLLER_TAG: controller, MODEL_TAG: model, CREATION_TAG: creation, HOST_TAG: "true"}
    settings, admin = new_settings(
        controller, provider.access_from_inside(), mongod.new_uri(_MONGO_PORT), True, "", CONTROLLER_PORTS
    )
    agent = settings.agent_config(model, "0", creation, "127.0.0.1")
    packing = asyncio.ensure_future(asyncio.to_thread(_runtime, report))
    report("Starting the controller's machine")
    door = None if _runs_commands(provider) else Door()
    if door and _PUBLIC not in provider.access.cloud.config:
        constraints = {_PUBLIC: True, **constraints}
    instance = await provider.start_machine(
        MachineSpec(tags, f"covey-{model[:6]}-0", agent, door.user_data if door else "", base, constraints)
    )
    if instance.arch != host_architecture():
        raise Refused(
            f"the machine is {instance.arch}, and this client has a runtime only for {host_architecture()}"
        )
    settings, runtime = (
        replace(settings, host_address=instance.address, host=Host(model, creation, instance)),
        await packing,
    )
    report(f"Starting MongoDB and the controller on {instance.id}")
    script = f"""set -eu
mkdir -p {RUNTIME} {SETTINGS.parent}; chmod 700 {HOME}
tar -C {RUNTIME} --no-same-owner -xz
(umask 077; printf %s {quote(msgspec.json.encode(settings).decode())} >{SETTINGS})
{UNTIL_SYSTEMD}
PYTHONPATH={RUNTIME}/packages {RUNTIME}/bin/python3 -P -m covey_controller.hosting.install
{install_script(agent, f"127.0.0.1:{settings.download_port}", runtime.name)}
sync -f {HOME}
"""
    if door:
        await provider.set_ingress(tags, instance.id, [door.ingress])
    await (door or provider).run(instance, script, runtime)
    await provider.set_ingress(tags, instance.id, [CONTROLLER_INGRESS])
    return settings, admin


def _runs_commands(provider: Provider) -> bool:
    return type(provider).run is not Provider.run


def _runtime(report: Report) -> Path:
    """With every provider plugin that this client has."""
    plugins = sorted({plugin.dist.name for plugin in entry_points(group="covey.providers") if plugin.dist})
    libraries = (*_LIBRARIES, *_EXTRAS, *plugins)
    return build_runtime(
        places_of(_PACKAGES, libraries) | metadata_of(libraries), [mongod.MONGOD], report, compress=True
    )
