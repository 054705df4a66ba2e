"""How long writes stop when one of three nodes fails. It needs what the fault campaign needs.

Each figure is the worst of several rounds, and of six models, of which the failing node owns two.
"""

import asyncio
import itertools
import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from math import inf
from pathlib import Path

from tests.soak import rig
from tests.soak.rig import Node, Rig, now

from benchmarks.harness import report
from covey.client import Model

_ROUNDS = 3
_GOALS = {
    "a controller process is drained": inf,
    "a controller process is killed": 10,
    "the primary's whole node goes silent": 15,
}


async def failover() -> None:
    if reason := rig.why_not():
        return print(f"failover: skipped, since {reason}")
    with tempfile.TemporaryDirectory(prefix="covey-failover-") as folder:
        command = rig.sandboxed("benchmarks.failover", folder)
        pauses = json.loads(await asyncio.to_thread(subprocess.check_output, command))
    for fault, goal in _GOALS.items():
        writes, agents = map(max, zip(*pauses[fault], strict=True))
        report(f"{fault}: until writes resume", writes, "s", at_most=goal)
        report("  until every agent has run a command again", agents, "s")
    return None


async def _measure(cluster: Rig) -> dict[str, list[tuple[float, float]]]:
    await cluster.found("a", 3)
    pauses, values = defaultdict(list), itertools.count(10)

    async def recover(model: Model, began: float) -> tuple[float, float]:
        await model.configure(None, {"update-status-hook-interval": f"{next(values)}m"})
        written = now() - began
        if model.uuid != admin.uuid:
            await model.exec("true", all_machines=True)
        return written, now() - began

    async with cluster.open("a") as controller:
        admin, used = await controller.model("admin"), [await controller.model("default")]
        used += [await controller.add_model(name) for name in "wxyz"]
        for model in used:
            await model.add_machines()
        for round, fault in itertools.product(range(_ROUNDS), _GOALS):
            await cluster.until_whole("a", 120)
            await asyncio.gather(*(model.wait() for model in (admin, *used)))
            node = await cluster.primary("a") if "primary" in fault else cluster.controllers["a"][round]
            began = now()
            await _strike(node, fault)
            pauses[fault] += await asyncio.gather(*(recover(model, began) for model in (admin, *used)))
            node.drop()
            await node.start()
    return pauses


async def _strike(node: Node, fault: str) -> None:
    if "primary" in fault:
        node.drop("")
        node.mongod.stop(grace=0)
    await asyncio.to_thread(node.halt, 20 if "drained" in fault else 0)


if __name__ == "__main__":
    print(json.dumps(asyncio.run(_measure(Rig(Path(sys.argv[1]))))))
