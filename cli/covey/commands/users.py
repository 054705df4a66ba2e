"""Commands on users, their access, and the audit log."""

import asyncio
import sys

from covey.client import Controller, open_controller, open_model
from covey.commands.command import (
    CONTROLLER,
    DETAILED,
    NO_PROMPT,
    TABULAR,
    Args,
    BadUsage,
    argument,
    command,
    count,
    flag,
    named,
)
from covey.commands.output import confirm, note, show, table
from covey_core.documents.base import iso_time
from covey_core.errors import NotFound, suggest
from covey_core.names import is_uuid
from covey_core.permissions import offer_subject

_USER = argument("user", help="the user's name")
_ACCESS = (
    _USER,
    argument(
        "level",
        help="for models read, write or admin; for offers read, consume or admin; "
        "for the controller login, add-model or superuser",
    ),
    argument("subjects", help="none for the controller", nargs="*", metavar="MODEL[.OFFER]", type=named),
    CONTROLLER,
)


@command(
    _USER,
    argument("display_name", help="the person's full name", nargs="?", default=""),
    flag("--reset", help="give an existing user a new token, and end the use of their key"),
    CONTROLLER,
    example="bob",
)
async def add_user(args: Args) -> None:
    if args.reset and args.display_name:
        raise BadUsage("--reset takes no display name")
    async with open_controller(args.controller) as controller:
        token = await controller.users.add(args.user, args.display_name, reset=args.reset)
    note(f'Send this to "{args.user}" in private. It works once, within a week:')
    print(f"covey register {token}")


@command(
    argument("token", help="from `covey add-user`; or - to read it from stdin"),
    argument("--name", help="what to call the controller; default: what its administrator does", default=""),
    flag("--replace", help="give up the account that this client has on that controller"),
    example="TOKEN",
)
async def register(args: Args) -> None:
    from covey.client import joining

    token = await asyncio.to_thread(sys.stdin.read) if args.token == "-" else args.token
    account = await joining.register(token, args.name, replace=args.replace)
    note(f'Registered as "{account.user}" on controller "{account.name}"; `covey models` shows what is yours')


@command(flag("--all", help="also those who are disabled"), CONTROLLER, TABULAR)
async def users(args: Args) -> None:
    async with open_controller(args.controller) as controller:
        listing = [user for user in await controller.users.all() if args.all or not user.disabled]
    rows = (
        [
            user.user_name + "*" * (user.user_name == controller.account.user),
            user.display_name or "-",
            user.access or "-",
            "disabled" if user.disabled else "active" if user.registered else "invited",
            user.last_connection,
        ]
        for user in listing
    )
    show(listing, args.format, lambda: table(("Name", "Display name", "Access", "Status", "Last seen"), rows))


@command(argument("user", help="default: you", nargs="?"), CONTROLLER, DETAILED, example="bob")
async def show_user(args: Args) -> None:
    async with open_controller(args.controller) as controller:
        listing = {user.user_name: user for user in await controller.users.all()}
    if (name := args.user or controller.account.user) not in listing:
        raise NotFound(f'user "{name}" not found{suggest(name, listing)}')
    show(listing[name], args.format)


@command(_USER, CONTROLLER, example="bob")
async def disable_user(args: Args) -> None:
    async with open_controller(args.controller) as controller:
        await controller.users.disable(args.user)


@command(_USER, CONTROLLER, example="bob")
async def enable_user(args: Args) -> None:
    async with open_controller(args.controller) as controller:
        await controller.users.disable(args.user, False)


@command(_USER, CONTROLLER, NO_PROMPT, example="bob")
async def remove_user(args: Args) -> None:
    await confirm(
        f'This removes "{args.user}" and all their access. Their models stay.', args.user, args.no_prompt
    )
    async with open_controller(args.controller) as controller:
        await controller.users.remove(args.user)


@command(*_ACCESS, example="bob write shop")
async def grant(args: Args) -> None:
    await _set_access(args, revoke=False)


@command(*_ACCESS, example="bob write shop")
async def revoke(args: Args) -> None:
    await _set_access(args, revoke=True)


async def _set_access(args: Args, revoke: bool) -> None:
    places = {subject.rpartition(":")[0] or args.controller for subject in args.subjects} or {args.controller}
    if len(places) > 1:
        raise BadUsage("name the models and offers of one controller at a time")
    async with open_controller(places.pop()) as controller:
        subjects = [await _subject(controller, one.rpartition(":")[2]) for one in args.subjects]
        await controller.users.grant(args.user, args.level, subjects, revoke=revoke)


async def _subject(controller: Controller, reference: str) -> str:
    owner, slash, rest = reference.rpartition("/")
    name, dot, offer = rest.partition(".")
    model = await controller.model(owner + slash + name)
    return offer_subject(model.uuid, offer) if dot else model.uuid


@command(
    argument("-m", "--model", help="only this model's; a UUID may be that of one that is gone", default=""),
    argument("--user", help="only this user's", default=""),
    argument("-n", "--lines", help="how many of the newest (default: 100)", type=count, default=100),
    CONTROLLER,
    TABULAR,
    example="--user bob",
)
async def audit_log(args: Args) -> None:
    where, uuid = args.controller, args.model
    if uuid and not is_uuid(uuid):
        async with open_model(f"{where}:{uuid}" if where and ":" not in uuid else uuid) as model:
            where, uuid = model.account.uuid, model.uuid
    async with open_controller(where) as controller:
        entries = await controller.users.audit_log(last=args.lines, model=uuid, user=args.user)
    rows = ([iso_time(e.time), e.user, e.model or "-", e.action, "; ".join(e.changes)] for e in entries)
    show(entries, args.format, lambda: table(("Time", "User", "Model", "Action", "Changes"), rows))
