"""Stacks through the command line, until they are complete, against what Heat 27 took on such a host."""

import json
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.harness import COVEY, fresh_model, report, run

_HEAT_SECONDS = {"Values": (10, 3.4, 7.6), "nested stacks": (15, 17, 13)}
_STEPS = "create", "unchanged update", "delete"
_VERSION = {"heat_template_version": "2021-04-16"}


def _values(folder: Path, count: int) -> dict:
    """A binary tree, in which each reads its parent."""

    def value(number: int) -> object:
        return (
            {"list_join": ["-", [{"get_attr": [f"v{(number - 1) // 2}", "value"]}, str(number)]]}
            if number
            else "0"
        )

    resources = {
        f"v{n}": {"type": "OS::Heat::Value", "properties": {"value": value(n)}} for n in range(count)
    }
    return {"resources": resources, "outputs": {"last": {"value": {"get_attr": [f"v{count - 1}", "value"]}}}}


def _nested(folder: Path, count: int) -> dict:
    member = {
        "parameters": {"index": {"type": "string"}},
        "resources": {"v": {"type": "OS::Heat::Value", "properties": {"value": {"get_param": "index"}}}},
        "outputs": {"v": {"value": {"get_attr": ["v", "value"]}}},
    }
    (folder / "member.yaml").write_text(json.dumps(_VERSION | member))
    properties = {"count": count, "resource_def": {"type": "member.yaml", "properties": {"index": "%index%"}}}
    group = {"type": "OS::Heat::ResourceGroup", "properties": properties}
    return {"resources": {"group": group}, "outputs": {"all": {"value": {"get_attr": ["group", "v"]}}}}


async def _life(write, count: int) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "stack.yaml")).write_text(
            json.dumps(_VERSION | write(Path(folder), count), indent=1)
        )
        async with fresh_model() as model:

            def complete(*words: object) -> float:
                return run(COVEY, *words, "-m", model.uuid) + run(COVEY, "wait", "-m", model.uuid)

            steps = ("deploy", file, "s"), ("deploy", file, "s"), ("remove-stack", "s", "--no-prompt")
            return list(
                map(median, zip(*([complete(*words) for words in steps] for _ in range(5)), strict=True))
            )


async def stacks() -> None:
    for what, write, count in (("Values", _values, 200), ("nested stacks", _nested, 100)):
        usual, large = await _life(write, count), await _life(write, count * 10)
        for step, heat, ours, tenfold in zip(_STEPS, _HEAT_SECONDS[what], usual, large, strict=True):
            goal = 5 if (what, step) == ("Values", "unchanged update") else 10
            report(
                f"{count} {what}: {step} and wait ({ours:.2f} s), faster than Heat by",
                heat / ours,
                "x",
                at_least=goal,
            )
            report(f"  ten times as many ({tenfold:.2f} s) take", tenfold / ours, "x", at_most=12)
