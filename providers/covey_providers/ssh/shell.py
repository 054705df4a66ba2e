"""Running a script over an SSH connection."""

import os
from contextlib import suppress
from pathlib import Path
from shlex import quote

import asyncssh

from covey_core import limits
from covey_core.errors import CoveyError, Refused


async def run_as_root(
    connection: asyncssh.SSHClientConnection, host: str, script: str, stdin: Path | None = None
) -> str:
    """The script travels ahead of its input, so that no secret shows among the host's processes."""
    body = script.encode()
    reader = quote(f'f=$(mktemp); trap "rm $f" EXIT; head -c {len(body)} >$f; bash $f')
    command = f'if [ "$(id -u)" = 0 ]; then sh -c {reader}; else sudo -n sh -c {reader}; fi'
    try:
        process = await connection.create_process(command, encoding=None)
        process.stdin.write(body)
        with open(stdin or os.devnull, "rb") as file, suppress(BrokenPipeError):  # it has failed already
            while data := file.read(limits.CHUNK_BYTES):
                process.stdin.write(data)
                await process.stdin.drain()
            process.stdin.write_eof()
        stdout, stderr = await process.communicate()
    except (asyncssh.Error, OSError) as error:
        raise CoveyError(f"lost the connection to {host}: {error}") from None
    if process.returncode is None:
        raise CoveyError(f"lost the connection to {host}")
    if process.returncode:
        raise Refused(f"cannot use {host}: {' '.join(stderr.decode(errors='replace').splitlines()[-3:])}")
    return stdout.decode(errors="replace")
