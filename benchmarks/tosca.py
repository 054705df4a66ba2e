"""`covey validate` on large TOSCA services, whole process."""

import statistics
import tempfile
from pathlib import Path

from benchmarks.harness import COVEY, report, run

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


async def tosca() -> None:
    small = _validating(1_000)
    report("validate 1,000 TOSCA nodes", small, "s", at_most=0.43)
    report("validate 10,000 TOSCA nodes, against 1,000", _validating(10_000) / small, "x", at_most=12)
