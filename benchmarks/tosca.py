"""`covey validate` on large TOSCA services, whole process; matching; and deploying."""

import json
import random
import statistics
import tempfile
from pathlib import Path

from benchmarks.harness import COVEY, fresh_model, report, run, timed

_HEAD = "tosca_definitions_version: tosca_simple_yaml_1_0\ntopology_template:\n  node_templates:\n"
_PAIR = """\
    server{0}:
      type: tosca.nodes.Compute
      capabilities:
        host:
          properties: {{num_cpus: 2, mem_size: 4 GB}}
    software{0}:
      type: tosca.nodes.SoftwareComponent
      requirements:
        - host: server{0}
"""


def _validating(nodes: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "service.yaml")
        path.write_text(_HEAD + "".join(map(_PAIR.format, range(nodes // 2))))
        return statistics.median(run(COVEY, "validate", path) for _ in range(3))


def _write(path: Path, nodes: dict) -> Path:
    types = {name: {"derived_from": "Compute"} for name in ("Virtual", "Metal")}
    top = {
        "imports": [{"profile": "covey:1.0"}],
        "node_types": types,
        "service_template": {"node_templates": nodes},
    }
    path.write_text(json.dumps({"tosca_definitions_version": "tosca_2_0"} | top))
    return path


async def _matching(folder: Path, requirements: int, nodes: int) -> tuple[float, float]:
    """Sizes, filters and allocations all differ, and servers fill up, so no answer serves twice."""
    chance = random.Random(1)

    def server() -> dict:
        host = {"num_cpus": chance.randint(2, 16), "mem_size": f"{chance.randint(1_000, 512_000)} MB"}
        return {"type": chance.choice(("Virtual", "Metal")), "capabilities": {"host": {"properties": host}}}

    def software() -> dict:
        memory = {"$get_property": ["SELF", "CAPABILITY", "mem_size"]}
        host = {
            "node": chance.choice(("Compute", "Virtual", "Metal")),
            "node_filter": {"$greater_or_equal": [memory, f"{chance.randint(1_000, 400_000)} MB"]},
            "allocation": {"num_cpus": chance.randint(1, 8)},
        }
        return {"type": "SoftwareComponent", "requirements": [{"host": host}]}

    stock = _write(folder / "stock.yaml", {f"server{n}": server() for n in range(nodes)})
    service = _write(folder / "service.yaml", {f"software{n}": software() for n in range(requirements)})
    async with fresh_model() as model:
        adding = await timed(model.inventory.add(stock))
        plan = await model.plan(lambda model: model.stacks.deploy(service, "s"))
        assert sum(one.name.endswith(":host") for one in plan.changes) == requirements
        planning = (run(COVEY, "deploy", service, "--dry-run", "-m", model.uuid) for _ in range(3))
        return adding, statistics.median(planning)


async def _deploying(folder: Path, count: int) -> float:
    """Each node runs three scripts, and all share one machine."""
    (folder / "step.sh").write_text("true\n")
    operations = {"Standard": {"operations": dict.fromkeys(("create", "configure", "start"), "step.sh")}}
    software = {"type": "SoftwareComponent", "count": count, "requirements": [{"host": "host"}]}
    service = _write(
        folder / "work.yaml", {"host": {"type": "Compute"}, "work": software | {"interfaces": operations}}
    )
    async with fresh_model() as model:
        return run(COVEY, "deploy", service, "-m", model.uuid) + run(COVEY, "wait", "-m", model.uuid)


async def services() -> None:
    with tempfile.TemporaryDirectory() as folder:
        _, small = await _matching(Path(folder), 100, 1_000)
        adding, usual = await _matching(Path(folder), 1_000, 10_000)
        report("add 10,000 inventory nodes", adding, "s")
        report("plan 1,000 requirements against them, whole process", usual, "s", at_most=2)
        report("  over a tenth of each", usual / small, "x", at_most=12)
        few = await _deploying(Path(folder), 20)
        report("deploy 20 nodes of three scripts each on a new machine, and wait", few, "s")
        report("  200, over that", await _deploying(Path(folder), 200) / few, "x", at_most=12)


async def tosca() -> None:
    small = _validating(1_000)
    report("validate 1,000 TOSCA nodes", small, "s", at_most=0.43)
    report("validate 10,000 TOSCA nodes, against 1,000", _validating(10_000) / small, "x", at_most=12)
