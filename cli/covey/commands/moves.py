"""Commands that move models between controllers."""

from covey.client import Controller, open_controller, open_model
from covey.commands.command import (
    CONTROLLER,
    NO_PROMPT,
    TABULAR,
    Args,
    BadUsage,
    argument,
    command,
    duration,
    flag,
    named,
)
from covey.commands.output import confirm, note, progress, show, table
from covey_core.documents.moves import MoveInfo, Prospects
from covey_core.documents.status import ModelInfo
from covey_core.errors import NotFound, Refused, abridge
from covey_core.names import matching

_MODEL = argument("model", help="[CONTROLLER:]MODEL", type=named)


@command(
    argument(
        "words",
        help="the model and its target; with --all, only the target",
        nargs="+",
        type=named,
        metavar="MODEL TARGET",
    ),
    flag("--all", help="move every model but the controller's own"),
    argument(
        "--rename",
        help="its name on the target; with --all, for names that are taken, with * for the old one",
        default="",
        metavar="NAME",
    ),
    flag("--dry-run", help="list every blocker, and do nothing"),
    flag("--no-wait", help="return once the move has begun"),
    duration("--timeout", help="how long to wait for each model", default="30m"),
    CONTROLLER,
    example="staging:shop production",
)
async def migrate(args: Args) -> None:
    if len(args.words) != (1 if args.all else 2):
        raise BadUsage("give a model and a target controller, or --all and a target controller")
    if args.all and args.rename and "*" not in args.rename:
        raise BadUsage('with --all, --rename needs a * for the old name, as in "old-*"')
    where, uuid = args.controller, ""
    if not args.all:
        async with open_model(_on(where, args.words[0])) as model:
            uuid = (await model.info()).model_uuid
            where = model.account.uuid
    async with open_controller(where) as source, open_controller(args.words[-1]) as target:
        infos = [info for info in await source.models(uuid) if uuid or not info.is_controller]
        plans = [(info, *await _plan(source, target, info, args)) for info in infos]
        for info, _, prospects in plans:
            for line in prospects.notes:
                note(f"{info.short_name}: {line}")
        if blockers := [f"{info.short_name}: {line}" for info, _, found in plans for line in found.blockers]:
            raise Refused("cannot migrate, so nothing was moved:\n  " + "\n  ".join(blockers))
        for info, name, _ in plans:
            what = f'model "{info.short_name}" to "{target.name}"' + (name and f' as "{name}"')
            if args.dry_run:
                note(f"Nothing blocks moving {what}")
            elif args.no_wait:
                await source.moves.start(info.model_uuid, target, rename=name)
                note(f"Began moving {what}; see `covey show-migration`")
            else:
                options = {"rename": name, "timeout": args.timeout, "report": progress}
                _conclude(what, await source.moves.migrate(info.model_uuid, target, **options))


async def _plan(source: Controller, target: Controller, info: ModelInfo, args: Args) -> tuple[str, Prospects]:
    name = "" if args.all else args.rename
    prospects = await source.moves.check(info.model_uuid, target, rename=name)
    if args.all and args.rename and prospects.name_is_taken:
        name = args.rename.replace("*", info.short_name)
        prospects = await source.moves.check(info.model_uuid, target, rename=name)
    return name, prospects


def _conclude(what: str, move: MoveInfo) -> None:
    if move.status not in ("moved", "re-tagging"):
        raise Refused(f"moving {what} goes on ({move.message or move.status}); see `covey show-migration`")
    note(f"Moved {what}" + (f", with a pause of {move.pause_seconds:.2f} s" if move.pause_seconds else ""))
    if move.status == "re-tagging":
        note(f"Re-tagging its cloud resources goes on: {move.message or 'see `covey show-migration`'}")
    if move.awaited_machines:
        note(f"The agents of these machines will follow when they are back: {abridge(move.awaited_machines)}")


def _on(controller: str, reference: str) -> str:
    return f"{controller}:{reference}" if controller and ":" not in reference else reference


@command(
    argument("model", help="[CONTROLLER:]MODEL; default: all", nargs="?", default=""),
    CONTROLLER,
    TABULAR,
    example="shop",
)
async def show_migration(args: Args) -> None:
    where, _, reference = _on(args.controller, args.model).rpartition(":")
    async with open_controller(where) as controller:
        moves, names = await controller.moves.all(), controller.home.read().names()
    if reference:
        meant = matching(reference.rpartition("/")[2], {move.model_uuid: move.model for move in moves})
        if not (moves := [move for move in moves if move.model_uuid in meant]):
            raise NotFound(f'controller "{controller.name}" knows of no move of model "{reference}"')
    rows = (
        [
            move.model,
            *(names.get(uuid, uuid) for uuid in (move.source, move.target)),
            move.started,
            move.status,
            abridge(move.awaited_machines) or "-",
            move.message,
        ]
        for move in moves
    )
    heading = "Model", "Source", "Target", "Started", "Status", "Agents away", "Message"
    show(moves, args.format, lambda: table(heading, rows))


@command(_MODEL, example="shop")
async def abort_migration(args: Args) -> None:
    async with open_model(args.model) as model:
        where = model.account.uuid
    async with open_controller(where) as controller:
        await controller.moves.abort(model.uuid)
    note(f'Aborted the move; the model stays on "{controller.name}"')


@command(
    _MODEL,
    flag("--drop", help="give up this copy instead, touching nothing in its cloud"),
    NO_PROMPT,
    example="production:shop",
)
async def claim_model(args: Args) -> None:
    async with open_model(args.model) as model:
        info = await model.info()
    what = f'model "{info.short_name}" on "{info.controller_name}"'
    warning = (
        f"This deletes the records of {what}. Go on only if another controller has it, or it is gone."
        if args.drop
        else f"This makes {what} act. Go on only if no other controller has it, or ever will again."
    )
    await confirm(warning, info.short_name, args.no_prompt)
    async with open_controller(info.controller_uuid) as controller:
        await controller.moves.claim(info.model_uuid, drop=args.drop)
    note(f"{'Dropped' if args.drop else 'Claimed'} {what}")
