"""Commands about which controllers the client knows, and which is current."""

import asyncio
import os
from typing import Any

from covey.client import Controller, Home, open_model
from covey.client.home import Account, Choice, Known
from covey.client.opening import candidate, chosen_account, search_models
from covey.commands.command import (
    DETAILED,
    NAMED_CONTROLLER,
    NO_PROMPT,
    TABULAR,
    Args,
    argument,
    command,
    flag,
    formats,
)
from covey.commands.output import confirm, note, show, table
from covey.persona import AS_JUJU
from covey_core import JUJU_VERSION, VERSION
from covey_core.documents.status import ModelInfo
from covey_core.errors import CoveyError, NotFound, Refused, suggest
from covey_core.names import SHORTEST_PREFIX, ambiguous, matching

_GLANCE_SECONDS = 2


async def _models_of(account: Account) -> list[ModelInfo] | None:
    """None for a controller that does not answer promptly."""
    try:
        async with asyncio.timeout(_GLANCE_SECONDS), Controller(account) as controller:
            return await controller.models()
    except (CoveyError, TimeoutError):
        return None


async def _describe(account: Account) -> dict[str, Any]:
    details: dict[str, Any] = {
        "uuid": account.uuid,
        "api-endpoints": account.api_endpoints,
        "cloud": account.cloud,
    }
    details |= {"user": account.user, "ca-cert": account.ca_certificate}
    models = await _models_of(account)
    if models is None:
        return details | {"status": "unreachable"}
    async with Controller(account) as controller:
        levels = {user.user_name: user.access for user in await controller.users.all()}
    details |= {
        "access": levels[account.user],
        "status": "running",
        "agent-version": JUJU_VERSION,
        "model-count": len(models),
    }
    details["machine-count"] = sum(len(info.machines) for info in models)
    details["models"] = {info.name_for(account.user): {"model-uuid": info.model_uuid} for info in models}
    current = next((info.name for info in models if info.model_uuid == account.model), "")
    return details | ({"current-model": current} if current else {})


@command(TABULAR)
async def controllers(args: Args) -> None:
    known = Home().read()
    accounts = sorted(known.accounts.values(), key=lambda account: account.name)
    described = await asyncio.gather(*map(_describe, accounts))
    listing = {account.name: details for account, details in zip(accounts, described, strict=True)}
    current = known.names().get(known.current, "")
    rows = (
        [
            name + "*" * (name == current),
            details.get("current-model", "-").rpartition("/")[2],
            *(
                details.get(key, "-")
                for key in ("user", "cloud", "status", "model-count", "machine-count", "uuid")
            ),
        ]
        for name, details in listing.items()
    )
    heading = "Controller", "Model", "User", "Cloud", "Status", "Models", "Machines", "UUID"
    show({"controllers": listing, "current-controller": current}, args.format, lambda: table(heading, rows))


@command(
    argument("controllers", help="default: the current controller", nargs="*"), DETAILED, example="staging"
)
async def show_controller(args: Args) -> None:
    from covey_system.processes import Process

    home, shown = Home(), {}
    for account in [chosen_account(home.read(), reference) for reference in args.controllers or [""]]:
        details, folder = await _describe(account), home.controller_folder(account.uuid)
        for key, file in (("pid", "controller.pid"), ("mongod-pid", "mongodb/mongod.pid")):
            if process := Process.running(folder / file):
                details[key] = process.pid
        shown[account.name] = details | ({"folder": str(folder)} if folder.exists() else {})
    show(shown, args.format)


@command(
    NAMED_CONTROLLER,
    argument("name", help="its new name"),
    example="staging qa",
)
async def rename_controller(args: Args) -> None:
    with Home().edit() as known:
        account = known.account(args.controller)
        if args.name != account.name:
            known.check_free(args.name)
        account.name = args.name


@command(NAMED_CONTROLLER, NO_PROMPT, example="staging")
async def unregister(args: Args) -> None:
    home = Home()
    account = home.read().account(args.controller)
    warning = f'This deletes your credentials for controller "{account.name}", which keeps running.'
    await confirm(warning, account.name, args.no_prompt)
    with home.edit() as known:
        known.forget(account.uuid)
    if home.controller_folder(account.uuid).exists():
        note(f"It is still on this host. To remove it: covey kill-controller {account.uuid}")


@command(
    argument("target", help="CONTROLLER, MODEL or CONTROLLER:MODEL, or - for the last one", nargs="?"),
    example="staging:default",
)
async def switch(args: Args) -> None:
    home = Home()
    if not args.target:
        print(await _current_name())
        return
    if os.environ.get("COVEY_MODEL"):
        raise Refused("cannot switch while COVEY_MODEL is set; unset it first")
    choice = await _target(home.read(), args.target)
    with home.edit() as known:
        known.switch(choice.controller, choice.model)
    note(f"Switched to {await _current_name()}")


async def _target(known: Known, target: str) -> Choice:
    if target == "-":
        if not known.previous or known.previous.controller not in known.accounts:
            raise NotFound("there is no earlier controller or model to go back to")
        return known.previous
    where, colon, name = target.rpartition(":")
    if colon and name:
        async with open_model(target) as model:
            return Choice(model.account.uuid, model.uuid)
    if colon:
        return Choice((account := known.account(where)).uuid, account.model)
    accounts = [known.accounts[uuid] for uuid in matching(target, known.names())]
    models = await search_models(known, target)
    is_name = target in (
        *(account.name for account in accounts),
        *(n for i in models for n in (i.short_name, i.name)),
    )
    if is_name:
        accounts = [account for account in accounts if account.name == target]
        models = [info for info in models if target in (info.short_name, info.name)]
    choices = {f"controller {a.name}: ({a.uuid})": Choice(a.uuid, a.model) for a in accounts}
    choices |= {candidate(info): Choice(info.controller_uuid, info.model_uuid) for info in models}
    if len(choices) > 1:
        raise ambiguous(target, list(choices))
    if not choices or (len(target) < SHORTEST_PREFIX and not is_name):
        names = list(known.names().values())
        if known.current in known.accounts:
            async with Controller(known.account()) as controller:
                names += [info.short_name for info in await controller.models()]
        raise NotFound(f'controller or model "{target}" not found{suggest(target, names)}')
    return choices.popitem()[1]


async def _current() -> dict[str, str]:
    """The model's name is the controller's to give, since anybody may rename it."""
    if os.environ.get("COVEY_MODEL"):
        async with open_model() as model:
            account, name = model.account, (await model.info()).name_for(model.account.user)
    else:
        account = Home().read().account()
        models = await _models_of(account)
        names = {info.model_uuid: info.name_for(account.user) for info in models or ()}
        name = names.get(account.model, account.model if models is None else "")
    return {"controller": account.name, "model": name, "user": account.user}


async def _current_name() -> str:
    who = await _current()
    return f"{who['controller']}:{who['model']}".rstrip(":")


@command(TABULAR)
async def whoami(args: Args) -> None:
    who = await _current()
    show(who, args.format, lambda: "\n".join(f"{key.title() + ':':<13}{value}" for key, value in who.items()))


@command(flag("--all", help="show all the details"), formats("smart", "json", "yaml"))
async def version(args: Args) -> None:
    details = {"version": VERSION, "juju-version": JUJU_VERSION}
    if AS_JUJU:
        from covey_providers.libraries import host_architecture

        details = {"version": f"{JUJU_VERSION}-genericlinux-{host_architecture()}", "covey-version": VERSION}
    if args.all:
        show(details, args.format.replace("smart", "yaml"))
    else:
        show(details["version"] if AS_JUJU else details, args.format, lambda: details["version"])
