"""Serves one SSH connection: python -m covey_agent.ssh.server SOCKET_FD.

The controller has already authenticated the user, so this asks for no key.
"""

import asyncio
import fcntl
import os
import socket
import struct
import sys
import termios
from contextlib import suppress
from typing import Any

import asyncssh

from covey_agent.hooks.processes import shell, shell_code
from covey_agent.ssh.keys import login_user

_AGENTS_OWN = ("PYTHONPATH", "LD_LIBRARY_PATH", "GRPC_ENABLE_FORK_SUPPORT", "DEBIAN_FRONTEND", "TERM")
_LAST_OUTPUT_SECONDS = 0.5

Process = asyncssh.SSHServerProcess[bytes]


class Server(asyncssh.SSHServer):
    def begin_auth(self, username: str) -> bool:
        """Becomes the user. Returns True, which ends in a refusal, if it cannot."""
        try:
            user = login_user(username)
            if user.pw_uid != os.getuid():
                os.initgroups(user.pw_name, user.pw_gid)
                os.setgid(user.pw_gid)
                os.setuid(user.pw_uid)
        except (KeyError, OSError):
            return True
        with suppress(OSError):
            os.chdir(user.pw_dir)
        os.environ.update(HOME=user.pw_dir, USER=user.pw_name, LOGNAME=user.pw_name, SHELL=shell())
        return False

    def connection_requested(self, *address: Any) -> bool:
        return True

    def unix_connection_requested(self, dest_path: str) -> bool:
        return True

    def server_requested(self, *address: Any) -> bool:
        return True


class Files(asyncssh.SFTPServer):
    def exit(self) -> None:
        self.channel.exit(0)  # scp takes a session that ends without a status for a failure


class TerminalOutput(asyncio.StreamReaderProtocol):
    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(None)  # a terminal ends with an error, which would discard what is unread


async def run_session(process: Process) -> None:
    command = [shell(), "-c", process.command] if process.command else [shell()]
    env = {name: value for name, value in os.environ.items() if name not in _AGENTS_OWN}
    code = await (_on_terminal if process.term_type else _on_pipes)(process, command, env)
    process.exit(shell_code(code))


async def _on_pipes(process: Process, command: list[str], env: dict[str, str]) -> int:
    pipe = asyncio.subprocess.PIPE
    child = await asyncio.create_subprocess_exec(
        *command, env=env, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
    )
    assert child.stdin and child.stdout and child.stderr
    feeding = asyncio.create_task(_feed(process, child.stdin))
    await asyncio.gather(_copy(child.stdout, process.stdout), _copy(child.stderr, process.stderr))
    feeding.cancel()
    return await child.wait()


async def _on_terminal(process: Process, command: list[str], env: dict[str, str]) -> int:
    loop, (ours, theirs) = asyncio.get_running_loop(), os.openpty()
    _resize(ours, *process.term_size)
    child = await asyncio.create_subprocess_exec(
        *command,
        env=env | {"TERM": process.term_type or ""},
        preexec_fn=lambda: os.login_tty(theirs),
        pass_fds=[theirs],
    )
    os.close(theirs)
    reader = asyncio.StreamReader()
    reading, _ = await loop.connect_read_pipe(lambda: TerminalOutput(reader), os.fdopen(ours, "rb", 0))
    writing = await loop.connect_write_pipe(
        lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader()), os.fdopen(os.dup(ours), "wb", 0)
    )
    feeding = asyncio.create_task(_feed(process, asyncio.StreamWriter(*writing, None, loop), ours))
    copying = asyncio.create_task(_copy(reader, process.stdout))
    code = await child.wait()
    copying.cancel()  # the rest is little, so it need not wait for a slow client
    await asyncio.wait([copying])
    with suppress(OSError):
        async with asyncio.timeout(_LAST_OUTPUT_SECONDS):  # a daemon may keep the terminal open
            while data := await reader.read(1 << 16):
                process.stdout.write(data)
    feeding.cancel()
    reading.close()
    return code


async def _feed(process: Process, writer: asyncio.StreamWriter, terminal: int | None = None) -> None:
    with suppress(OSError, asyncssh.Error):
        while not process.stdin.at_eof():
            try:
                writer.write(await process.stdin.read(1 << 16))
                await writer.drain()
            except asyncssh.TerminalSizeChanged as size:
                if terminal is not None:
                    _resize(terminal, size.width, size.height, size.pixwidth, size.pixheight)
            except (asyncssh.SignalReceived, asyncssh.BreakReceived):
                continue
    writer.close()


async def _copy(reader: asyncio.StreamReader, writer: asyncssh.SSHWriter[bytes]) -> None:
    with suppress(OSError):  # the client has hung up
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()


def _resize(terminal: int, width: int, height: int, *pixels: int) -> None:
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", height, width, *pixels))


async def serve(descriptor: int) -> None:
    with suppress(asyncssh.Error, OSError):
        connection = await asyncssh.run_server(
            socket.socket(fileno=descriptor),
            server_factory=Server,
            server_host_keys=[asyncssh.generate_private_key("ssh-ed25519")],
            process_factory=run_session,
            sftp_factory=Files,
            allow_scp=True,
            encoding=None,
            line_editor=False,
            gss_host=None,
        )
        await connection.wait_closed()
    os._exit(0)  # terminals hang up; commands without one go on, as under OpenSSH


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1])))
