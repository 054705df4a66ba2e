"""A way into a new machine whose cloud takes user data, but runs no commands.

It is an sshd of its own, so the image's keys and rules for logging in neither matter nor change. Both
keys are made for this one use, and the client's never leaves memory.
"""

from pathlib import Path
from shlex import quote

import asyncssh

from covey_core.cloud import Ingress, Instance
from covey_core.errors import TimedOut
from covey_core.ports import PortRange
from covey_providers.patience import tries
from covey_providers.ssh.shell import run_as_root

_PORT = 17074
_FOLDER = "/run/covey-door"
_OPEN_SECONDS = 3600
_BOOT_SECONDS = 600
_KNOCK_SECONDS = 10

_CONFIG = f"""Port {_PORT}
HostKey {_FOLDER}/host-key
AuthorizedKeysFile {_FOLDER}/client-key
AuthenticationMethods publickey
PermitRootLogin prohibit-password
PidFile none
UsePAM yes
"""


class Door:
    ingress = Ingress(PortRange("tcp", _PORT, _PORT), "0.0.0.0/0")

    def __init__(self) -> None:
        self._host_key, self._client_key = (asyncssh.generate_private_key("ssh-ed25519") for _ in range(2))

    @property
    def user_data(self) -> str:
        return f"""#!/bin/bash
set -eu
mkdir -p /run/sshd; umask 077; mkdir -p {_FOLDER}; cd {_FOLDER}
printf %s {quote(self._host_key.export_private_key().decode())} >host-key
printf %s {quote(self._client_key.export_public_key().decode())} >client-key
printf %s {quote(_CONFIG)} >config
systemd-run --quiet --no-block --unit covey-door -p RuntimeMaxSec={_OPEN_SECONDS} -p KillMode=process \\
    -p 'ExecStopPost=/bin/rm -r {_FOLDER}' /usr/sbin/sshd -D -f {_FOLDER}/config
"""

    async def run(self, instance: Instance, script: str, stdin: Path) -> None:
        """Waits for the machine to boot. The door shuts as the script begins."""
        async with await self._connect(instance.reachable_at) as connection:
            await run_as_root(connection, instance.id, f"systemctl stop covey-door\n{script}", stdin)

    async def _connect(self, address: str) -> asyncssh.SSHClientConnection:
        async for _ in tries(_BOOT_SECONDS):
            try:
                return await asyncssh.connect(
                    address,
                    _PORT,
                    username="root",
                    known_hosts=([self._host_key.convert_to_public()], [], []),
                    client_keys=[self._client_key],
                    agent_path=None,
                    config=None,
                    connect_timeout=_KNOCK_SECONDS,
                    keepalive_interval=_KNOCK_SECONDS,
                )
            except (asyncssh.Error, OSError) as error:
                cause = str(error) or "it does not answer"
        raise TimedOut(
            f"cannot log in to {address}:{_PORT} after {_BOOT_SECONDS} s: {cause}; "
            "this host must reach that address, and the image must have sshd and run user data"
        )
