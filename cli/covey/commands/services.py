"""Commands on the inventory, and on TOSCA services that are deployed."""

import re
import sys
from typing import Any

from covey.client import Model, open_model
from covey.commands.command import (
    DESTROY_STORAGE,
    MODEL,
    RELEASE_STORAGE,
    TABULAR,
    Args,
    argument,
    command,
    count,
    formats,
    named,
    pair,
    pairs,
)
from covey.commands.output import note, printable, show, table
from covey.commands.planning import PLANNING, carry_out
from covey_core.documents.stacks import RunInfo
from covey_core.errors import CoveyError

_STACK = argument("stack", help="a TOSCA service", type=named)
_NODE = argument("node", help="a node template, for all its instances; or NODE.INDEX", type=named)
_VALUES = argument("values", help="its inputs or outputs", nargs="*", type=pair, metavar="NAME=VALUE")
_PLAIN = formats("plain", "json", "yaml")


@command(
    argument("file", help="a TOSCA file or CSAR, whose node templates are the nodes"),
    pairs("--bind", help="the machine that a node is", metavar="NODE=MACHINE"),
    MODEL,
    *PLANNING,
    example="examples/tosca/inventory.yaml --bind big-vm=0",
)
async def add_inventory(args: Args) -> None:
    async def add(model: Model) -> None:
        names = await model.inventory.add(args.file, bind=dict(args.bind))
        note(f"Declared {len(names)} inventory node{'s' * (len(names) != 1)}")

    async with open_model(args.model) as model:
        await carry_out(model, args, add)


@command(MODEL, TABULAR)
async def inventory(args: Args) -> None:
    async with open_model(args.model) as model:
        nodes = await model.inventory.all()
    rows = (
        [name, one.type, one.machine, ", ".join(one.used_by), _brief(one.properties | one.attributes)]
        for name, one in nodes.items()
    )
    show(nodes, args.format, lambda: table(("Node", "Type", "Machine", "Used by", "Values"), rows))


@command(argument("names", help="the nodes", nargs="+", metavar="NODE"), MODEL, *PLANNING, example="small-vm")
async def remove_inventory(args: Args) -> None:
    async with open_model(args.model) as model:
        await carry_out(model, args, lambda model: model.inventory.remove(*args.names))


@command(
    _STACK,
    argument("node", help="a node template", type=named),
    argument("count", help="how many instances it is to have", type=count),
    MODEL,
    DESTROY_STORAGE,
    RELEASE_STORAGE,
    *PLANNING,
    example="site web 3",
)
async def scale_stack(args: Args) -> None:
    options = {name: getattr(args, name) for name in ("destroy_storage", "release_storage")}
    async with open_model(args.model) as model:
        await carry_out(
            model, args, lambda model: model.services.scale(args.stack, args.node, args.count, **options)
        )


@command(
    _STACK,
    _NODE,
    argument("operation", help="INTERFACE.OPERATION"),
    _VALUES,
    MODEL,
    _PLAIN,
    example="shop blog Standard.configure",
)
async def run_operation(args: Args) -> None:
    async with open_model(args.model) as model:
        _show(
            await model.services.run_operation(args.stack, args.node, args.operation, dict(args.values)),
            args.format,
        )


@command(_STACK, argument("workflow", help="its name"), _VALUES, MODEL, _PLAIN, example="site restart")
async def run_workflow(args: Args) -> None:
    async with open_model(args.model) as model:
        _show(await model.services.run_workflow(args.stack, args.workflow, dict(args.values)), args.format)


@command(
    _STACK,
    _NODE,
    argument("notification", help="INTERFACE.NOTIFICATION"),
    _VALUES,
    MODEL,
    example="site web.0 Monitor.load percent=95",
)
async def notify(args: Args) -> None:
    async with open_model(args.model) as model:
        for what in await model.services.notify(args.stack, args.node, args.notification, dict(args.values)):
            note(printable(f"Set off {what}"))


def _show(run: RunInfo, style: str) -> None:
    if style != "plain":
        show(run, style)
    for one in run.results if style == "plain" else ():
        note(printable(f"{one.node}: {one.operation}"))
        print(
            printable(one.stdout + "".join(f"{name}: {value}\n" for name, value in one.outputs.items())),
            end="",
        )
        print(printable(one.stderr), end="", file=sys.stderr)
    for name, value in run.outputs.items() if style == "plain" else ():
        print(printable(f"{name}: {value}"))
    if run.state != "completed":
        raise CoveyError(f"{run.what} failed: {run.message}")


def _brief(values: dict[str, Any]) -> str:
    def spell(value: object) -> str:
        size = re.fullmatch(r"([0-9]{9,30}) B", str(value))
        return f"{int(size[1]) / 2**30:.1f} GiB" if size else str(value)

    return ", ".join(f"{name}={spell(value)}" for name, value in values.items() if name != "public_address")
