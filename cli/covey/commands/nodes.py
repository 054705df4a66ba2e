"""Commands about the nodes of a controller."""

from pathlib import Path

from covey.client import open_controller
from covey.commands.command import (
    CONTROLLER,
    CREDENTIAL,
    NO_PROMPT,
    TABULAR,
    Args,
    argument,
    command,
    repeated,
)
from covey.commands.output import confirm, note, progress, show, table
from covey_core.routes import endpoints_of, hosts_of

_RUN = "python -m covey_controller FILE"


@command(argument("-n", help="3, 5 or 7; default: 3", type=int, default=3), CONTROLLER, example="-n 3")
async def enable_ha(args: Args) -> None:
    from covey.client.nodes import enable_ha

    async with open_controller(args.controller) as controller:
        added = await enable_ha(controller, args.n, report=progress)
    news = f"; added {', '.join(map(str, added))}" if added else " already"
    note(f'Controller "{controller.name}" has {args.n} node{"s" * (args.n > 1)}{news}')


@command(TABULAR, CONTROLLER)
async def nodes(args: Args) -> None:
    async with open_controller(args.controller) as controller:
        listed, hosts = await controller.nodes(), hosts_of(controller.account.api_endpoints)
    shown = {
        str(node.number): {
            "address": endpoints_of([node.door], hosts).api[0],
            "state": node.state,
            "database": node.database or None,
            "models": node.models,
            "build": node.build,
        }
        for node in listed
    }
    rows = (
        [number, *("-" if one is None else one for one in facts.values())] for number, facts in shown.items()
    )
    show(shown, args.format, lambda: table(("Node", "Address", "State", "Database", "Models", "Build"), rows))


@command(
    argument("node", help="its number, from `covey nodes`", type=int), NO_PROMPT, CONTROLLER, example="1"
)
async def remove_node(args: Args) -> None:
    from covey.client.nodes import remove_node

    async with open_controller(args.controller) as controller:
        warning = (
            f'This removes node {args.node} of controller "{controller.name}", with its copy of the data.'
        )
        await confirm(warning, "y", args.no_prompt)
        await remove_node(controller, args.node)
        left = len(await controller.nodes())
    note(f"Removed node {args.node}; the controller has {left} left")


@command(
    argument("cloud", help="that of its first models: ssh, or CLOUD[/REGION]"),
    argument("name", help="the controller's name"),
    argument("--mongo-uri", help="of your MongoDB replica set", metavar="URI", required=True),
    repeated("--node", help="where clients and machines reach one node", metavar="IP[:PORT]"),
    argument("--output", help="the folder for the files", type=Path, required=True),
    CREDENTIAL,
    example="ssh prod --mongo-uri URI --node 10.0.0.1 --node 10.0.0.2 --output prod",
)
async def prepare_controller(args: Args) -> None:
    from covey.client.preparing import prepare_controller

    where = args.mongo_uri, args.node, args.output
    print(*prepare_controller(args.name, args.cloud, *where, credential=args.credential), sep="\n")
    note(f"These hold the controller's keys. Run `{_RUN}` with each, on its node's host")


@command(
    argument("address", help="where clients and machines reach it", metavar="IP[:PORT]"),
    argument("--output", help="the file to write", type=Path, required=True),
    CONTROLLER,
    example="10.0.0.4 --output node.json",
)
async def prepare_node(args: Args) -> None:
    from covey.client.preparing import prepare_node

    async with open_controller(args.controller) as controller:
        number = await prepare_node(controller, args.address, args.output)
    note(f"{args.output} holds the controller's keys. Node {number} joins when you run `{_RUN}` with it")
