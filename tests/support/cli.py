"""Drives the installed `covey` command, and looks at what it leaves on the host."""

import json
import os
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]
EXAMPLES = REPOSITORY / "examples/charms"

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root gets this kind of machine")


class Cli:
    def __init__(self, home, program=None, **env):
        self.home = Path(home)
        self.program = program or [str(Path(sys.executable).with_name("covey"))]
        self.env = {**os.environ, "COVEY_HOME": str(home), **env}

    def start(self, *words):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen([*self.program, *map(str, words)], env=self.env, cwd="/", text=True, **pipes)

    def run(self, *words, input=""):
        with self.start(*words) as process:
            stdout, stderr = process.communicate(input, timeout=200)
        assert "Traceback" not in stderr
        return subprocess.CompletedProcess(words, process.returncode, stdout, stderr)

    def __call__(self, *words, input=""):
        done = self.run(*words, input=input)
        assert done.returncode == 0, f"covey {words}: {done.stderr}{done.stdout}"
        return done.stdout

    def fails(self, *words, code=1):
        done = self.run(*words)
        assert done.returncode == code, f"covey {words}: {done.stderr}{done.stdout}"
        return done.stderr

    def json(self, *words):
        return json.loads(self(*words, "--format", "json"))

    def wait(self, *words):
        self("wait", "--timeout", "90s", *words)

    def kill_all(self):
        for folder in self.home.glob("controllers/*"):
            self("kill-controller", folder.name, "--no-prompt")


def join(admin, name, folder, *access):
    """The CLI of a new user, in a home of their own."""
    user = Cli(folder / name)
    user(*admin("add-user", name).split()[1:])
    if access:
        admin("grant", name, *access)
    return user


def eventually(condition, seconds=60):
    """For what sends no event: returns the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


def page(address, port=8080):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        f"http://{address}:{port}", timeout=10
    ) as reply:
        return reply.read().decode().strip()


def processes():
    """The pid of every live process, with its parent's and its pid namespace."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            state, parent = (folder / "stat").read_text().rpartition(")")[2].split()[:2]
            if state != "Z":
                found[int(folder.name)] = int(parent), str((folder / "ns/pid").readlink())
    return found


def processes_under(folder):
    """Those that pid files beneath the folder name, and all in their sandboxes."""
    live, own = processes(), processes()[os.getpid()][1]
    files = [*folder.glob("*.pid"), *folder.glob("*/*.pid")]
    named = {
        json.loads(file.read_text())["pid"] for file in files if file.parent.name != "root"
    } & live.keys()
    sandboxes = {live[pid][1] for pid in named} - {own}
    return named | {pid for pid, (_, namespace) in live.items() if namespace in sandboxes}


def machine_folder(cli, instance):
    return cli.home / "clouds/local/machines" / instance


def agent_pid(cli, instance):
    for pid in processes_under(machine_folder(cli, instance)):
        with suppress(OSError):
            if Path(f"/proc/{pid}/cmdline").read_bytes().endswith(b"-m\0covey_agent\0"):
                return pid
    return None


def links():
    return {name for _, name in socket.if_nameindex()}
