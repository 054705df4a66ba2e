"""Processes that outlive the one that started them."""

import os
import resource
import select
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

import msgspec

from covey_core.errors import TimedOut
from covey_system.files import write_durably

_PIDFD_OPEN = 434  # on every architecture
_children: list[subprocess.Popen[bytes]] = []


class Process(msgspec.Struct, frozen=True):
    """A process, told apart from any later one that gets its pid."""

    pid: int
    birth: str

    @classmethod
    def of(cls, pid: int) -> Self:
        return cls(pid, _birth(pid))

    @classmethod
    def running(cls, file: Path) -> Self | None:
        """The process saved in the file, if it is still alive."""
        try:
            process = msgspec.json.decode(file.read_bytes(), type=cls)
        except (FileNotFoundError, msgspec.DecodeError):  # power failed as it was written
            return None
        return process if process.alive else None

    def save(self, file: Path) -> None:
        write_durably(file, msgspec.json.encode(self))

    @property
    def alive(self) -> bool:
        return bool(self.birth) and _birth(self.pid) == self.birth

    def end(self, grace: float = 0) -> None:
        """Returns once the process is gone. With a grace period, it is first asked to stop."""
        with suppress(ProcessLookupError), open(open_handle(self.pid), "rb") as handle:
            if not self.alive:
                return
            exited = select.poll()
            exited.register(handle, select.POLLIN)
            if grace:
                os.kill(self.pid, signal.SIGTERM)
            if not exited.poll(grace * 1000):
                os.kill(self.pid, signal.SIGKILL)
                if not exited.poll(60_000):
                    raise TimedOut(f"process {self.pid} did not end when killed")


def open_handle(pid: int) -> int:
    """A descriptor that becomes readable when the process ends."""
    if hasattr(os, "pidfd_open"):
        return os.pidfd_open(pid)
    import ctypes  # conda-forge's Python, which machines run, is built for a kernel that lacks the call

    if (handle := int(ctypes.CDLL(None, use_errno=True).syscall(_PIDFD_OPEN, pid, 0))) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return handle


def start_daemon(
    command: Sequence[str | Path],
    pid_file: Path,
    log: Path,
    *,
    env: Mapping[str, str] | None = None,
    pass_fds: Sequence[int] = (),
) -> Process:
    """The command begins only once its pid is on disk, so no crash leaves a process that nobody knows."""
    with log.open("ab") as output:
        child = subprocess.Popen(
            ["/bin/sh", "-c", 'read -r _ && exec "$@" </dev/null', "sh", *command],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            cwd="/",
            env=env,
            pass_fds=pass_fds,
            start_new_session=True,
        )
    _children.append(child)
    assert child.stdin
    with child.stdin as gate:
        process = Process.of(child.pid)
        process.save(pid_file)
        gate.write(b"\n")
    return process


def stop_daemon(pid_file: Path, grace: float = 0) -> None:
    if process := Process.running(pid_file):
        process.end(grace)
    for child in _children[:]:
        if child.poll() is not None:
            with suppress(ValueError):  # another thread reaped it first
                _children.remove(child)


def allow_open_files() -> int:
    """Raises this process's limit, which is often 1,024, as far as it may go."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    return most


def last_lines(log: Path, count: int = 5) -> str:
    return "\n".join(log.read_text(errors="replace").strip().splitlines()[-count:])


def _birth(pid: int) -> str:
    """The boot and the moment in which the process began; empty if it has ended."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return ""
    state, threads, start = fields[0], int(fields[17]), int(fields[19])
    if state in b"ZX" and threads <= 1:
        return ""
    return f"{Path('/proc/sys/kernel/random/boot_id').read_text().strip()}/{start}"
