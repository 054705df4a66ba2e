"""Commands on models as wholes."""

from covey.client import Home, Model, open_controller, open_model
from covey.commands.command import (
    CONFIG,
    CONTROLLER,
    CREDENTIAL,
    DESTROY_STORAGE,
    DETAILED,
    FORCE,
    MODEL,
    NO_PROMPT,
    NO_SWITCH,
    RELEASE_STORAGE,
    TABULAR,
    Args,
    BadUsage,
    argument,
    command,
    duration,
    flag,
    named,
    settings,
)
from covey.commands.configuration import keeps_unknown
from covey.commands.output import confirm, note, progress, show, table
from covey.commands.planning import PLANNING, carry_out
from covey_core.cloud import CREATION_TAG, MODEL_TAG
from covey_core.errors import Refused

_NAMED = argument("model", help="[CONTROLLER:]MODEL, by name, UUID or UUID prefix", type=named)


@command(CONTROLLER, TABULAR)
async def models(args: Args) -> None:
    async with open_controller(args.controller) as controller:
        infos = await controller.models()
    user, chosen = controller.account.user, controller.account.model
    current = next((info.name_for(user) for info in infos if info.model_uuid == chosen), "")
    rows = (
        [
            i.name_for(user) + "*" * (i.model_uuid == chosen),
            i.cloud,
            i.status.current,
            len(i.machines),
            i.unit_count,
            i.model_uuid,
        ]
        for i in infos
    )
    heading = "Model", "Cloud", "Status", "Machines", "Units", "UUID"
    document = {"models": infos, "current-model": current}
    show(document, args.format, lambda: f"Controller: {controller.name}\n\n{table(heading, rows)}")


@command(
    argument("name", help="lower-case letters, digits and hyphens"),
    argument("cloud", help="CLOUD[/REGION]; default: the controller's", nargs="?", default=""),
    CREDENTIAL,
    CONTROLLER,
    CONFIG,
    NO_SWITCH,
    example="shop",
)
async def add_model(args: Args) -> None:
    config = settings(args.config)
    async with open_controller(args.controller) as controller:
        model = await controller.add_model(
            args.name,
            cloud=args.cloud,
            credential=args.credential,
            config=config,
            keep_unknown=keeps_unknown(config),
        )
    if not args.no_switch:
        with Home().edit() as known:
            known.switch(controller.uuid, model.uuid)
    note(f'Added model "{args.name}" on controller "{controller.name}"')


@command(
    argument("name", help="default: the current model", nargs="?", default=""),
    MODEL,
    DETAILED,
    example="shop",
)
async def show_model(args: Args) -> None:
    if args.name and args.model:
        raise BadUsage("name the model once, either as an argument or with -m")
    async with open_model(args.name or args.model) as model:
        info = await model.info()
    show({info.short_name: info}, args.format)


@command(_NAMED, argument("name", help="its new name"), example="default shop")
async def rename_model(args: Args) -> None:
    async with open_model(args.model) as model:
        await model.rename(args.name)


@command(
    _NAMED,
    FORCE,
    DESTROY_STORAGE,
    RELEASE_STORAGE,
    *PLANNING,
    flag("--abandon", help="for a cloud that is gone: ask it nothing, and list what may remain"),
    flag("--no-wait", help="return once the destruction has begun"),
    duration("--timeout", help="how long to wait", default="30m"),
    NO_PROMPT,
    example="shop",
)
async def destroy_model(args: Args) -> None:
    if args.abandon and (args.destroy_storage or args.release_storage):
        raise BadUsage(
            "--abandon asks the cloud nothing, so it takes no --destroy-storage or --release-storage"
        )

    async def change(model: Model) -> None:
        if args.abandon:
            for leftover in await model.abandon():
                print(f"may remain: {leftover}")
            return
        await model.destroy(
            force=args.force, destroy_storage=args.destroy_storage, release_storage=args.release_storage
        )

    async with open_model(args.model) as model:
        info = await model.info()
        if model.was_sent_on:  # whoever tidies up after a move does not mean the live model
            raise Refused(
                f'that model has moved, leaving nothing; it is now "{info.controller_name}:{info.name}"'
            )
        holds = f"{len(info.machines)} machine(s) and {info.unit_count} unit(s)"
        warning = f'This destroys model "{info.controller_name}:{info.short_name}", with its {holds}.'
        await confirm(warning, info.short_name, args.no_prompt or args.dry_run)
        await carry_out(model, args, change)
        if args.no_wait or args.dry_run:
            return
        progress("Removing its units and machines")
        await model.wait_until_gone(args.timeout)
    with Home().edit() as known:
        for account in known.accounts.values():
            if account.model == model.uuid:
                account.model = ""
    note(f'Destroyed model "{info.short_name}"')


@command(
    MODEL,
    flag("--all", help="for every model of the controller"),
    flag("--orphans", help="only what carries our tags and has no record, in every model"),
    TABULAR,
)
async def cloud_resources(args: Args) -> None:
    if args.all or args.orphans:
        where, _, name = args.model.rpartition(":")
        if name:
            async with open_model(args.model) as model:
                where = model.account.uuid
        async with open_controller(where) as controller:
            resources = await controller.cloud_resources(orphans=args.orphans)
    else:
        async with open_model(args.model) as model:
            resources = await model.cloud_resources()
    rows = ([r.kind, r.id, r.tags.get(MODEL_TAG, ""), r.tags.get(CREATION_TAG, "")] for r in resources)
    show(resources, args.format, lambda: table(("Kind", "Id", "Model", "Creation"), rows))
