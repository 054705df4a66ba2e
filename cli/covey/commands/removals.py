"""Commands that remove things from a model. Each returns once the removal has begun."""

from covey.client import open_model
from covey.commands.command import (
    DESTROY_STORAGE,
    FORCE,
    MODEL,
    NO_PROMPT,
    Args,
    BadUsage,
    argument,
    command,
    flag,
)
from covey.commands.output import confirm_on_terminal
from covey.commands.planning import PLANNING, Change, carry_out
from covey_core.names import is_number


async def _remove(args: Args, what: str, change: Change) -> None:
    await confirm_on_terminal(f"This removes {what}.", args.no_prompt or args.dry_run)
    async with open_model(args.model) as model:
        await carry_out(model, args, change)


def _with_machines(names: list[str], args: Args) -> str:
    return (
        f"{', '.join(names)}, {'the data in their storage, ' * args.destroy_storage}and machines left empty"
    )


@command(
    argument("first", help="APPLICATION[:ENDPOINT], or the relation's number alone"),
    argument("second", help="APPLICATION[:ENDPOINT], or an offer's URL", nargs="?", default=""),
    flag("--force", help="remove it without waiting for its units to leave"),
    MODEL,
    *PLANNING,
    example="web db",
)
async def remove_relation(args: Args) -> None:
    if not args.second and not is_number(args.first):
        raise BadUsage("name both sides of the relation, or give its number")
    async with open_model(args.model) as model:
        await carry_out(
            model, args, lambda model: model.remove_relation(args.first, args.second, force=args.force)
        )


@command(
    argument("units", help="their names", nargs="+"),
    FORCE,
    DESTROY_STORAGE,
    NO_PROMPT,
    MODEL,
    *PLANNING,
    example="web/1",
)
async def remove_unit(args: Args) -> None:
    options = {"force": args.force, "destroy_storage": args.destroy_storage}
    await _remove(
        args, _with_machines(args.units, args), lambda model: model.remove_units(*args.units, **options)
    )


@command(
    argument("applications", help="their names", nargs="+"),
    FORCE,
    DESTROY_STORAGE,
    NO_PROMPT,
    MODEL,
    *PLANNING,
    example="web",
)
async def remove_application(args: Args) -> None:
    names, options = args.applications, {"force": args.force, "destroy_storage": args.destroy_storage}
    await _remove(
        args, _with_machines(names, args), lambda model: model.remove_applications(*names, **options)
    )


@command(
    argument("machines", help="their numbers", nargs="+"),
    flag("--force", help="also remove their units and containers, running no hooks"),
    NO_PROMPT,
    MODEL,
    *PLANNING,
    example="3",
)
async def remove_machine(args: Args) -> None:
    await _remove(
        args,
        f"machine {', '.join(args.machines)}",
        lambda model: model.remove_machines(*args.machines, force=args.force),
    )
