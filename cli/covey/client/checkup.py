"""Checks this host, a controller, and a model with its cloud. Each fault says how to mend it."""

import asyncio
import os
import shutil
import stat
import tempfile
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

from covey.client.controller import Controller
from covey.client.home import Home
from covey.client.model import Model
from covey.client.opening import chosen_account, open_model
from covey.client.upgrades import agent_builds, controller_build, own_build
from covey_core.documents.base import Document
from covey_core.errors import CoveyError, abridge
from covey_core.limits import MIB
from covey_providers.local.sandbox import BUBBLEWRAP, Sandbox
from covey_system.files import cache_folder, remove_tree

_LEAST_FREE_BYTES = 1024 * MIB
_ANSWER_SECONDS = 5


class Finding(Document, frozen=True):
    subject: str
    is_fault: bool
    message: str


async def check_up(reference: str = "", home: Home | None = None) -> AsyncIterator[Finding]:
    """`reference` names a model, as for `open_model`. What cannot be reached ends the checks."""
    home = home or Home()
    for finding in await asyncio.to_thread(lambda: list(_host(home))):
        yield finding
    subject = "controller"
    try:
        if not (known := home.read()).accounts and not reference:
            yield Finding(subject, False, "there is none yet; make one with `covey bootstrap local NAME`")
            return
        async with Controller(chosen_account(known, reference.rpartition(":")[0]), home) as controller:
            async for finding in _controller(controller):
                yield finding
        subject = "model"
        async with open_model(reference, home) as model:
            async for finding in _model(model):
                yield finding
            subject = "cloud"
            orphans = [one.id for one in await model.cloud_resources(orphans=True)]
            problem = (
                orphans and f"it holds {abridge(orphans)}, unknown to the model; see `covey cloud-resources`"
            )
            yield _finding(subject, problem, "it takes the credential, and holds nothing stray")
    except (CoveyError, OSError) as error:
        yield Finding(subject, True, str(error))


def _finding(subject: str, problem: object, otherwise: str) -> Finding:
    return Finding(subject, bool(problem), str(problem or otherwise))


def _host(home: Home) -> Iterator[Finding]:
    for subject, folder, variable in (
        ("home", home.folder, "COVEY_HOME"),
        ("cache", cache_folder(), "XDG_CACHE_HOME"),
    ):
        there = next(one for one in (folder, *folder.parents) if os.path.exists(one))
        free, problem = shutil.disk_usage(there).free, ""
        if not (there.is_dir() and os.access(there, os.W_OK)):
            problem = f"{there} is not a folder that you can write to; mend that, or set {variable}"
        elif free < _LEAST_FREE_BYTES:
            problem = f"{folder} has only {free // MIB} MiB free; make room, or set {variable}"
        yield _finding(subject, problem, f"{folder}, with {free // (1024 * MIB)} GiB free")
    if os.path.exists(keys := home.folder / "client.json"):
        is_open = keys.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)
        yield _finding("keys", is_open and f"others may read {keys}; use chmod 600", "only you can read them")
    folder = Path(tempfile.mkdtemp())
    try:
        Sandbox(folder, "trial", privileged=os.geteuid() == 0).check()
        yield Finding("sandbox", False, f"the local cloud can make machines, with {BUBBLEWRAP.find()}")
    except (CoveyError, OSError) as error:
        yield Finding("sandbox", True, str(error))
    finally:
        remove_tree(folder)


async def _controller(controller: Controller) -> AsyncIterator[Finding]:
    running = await controller_build(controller, _ANSWER_SECONDS)
    yield Finding(
        "controller", False, f'"{controller.name}" answers, and knows you as {controller.account.user}'
    )
    is_behind = running.build != own_build() and f"it runs another build ({running.version}) than this client"
    yield _finding(
        "build", is_behind and f"{is_behind}; see `covey upgrade-controller`", "that of this client"
    )
    if running.has_nodes:
        sick = [str(node.number) for node in await controller.nodes() if not node.is_healthy]
        problem = sick and f"not serving: {abridge(sick)}; start them, or use remove-node and enable-ha"
        yield _finding("nodes", problem, "all are serving")


async def _model(model: Model) -> AsyncIterator[Finding]:
    status, builds = await model.status(), await agent_builds(model)
    own, machines = status.model.model_status, dict(status.all_machines())
    problem = own.current != "available" and f'"{status.model.name}" is {own.current}: {own.message}'
    yield _finding("model", problem, f'"{status.model.name}" is available')
    faults = {
        "the cloud did not make machine {}; see `covey machines`, then use retry-provisioning": [
            id for id, one in machines.items() if "error" in one.machine_status.current
        ],
        "the agent of machine {} is away; start the machine, or use remove-machine --force": [
            id for id, one in machines.items() if one.juju_status.current in ("down", "lost")
        ],
        "machine {} runs an older agent; use upgrade-model": [
            id for id, build in builds.running.items() if build not in ("", builds.offered)
        ],
    }
    problems = [words.format(abridge(ids)) for words, ids in faults.items() if ids]
    yield _finding("machines", "; ".join(problems), f"{len(machines)}, with no fault")
    failed = [name for name, unit in status.all_units() if unit.workload_status.current == "error"]
    problem = (
        bool(failed) and f"a hook of {abridge(failed)} failed; see `covey status error`, then use resolved"
    )
    yield _finding("units", problem, "no hook has failed")
