"""Commands that make, start, stop and remove controllers."""

from covey.client import Controller, Home, lifecycle
from covey.client.clouds import parse_site
from covey.client.home import Account
from covey.client.opening import chosen_account
from covey.commands.command import (
    CONFIG,
    CONSTRAINTS,
    CREDENTIAL,
    DESTROY_STORAGE,
    FORCE,
    NAMED_CONTROLLER,
    NO_PROMPT,
    NO_SWITCH,
    RELEASE_STORAGE,
    Args,
    argument,
    command,
    duration,
    flag,
    repeated,
    settings,
)
from covey.commands.output import confirm, note, progress
from covey_core.errors import NotFound, Refused, Unavailable, abridge
from covey_core.names import is_uuid

_OPTIONAL = argument("controller", help="default: the current controller", nargs="?", default="")


@command(
    argument("cloud", help="local, lxd, ssh/USER@HOST, or CLOUD[/REGION]"),
    argument("name", help="default: the cloud's name", nargs="?"),
    argument("--mongo-uri", help="use this MongoDB replica set instead of starting one", metavar="URI"),
    CONFIG,
    repeated("--model-default", help="for these models and all later ones", metavar="KEY=VALUE"),
    CONSTRAINTS,
    CREDENTIAL,
    repeated("--bootstrap-constraints", help="for the controller's own machine", metavar="CONSTRAINTS"),
    argument("--bootstrap-base", help="for the controller's own machine", default=""),
    NO_SWITCH,
    example="local staging",
)
async def bootstrap(args: Args) -> None:
    account = await lifecycle.bootstrap(
        args.name or args.cloud.partition("/")[0],
        credential=args.credential,
        bootstrap_base=args.bootstrap_base,
        bootstrap_constraints=" ".join(args.bootstrap_constraints),
        cloud=args.cloud,
        mongo_uri=args.mongo_uri,
        config=settings(args.config),
        model_defaults=settings(args.model_default),
        constraints=" ".join(args.constraints),
        switch=not args.no_switch,
        report=progress,
    )
    note(f'Controller "{account.name}" is running, with the models "admin" and "default"')


@command(_OPTIONAL, example="staging")
async def start_controller(args: Args) -> None:
    account = chosen_account(Home().read(), args.controller)
    await lifecycle.start_controller(account, report=progress)
    note(f'Controller "{account.name}" is running')


@command(
    _OPTIONAL,
    flag("--keep-machines", help="leave the machines and their workloads running"),
    example="staging",
)
async def stop_controller(args: Args) -> None:
    account = chosen_account(Home().read(), args.controller)
    await lifecycle.stop_controller(account, machines=not args.keep_machines)
    note(f'Controller "{account.name}" is stopped; `covey start-controller {account.name}` brings it back')


@command(
    NAMED_CONTROLLER,
    flag("--destroy-all-models", help="also destroy models that have machines or applications"),
    FORCE,
    DESTROY_STORAGE,
    RELEASE_STORAGE,
    duration("--timeout", help="how long to wait for each model", default="30m"),
    NO_PROMPT,
    example="staging --destroy-all-models",
)
async def destroy_controller(args: Args) -> None:
    account = Home().read().account(args.controller)
    _check_removable(account)
    try:
        async with Controller(account) as controller:
            for move in await controller.moves.all():
                if move.source == account.uuid and move.awaited_machines:
                    note(
                        f'WARNING model "{move.model}" has moved, but the agents of these machines have '
                        f"yet to follow this controller's redirect: {abridge(move.awaited_machines)}"
                    )
            warning = f'This destroys controller "{account.name}" and all its models.'
            await confirm(warning, account.name, args.no_prompt)
            progress("Destroying the models")
            await controller.destroy_models(
                in_use=args.destroy_all_models,
                force=args.force,
                destroy_storage=args.destroy_storage,
                release_storage=args.release_storage,
                timeout=args.timeout,
            )
    except Unavailable as error:
        raise Unavailable(
            f"{error}\nOr remove it as it is with `covey kill-controller {account.name}`."
        ) from None
    await lifecycle.kill_controller(
        account.uuid, emptied=True, keep_data=not args.destroy_storage, report=progress
    )
    note(f'Destroyed controller "{account.name}"')


@command(
    NAMED_CONTROLLER,
    repeated("--cloud", help="also sweep here; with it, a bare UUID will do", metavar="CLOUD[/REGION]"),
    CREDENTIAL,
    flag("--include-moving", help="also remove what is marked as moving from it or to it"),
    flag("--abandon", help="go on past a cloud that cannot be swept, and say what may remain"),
    NO_PROMPT,
    example="staging",
)
async def kill_controller(args: Args) -> None:
    home = Home()
    try:
        account = home.read().account(args.controller)
        uuid, name = account.uuid, account.name
        if not args.cloud:
            _check_removable(account)
    except NotFound:
        if not is_uuid(args.controller) or not (
            args.cloud or args.include_moving or home.controller_folder(args.controller).exists()
        ):
            raise
        uuid = name = args.controller  # it was unregistered
    await confirm(
        f'This removes controller "{name}" and all its machines and storage, running no hooks.',
        name,
        args.no_prompt,
    )
    sites = [parse_site(cloud, args.credential) for cloud in args.cloud]
    await lifecycle.kill_controller(
        uuid, sites=sites, abandon=args.abandon, moving=args.include_moving, report=progress
    )
    note(f'Removed controller "{name}"')


def _check_removable(account: Account) -> None:
    if account.registered:
        raise Refused(
            f'another client bootstrapped "{account.name}"; remove it there, or by kill-controller --cloud. '
            f"To forget it here, run `covey unregister {account.name}`"
        )
