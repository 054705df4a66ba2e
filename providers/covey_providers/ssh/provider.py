"""One host, which is its access's region or endpoint. Its tags are a file on it."""

import socket
from collections.abc import Mapping
from contextlib import closing, suppress
from ipaddress import ip_interface
from pathlib import Path
from shlex import quote
from typing import Any
from urllib.parse import urlsplit

import asyncssh
import msgspec
from cryptography import x509

from covey_core.charm import Base
from covey_core.cloud import (
    AGENT_CONFIG_PATH,
    CONTROLLER_TAG,
    UNINSTALL_PATH,
    AgentConfig,
    Cloud,
    CloudAccess,
    Instance,
    Resource,
)
from covey_core.errors import CoveyError, Invalid, NotFound, Refused
from covey_providers.contract import MachineSpec, NoWayIn, Provider
from covey_providers.libraries import architecture_named
from covey_providers.ssh.shell import run_as_root
from covey_providers.user_data import HOME, UNINSTALL

_TAGS = f"{HOME}/tags.json"
_PATIENCE_SECONDS = 20

_CLAIM = """set -e
[ -d /run/systemd/system ] || {{ echo "it does not run systemd" >&2; exit 1; }}
if [ -e {home} ] && [ "$(cat {file} 2>/dev/null)" != {tags} ]; then
    echo "it already belongs to a Covey model; remove it there, or run {script} on it" >&2; exit 1
fi
if [ ! -e {home} ] && [ -n "$(ls -A /var/lib/juju 2>/dev/null)" ]; then
    echo "/var/lib/juju is in use, and Covey's charms need it; remove Juju from the host first" >&2; exit 1
fi
mkdir -p {home}; chmod 700 {home}; printf %s {uninstall} >{script}; printf %s {tags} >{file}
"""
_READ_TAGS = f"""echo; cat {_TAGS} 2>/dev/null || {{ printf '{{}}\\nnull'; exit; }}
echo; [ {AGENT_CONFIG_PATH} -nt {_TAGS} ] && tr -d '\\n' <{AGENT_CONFIG_PATH} || printf null
"""
_FACTS = """. /etc/os-release
set -- $(ip -o -4 address show to {address}) $(ip -o -4 address show scope global)
printf '%s\\n' "$(uname -n)" "$(uname -m)" "$(nproc)" "$ID" "${{VERSION_ID:-rolling}}" "$2" "$4"
cat /sys/class/net/$2/address
"""


class SshProvider(Provider):
    config_keys = ("private-key",)
    makes_machines = False
    awaits_user_data = True

    def __init__(self, access: CloudAccess) -> None:
        super().__init__(access)
        self._target = access.endpoint or access.region
        try:
            url = urlsplit(f"//{self._target}")
            self._user, self._host, self._port = url.username, url.hostname or "", url.port
        except ValueError:
            raise Invalid(
                f'"{self._target}" is not a host: write it like user@host or user@host:2222'
            ) from None
        self._peer = ""

    async def attach(self, controller: str) -> str:
        await self._shell("true")
        return await self.address_for(self._peer)

    def access_from_inside(self) -> CloudAccess:
        """Without a host, since only clients log in."""
        cloud = self.access.cloud
        config = {key: value for key, value in cloud.config.items() if key not in self.config_keys}
        return CloudAccess(Cloud(cloud.name, "ssh", config=config))

    async def start_machine(self, spec: MachineSpec) -> Instance:
        tags = _spell(spec.tags)
        await self._shell(
            _CLAIM.format(home=HOME, file=_TAGS, script=UNINSTALL_PATH, tags=tags, uninstall=quote(UNINSTALL))
        )
        instance = await self.describe(f"ssh:{self._target}")
        if spec.user_data:
            await self.run(instance, spec.user_data)
        return instance

    async def describe(self, instance: str) -> Instance:
        if not await self._tags():
            raise NotFound(f"Covey is no longer on {self._target}")
        facts = (await self._shell(_FACTS.format(address=quote(self._peer)))).splitlines()
        hostname, machine, cores, system, release, interface, address, mac = facts[-8:]
        own = ip_interface(address)
        return Instance(
            id=instance,
            kind="ssh",
            hostname=hostname,
            address=str(own.ip),
            cidr=str(own.network),
            interface=interface,
            mac=mac,
            base=Base(system, release),
            arch=architecture_named(machine),
            cores=int(cores),
            public_address="" if self._peer == str(own.ip) else self._peer,
        )

    async def resources(self, tags: Mapping[str, str]) -> list[Resource]:
        found = Resource("machine", f"ssh:{self._target}", await self._tags() if self._target else {})
        return [found] if found.carries(tags) else []

    async def delete(self, resource: Resource) -> None:
        if await self._tags() == resource.tags:
            await self._shell(UNINSTALL)

    async def retag(self, resource: Resource, tags: Mapping[str, str]) -> None:
        if await self._tags() == resource.tags:
            await self._shell(f"printf %s {_spell(tags)} >{_TAGS}.new && mv {_TAGS}.new {_TAGS}")

    async def run(self, instance: Instance, script: str, stdin: Path | None = None) -> None:
        if instance.id != f"ssh:{self._target}":
            raise NoWayIn(f"a controller never logs in to {instance.id}")
        await self._shell(script, stdin)

    async def _tags(self) -> dict[str, str]:
        """No controller can retag a user's host. So after a move, it is that controller's whose CA the
        agent has since been given.
        """
        written, config = (await self._shell(_READ_TAGS)).splitlines()[-2:]
        tags = msgspec.json.decode(written, type=dict[str, str])
        with suppress(msgspec.DecodeError, ValueError):
            authority = msgspec.json.decode(config, type=AgentConfig).ca_certificate.encode()
            name = x509.load_pem_x509_certificate(authority).subject.rfc4514_string()
            tags[CONTROLLER_TAG] = name.rpartition(" ")[2]
        return tags

    async def _shell(self, script: str, stdin: Path | None = None) -> str:
        try:
            with closing(await self._connect()) as connection:
                self._peer = connection.get_extra_info("peername")[0]
                return await run_as_root(connection, self._target, script, stdin)
        except asyncssh.HostKeyNotVerifiable:
            raise Refused(
                f"the key of {self._host} is unknown or has changed; check it by logging in with ssh"
            ) from None
        except (asyncssh.Error, asyncssh.KeyImportError, OSError) as error:
            raise CoveyError(
                f"cannot log in to {self._target}: {str(error) or 'it does not answer'}"
            ) from None

    async def _connect(self) -> asyncssh.SSHClientConnection:
        """With the user's own SSH configuration, keys, agent and known hosts."""
        if not self._host:
            raise Invalid("name the host, as in ssh/user@host")
        key = self.access.cloud.config.get("private-key")
        chosen = {"username": self._user, "port": self._port, "client_keys": key and [key]}
        options: dict[str, Any] = {name: value for name, value in chosen.items() if value}
        return await asyncssh.connect(
            self._host, family=socket.AF_INET, connect_timeout=_PATIENCE_SECONDS, **options
        )


def _spell(tags: Mapping[str, str]) -> str:
    return quote(msgspec.json.encode(dict(tags), order="sorted").decode())
