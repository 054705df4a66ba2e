"""One seed's campaign, from an empty sandbox to its history."""

import asyncio
import json
import shutil
from random import Random

from tests.soak.bugs import BUGS
from tests.soak.faults import FAULTS, Blow, pause_leader
from tests.soak.history import History
from tests.soak.rig import Rig, now
from tests.soak.users import Users

from covey_providers.local.runtime import agent_copy

_LANES = 2
_LONG_CAMPAIGN = 30
_USERS_SECONDS = 150
"""For their last calls to end."""


async def run(folder, seed, count, names, bug, patience):
    rig, history, random = Rig(folder), History(), Random(seed)
    await asyncio.gather(rig.found("a", 3), rig.found("b", 1))
    if bug and (edit := BUGS[bug].in_agent):
        with (agent_copy(rig.home.cloud_folder("local") / "builds")[0].parent / edit[0]).open("a") as file:
            file.write(edit[1])
    await (users := Users(rig, history, Random(seed))).set_up()
    if bug:
        (folder / "planting").write_text(bug)
        (folder / "planting").rename(folder / "planted")

    aside = [pause_leader] if count >= _LONG_CAMPAIGN and not names else []
    functions, weights = zip(*FAULTS.values(), strict=True)
    chosen = (
        [FAULTS[names[place % len(names)]][0] for place in range(count)]
        if names
        else random.choices(functions, weights, k=count - len(aside))
    )
    plan = iter([(fault, Random(random.random())) for fault in chosen])

    async def strike(blows):
        for fault, choices in blows:
            await asyncio.sleep(choices.uniform(0.5, 2.5))
            began, blow = now(), Blow(rig, choices, users.agents)
            await fault(blow)
            history.faults.append((began, now(), fault.__name__, blow.victim))

    working = asyncio.create_task(users.work())
    await asyncio.gather(*(strike(plan) for _ in range(_LANES)), strike((one, random) for one in aside))
    users.stop()
    for node in rig.nodes:
        await node.start()
    await asyncio.wait_for(working, _USERS_SECONDS)
    await users.settle(patience)
    for node in rig.nodes:
        node.launch()
        history.unsettled += [f"{node.name} crashed: {words}" for words in node.crashes]
        _gather(node, history)
    return history


def _gather(node, history):
    for file in (node.log, node.folder / "mongodb/mongod.log"):  # its disk goes with the sandbox
        shutil.copy(file, node.notes)
    for line in (node.notes / "served").read_text().splitlines(keepends=True):
        if line.endswith("\n"):
            moment, served = json.loads(line)
            for model, tenure in served.items():
                tenures, name = history.tenures.setdefault(model, {}), f"{node.name}/{tenure}"
                tenures[name] = tenures.get(name, (moment,))[0], moment
