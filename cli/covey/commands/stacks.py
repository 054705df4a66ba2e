"""Commands on stacks. `deploy` makes and updates them."""

from pathlib import Path

from covey.client import Model, open_model
from covey.commands.command import (
    DESTROY_STORAGE,
    DETAILED,
    MODEL,
    NO_PROMPT,
    RELEASE_STORAGE,
    TABULAR,
    Args,
    BadUsage,
    argument,
    command,
    flag,
    named,
)
from covey.commands.output import confirm, note, printable, show, table
from covey.commands.planning import PLANNING, carry_out
from covey_core.errors import AlreadyExists, abridge

_PATH = argument("path", help="a stack, an application, or NAME/CHILD", type=named)


@command(MODEL, TABULAR)
async def stacks(args: Args) -> None:
    async with open_model(args.model) as model:
        listing = await model.stacks.all()
    rows = ([one.name, one.status, one.updated, one.status_reason] for one in listing)
    fields = "status", "status_reason", "created", "updated"
    document = {one.name: {name.replace("_", "-"): getattr(one, name) for name in fields} for one in listing}
    show(document, args.format, lambda: table(("Stack", "Status", "Updated", "Message"), rows))


@command(_PATH, MODEL, DETAILED, example="cluster")
async def show_stack(args: Args) -> None:
    async with open_model(args.model) as model:
        show(await model.stacks.show(args.path), args.format)


@command(_PATH, MODEL, TABULAR, example="cluster")
async def stack_events(args: Args) -> None:
    async with open_model(args.model) as model:
        events = await model.stacks.events(args.path)
    rows = ([event.time, event.resource, event.status, event.message] for event in events)
    show(events, args.format, lambda: table(("Time", "Resource", "Status", "Message"), rows))


@command(
    _PATH,
    argument("-o", "--output", help="write it, with the files that it uses, into this new folder", type=Path),
    flag("--resolved", help="for TOSCA: with each node that was chosen written in, so that nothing dangles"),
    MODEL,
    example="cluster",
)
async def export_stack(args: Args) -> None:
    async with open_model(args.model) as model:
        files = await model.stacks.export(args.path.partition("/")[0] if args.resolved else args.path)
        if args.resolved:
            if args.output and "/" in args.path:
                raise BadUsage("--output and --resolved together take a whole stack")
            files.files[files.main] = await model.services.resolved(args.path)
    if not args.output:
        print(files.files[files.main], end="")
        return
    if args.output.exists():
        raise AlreadyExists(f"{args.output} exists; name a new folder")
    # Names are from the main template's folder, and may lead above it.
    contents = files.artifacts | {name: text.encode() for name, text in files.files.items()}
    depth = max(Path(name).parts.count("..") for name in contents)
    home = args.output.joinpath(*["stack"] * depth)
    for name, content in contents.items():
        (file := home / name.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
    note(f"Wrote {home / files.main}")
    if files.uploads:
        note(printable(f"WARNING it lacks the large artifacts: {abridge(files.uploads)}"))


@command(
    _PATH,
    argument("policy", help="an OS::Heat::ScalingPolicy in it"),
    MODEL,
    DESTROY_STORAGE,
    RELEASE_STORAGE,
    *PLANNING,
    example="cluster grow",
)
async def signal_stack(args: Args) -> None:
    async with open_model(args.model) as model:
        await carry_out(
            model,
            args,
            lambda model: model.stacks.signal(
                f"{args.path}/{args.policy}",
                destroy_storage=args.destroy_storage,
                release_storage=args.release_storage,
            ),
        )


@command(
    argument("name", help="the stack", type=named),
    MODEL,
    flag("--force", help="run no scripts or hooks"),
    DESTROY_STORAGE,
    RELEASE_STORAGE,
    *PLANNING,
    NO_PROMPT,
    example="cluster",
)
async def remove_stack(args: Args) -> None:
    async def change(model: Model) -> None:
        options = {name: getattr(args, name) for name in ("force", "destroy_storage", "release_storage")}
        await model.stacks.remove(args.name, **options)

    async with open_model(args.model) as model:
        await confirm(
            f'This removes stack "{args.name}" and all in it.', args.name, args.no_prompt or args.dry_run
        )
        await carry_out(model, args, change)
