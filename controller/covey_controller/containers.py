"""Reaches a machine's own LXD through its agent, which works wherever the machine is."""

import socket
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from shlex import quote
from typing import Any

import asyncssh

from covey_controller.hosted import HostedModel
from covey_controller.tunnels import socket_to
from covey_core.cloud import Cloud, CloudAccess
from covey_core.errors import Refused, Unavailable
from covey_core.records import Machine
from covey_providers.contract import IMAGE_SERVER_KEY, Provider
from covey_providers.lxd.api import SOCKET_SCHEME
from covey_providers.lxd.containers import ContainerProvider
from covey_providers.lxd.scripts import PREPARE

_KEEPALIVE_SECONDS = 30


@asynccontextmanager
async def lxd_on(model: HostedModel, id: str, cloud: Cloud) -> AsyncIterator[Provider]:
    """Installs it if need be. `cloud` is the model's."""
    if not (host := model.records.need(Machine, id).instance) or id not in model.sessions.by_machine:
        raise Refused(f"the agent of its host, machine {id}, is not connected")
    try:
        async with socket_to(model, id) as link, _log_in(link) as connection:
            done = await connection.run(f"bash -c {quote(PREPARE)}", stdin=asyncssh.DEVNULL, errors="replace")
            if done.exit_status != 0:
                raise Refused(f"cannot set up LXD on machine {id}: {' '.join(str(done.stdout).split())}")
            far, profile = str(done.stdout).split()
            config = {key: value for key, value in cloud.config.items() if key == IMAGE_SERVER_KEY}
            with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # a socket's path must be short
                await connection.forward_local_path(near := f"{folder}/lxd-of-machine-{id}", far)
                lxd = Cloud(cloud.name, "lxd", SOCKET_SCHEME + near, config=config | {"profiles": profile})
                async with ContainerProvider(CloudAccess(lxd), host) as provider:
                    yield provider
    except (asyncssh.Error, ConnectionError) as error:
        raise Unavailable(f"lost the connection to machine {id}: {error}") from None


@asynccontextmanager
async def _log_in(link: socket.socket) -> AsyncIterator[asyncssh.SSHClientConnection]:
    """The tunnel has proved both ends, so no key is needed, and nothing of this host's is read."""
    unused: dict[str, Any] = dict.fromkeys(("known_hosts", "client_keys", "agent_path", "config", "gss_host"))
    async with asyncssh.connect(
        "machine", sock=link, username="root", keepalive_interval=_KEEPALIVE_SECONDS, **unused
    ) as connection:
        yield connection
