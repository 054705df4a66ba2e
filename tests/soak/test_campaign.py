"""A short campaign; and that the checker tells good histories from bad."""

import subprocess
import sys

import pytest
from tests.soak import rig
from tests.soak.bugs import BUGS
from tests.soak.history import History, HookRun, Op
from tests.soak.promises import PROMISES, broken

needs_namespaces = pytest.mark.skipif(bool(rig.why_not()), reason=f"the campaign: {rig.why_not()}")


def soak(words):
    command = [sys.executable, "-m", "tests.soak", "--seeds", "1", *words.split()]
    return subprocess.run(command, cwd=rig.REPOSITORY, capture_output=True, text=True, check=False)


@needs_namespaces
def test_a_short_campaign_breaks_no_promise():
    done = soak("--faults 4 --only cut_off_from_database kill_and_restart kill_agent step_down")
    assert done.returncode == 0 and "seed 1: 4 faults" in done.stdout, done.stdout + done.stderr


@needs_namespaces
@pytest.mark.slow
@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_is_caught(bug):
    done = soak(f"--plant {bug} --faults 4 --patience 30")
    assert done.returncode == 1 and f"BROKEN {BUGS[bug].breaks}" in done.stdout, done.stdout + done.stderr


def test_every_promise_has_a_planted_bug():
    assert {bug.breaks for bug in BUGS.values()} == PROMISES.keys()


def write(value, began, ended, outcome="ok"):
    return Op("write", "m", value, began, ended, outcome)


def read(value, began):
    return Op("read", "m", value, began, began + 1, "ok")


def hooks(*names, leads=False, at=0):
    words = (name.partition(" ") for name in names)
    return [HookRun(at + n, at + n, name, remote, leads, 0, n) for n, (name, _, remote) in enumerate(words)]


STARTED = "install", "config-changed", "start"
LEADING = hooks("install", leads=True)


@pytest.mark.parametrize(
    ("history", "breaks"),
    [
        (History([write(1, 0, 1), write(2, 2, 5), read(1, 3)]), None),
        (History([write(1, 0, 1, "unknown"), write(2, 2, 3), read(1, 4)]), None),
        (History([write(1, 0, 1), write(2, 2, 3), read(1, 4)]), "lost"),
        (History([Op("add", "users", "u", 0, 1, "unknown")], sets={"users": []}), None),
        (History([Op("add", "users", "u", 0, 1, "ok")], sets={"users": []}), "lost"),
        (History(sets={"machines": ["m", "m"]}), "twice"),
        (History(tenures={"m": {"a": (0, 5), "b": (6, 9)}}), None),
        (History(tenures={"m": {"a": (0, 7), "b": (6, 9)}}), "owners"),
        (History(hooks={"m:app/0": LEADING, "m:app/1": hooks("install", leads=True, at=31)}), None),
        (History(hooks={"m:app/0": LEADING, "m:app/1": hooks("install", leads=True, at=29)}), "leaders"),
        (History(hooks={"m:app/0": hooks(*STARTED, "r-joined app/1", "r-changed app/1", "stop")}), None),
        (History(hooks={"m:app/0": hooks(*STARTED, "r-changed app/1")}), "order"),
        (History(hooks={"m:app/0": hooks(*STARTED, "start")}), "order"),
        (History(recorded=["a"], in_cloud=["a", "b"]), "leak"),
        (History([write(1, 0, 1, "CoveyError: internal error")]), "stuck"),
    ],
)
def test_the_checker_allows_just_what_the_promises_do(history, breaks):
    assert list(broken(history)) == ([BUGS[breaks].breaks] if breaks else [])
