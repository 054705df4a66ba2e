"""One local machine: its files, and starting and stopping its sandbox. Every call blocks."""

import json
import os
import select
import subprocess
from contextlib import ExitStack, suppress
from functools import cache
from io import FileIO
from pathlib import Path

import msgspec

from covey_core.cloud import AGENT_CONFIG_PATH, REBOOT_EXIT_CODE, AgentConfig
from covey_core.errors import CoveyError
from covey_providers.libraries import AGENT_LIBRARIES
from covey_providers.local import runtime, volumes
from covey_providers.local.network import NAMESERVER, UPLINK, Network, remove_link
from covey_providers.local.rootfs import build_rootfs
from covey_providers.local.sandbox import Sandbox
from covey_system.files import remove_tree, write_durably
from covey_system.processes import Process, last_lines, start_daemon, stop_daemon
from covey_system.programs import Program

SLIRP4NETNS = Program("slirp4netns", (1, 1), "slirp4netns>=1.1", "GPL")
_START_SECONDS = 60

# Process 1. It waits to be told that it is known and set up, and then keeps the agent running.
# For a reboot it gives daemons time to stop, and exits; the controller then starts the sandbox again.
_INIT = """#!/bin/sh
echo ready >/proc/self/fd/{channel} && [ "$(head -c 2 /proc/self/fd/{gate})" = go ] || exit
exec >>/var/log/covey-agent.log 2>&1
umask 022
while :; do
    PYTHONPATH={path} {confine} {runtime}/bin/python3 -P -S -m covey_agent
    [ $? != {reboot} ] || break
    sleep 0.5
    [ $? != 127 ] || break  # its files were deleted, and it would spin for ever
done
kill -TERM -1
for _ in $(seq 100); do kill -0 -1 || break; sleep 0.1; done 2>/dev/null
"""
_WITHOUT_NET_ADMIN = "setpriv --ambient-caps=-all --inh-caps=-all --bounding-set=-net_admin"


@cache
def slirp4netns() -> Path:
    return SLIRP4NETNS.find()


class Registration(msgspec.Struct, frozen=True):
    """The cloud's own record of a machine. It is written first and removed last."""

    id: str
    tags: dict[str, str]
    hostname: str
    address: str


class LocalMachine:
    def __init__(self, machines: Path, registration: Registration, network: Network, home: Path) -> None:
        self.folder = machines / registration.id
        self._builds = machines.with_name("builds")
        self._registration = registration
        self._network = network
        self._bridged = bool(network.bridge)
        self._link = f"cv{registration.id[-12:]}" if self._bridged else ""
        self._sandbox = Sandbox(self.folder, registration.hostname, privileged=self._bridged, hidden=[home])

    def install(self, agent: AgentConfig) -> None:
        """Once the root is in place it is the charm's, and only `redirect` writes into it again."""
        root, draft = self.folder / "root", self.folder / "root.new"
        if root.exists():
            return
        remove_tree(draft)
        nameserver = NAMESERVER if self._bridged else None
        build_rootfs(draft, self._registration.hostname, self._registration.address, nameserver)
        config = draft / AGENT_CONFIG_PATH.lstrip("/")
        config.parent.mkdir(mode=0o700)
        write_durably(config, msgspec.json.encode(agent))
        draft.rename(root)

    def redirect(self, agent: AgentConfig) -> None:
        """It follows no link in the machine's root, since one could lead to the host's own files."""
        config, draft = Path(AGENT_CONFIG_PATH), self.folder / "agent.json"
        write_durably(draft, msgspec.json.encode(agent))
        with ExitStack() as stack:
            folder = None
            try:
                for name in (f"{self.folder}/root", *config.parts[1:-1]):
                    folder = os.open(name, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
                    stack.callback(os.close, folder)
                os.replace(draft, config.name, dst_dir_fd=folder)
            except OSError as error:
                raise CoveyError(f"cannot write {config} on {self.folder.name}: {error.strerror}") from None
        if init := Process.running(self.folder / "init.pid"):
            for process in _agents_under(init.pid):
                process.end()  # and process 1 starts another

    def start(self) -> None:
        if Process.running(self.folder / "init.pid"):
            return
        self.stop()
        try:
            self._boot()
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        stop_daemon(self.folder / "init.pid")
        stop_daemon(self.folder / "sandbox.pid", grace=5)
        stop_daemon(self.folder / "uplink.pid")
        remove_link(self._link)

    def _boot(self) -> None:
        log = self.folder / "sandbox.log"
        log.write_bytes(b"")
        with ExitStack() as stack:

            def pipe() -> tuple[FileIO, FileIO]:
                reader, writer = os.pipe()
                return stack.enter_context(FileIO(reader)), stack.enter_context(FileIO(writer, "w"))

            (info, info_end), (ready, ready_end), (gate_end, gate) = pipe(), pipe(), pipe()
            ends = (info_end, ready_end, gate_end)
            mounts, path = runtime.package_mounts((), AGENT_LIBRARIES, runtime.agent_copy(self._builds))
            init = _INIT.format(
                channel=ready_end.fileno(),
                gate=gate_end.fileno(),
                path=path,
                confine=_WITHOUT_NET_ADMIN if self._bridged else "",
                runtime=runtime.RUNTIME,
                reboot=REBOOT_EXIT_CODE,
            )
            share = self.folder / volumes.SHARE
            share.mkdir(mode=0o700, exist_ok=True)
            extra = [*mounts, "--bind", str(share), volumes.INSIDE, "--info-fd", str(info_end.fileno())]
            with self._sandbox.command([f"{runtime.RUNTIME}/bin/init"], extra, {"init": init}) as (
                command,
                fds,
            ):
                inherited = [*fds, *(end.fileno() for end in ends)]
                start_daemon(command, self.folder / "sandbox.pid", log, env={}, pass_fds=inherited)
            for end in ends:
                end.close()
            _expect_word(ready, log)
            pid = json.loads(info.readall())["child-pid"]
            Process.of(pid).save(self.folder / "init.pid")
            if self._bridged:
                self._grant_ids(pid)
                uplink_ready, uplink_end = pipe()
                self._start_uplink(pid, uplink_end, lifeline=ready, log=log)
                _expect_word(uplink_ready, log)
                self._network.plug(self._link, pid, self._registration.address)
            gate.write(b"go")

    def _grant_ids(self, pid: int) -> None:
        for name in ("uid_map", "gid_map"):
            Path(f"/proc/{pid}/{name}").write_text("0 0 65536")
        # A cgroup namespace would let the sandbox mount, and so write, the controller's cgroup.
        limit = "echo 0 >/proc/sys/user/max_cgroup_namespaces"
        subprocess.run(["nsenter", f"--target={pid}", "--user", "sh", "-c", limit], check=True)

    def _start_uplink(self, pid: int, ready_end: FileIO, lifeline: FileIO, log: Path) -> None:
        """The sandbox holds the other end of the lifeline, so the uplink ends when the machine does."""
        options = [f"--ready-fd={ready_end.fileno()}", f"--exit-fd={lifeline.fileno()}", "--mtu=65520"]
        confined = ["--disable-host-loopback", "--enable-seccomp", "--netns-type=path"]
        start_daemon(
            [slirp4netns(), *options, *confined, f"/proc/{pid}/ns/net", UPLINK],
            self.folder / "uplink.pid",
            log,
            env={},
            pass_fds=[ready_end.fileno(), lifeline.fileno()],
        )
        ready_end.close()


def _agents_under(init: int) -> list[Process]:
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            is_child = f"\nPPid:\t{init}\n".encode() in (folder / "status").read_bytes()
            if is_child and (folder / "cmdline").read_bytes().endswith(b"\0-m\0covey_agent\0"):
                found.append(Process.of(int(folder.name)))
    return found


def _expect_word(pipe: FileIO, log: Path) -> None:
    readable = select.poll()
    readable.register(pipe, select.POLLIN)
    if not readable.poll(_START_SECONDS * 1000) or not pipe.read(64):
        raise CoveyError(f"the sandbox did not start: {last_lines(log, 2)}")
