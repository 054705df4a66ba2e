"""Commands that draw a model."""

import asyncio
import sys
from pathlib import Path

from covey.commands.command import MODEL, Args, BadUsage, argument, command, count, flag
from covey.commands.output import note, printable
from covey_core.errors import Invalid, Refused
from covey_formats.drawing import Arrow, Box, dot, mermaid


@command(
    argument("file", help="a TOSCA file or CSAR; default: the model as it is now", nargs="?", default=""),
    argument("--format", help="default: mermaid", choices=("mermaid", "dot"), default="mermaid"),
    MODEL,
    example="examples/tosca/shop.yaml --format dot",
)
async def graph(args: Args) -> None:
    if args.file and args.model:
        raise BadUsage("give a file or a model, not both")
    parts = _of_service(Path(args.file)) if args.file else await _of_model(args.model)
    draw = dot if args.format == "dot" else mermaid
    sys.stdout.buffer.write(printable(draw(parts)).encode())  # UTF-8, whatever the locale


@command(
    MODEL,
    argument("--port", help="on 127.0.0.1; default: any that is free", type=count, default=0),
    flag("--no-browser", help="only print the link"),
    example="--port 8000",
)
async def dashboard(args: Args) -> None:
    import webbrowser

    from covey.client import open_model

    try:
        from covey.dashboard.server import serving
    except ImportError as error:
        raise Refused(f"the dashboard needs {error.name}; install Covey with its [dashboard] extra") from None
    if args.port > 65535:
        raise BadUsage("a port is at most 65535")
    start = ""
    if args.model:
        async with open_model(args.model) as model:
            start = f"{model.account.uuid}/{model.uuid}"
    async with serving(args.port, start) as link:
        print(link, flush=True)
        note("The link works once. Ctrl-C ends the dashboard.")
        if not args.no_browser:
            await asyncio.to_thread(webbrowser.open, link)
        await asyncio.Future()


def _of_service(file: Path) -> list[Box | Arrow]:
    from covey_formats.tosca.graph import parts_of
    from covey_formats.validation import with_service

    if not (parts := list(parts_of(with_service(file, lambda service: service)))):
        raise Invalid(f"{file} has no node templates to draw")
    return parts


async def _of_model(reference: str) -> list[Box | Arrow]:
    from covey.client import open_model
    from covey.diagram import diagram

    async with open_model(reference) as model:
        boxes, arrows = diagram(*await asyncio.gather(model.status(), model.watching.links()))
    return [*boxes, *arrows]
