"""Commands that back up, restore and upgrade."""

import asyncio
import getpass
import sys
import time
from pathlib import Path

from covey.client import Controller, Home, open_controller, open_model
from covey.client.opening import chosen_account
from covey.commands.command import (
    CONTROLLER,
    CREDENTIAL,
    MODEL,
    Args,
    BadUsage,
    argument,
    command,
    duration,
    flag,
    read_file,
)
from covey.commands.output import note, progress
from covey_core import VERSION
from covey_core.errors import Invalid, abridge

_PASSPHRASE = argument(
    "--passphrase-file", help="its first line is the passphrase; default: ask on the terminal", metavar="FILE"
)
_DRY_RUN = flag("--dry-run", help="say what would be upgraded, and do nothing")


async def _passphrase(args: Args, twice: bool = False) -> str:
    if args.passphrase_file:
        try:
            return next(iter(read_file(args.passphrase_file).decode("utf-8-sig").splitlines()), "")
        except UnicodeError:
            raise Invalid(f"{args.passphrase_file} is not UTF-8 text") from None
    if not sys.stdin.isatty():
        raise BadUsage("there is no terminal on which to ask for the passphrase; give --passphrase-file")
    passphrase = await asyncio.to_thread(getpass.getpass, "Passphrase: ")
    if twice and passphrase != await asyncio.to_thread(getpass.getpass, "Again: "):
        raise Invalid("the two passphrases differ")
    return passphrase


@command(
    argument("--filename", help="default: covey-backup-NAME-TIME.bin", type=Path),
    _PASSPHRASE,
    CONTROLLER,
    example="--filename staging.bin",
)
async def create_backup(args: Args) -> None:
    from covey.client import backups

    account = chosen_account(Home().read(), args.controller)
    path = args.filename or Path(
        f"covey-backup-{account.name}-{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}.bin"
    )
    await backups.create_backup(account, path, await _passphrase(args, twice=True))
    print(path)


@command(
    argument("file", help="from create-backup", type=Path),
    _PASSPHRASE,
    argument("--name", help="what to call the controller; default: as before", default=""),
    argument("--cloud", help="another region, or for ssh a new host", default="", metavar="CLOUD/REGION"),
    CREDENTIAL,
    argument("--mongo-uri", help="use this MongoDB replica set instead of starting one", metavar="URI"),
    example="staging.bin",
)
async def restore_backup(args: Args) -> None:
    from covey.client import backups

    options = {name: getattr(args, name) for name in ("name", "cloud", "credential", "mongo_uri")}
    account = await backups.restore_backup(args.file, await _passphrase(args), report=progress, **options)
    note(f'Controller "{account.name}" is running')
    async with Controller(account) as controller:
        frozen = [info for info in await controller.models() if info.status.current == "frozen"]
        for info in frozen:
            note(f'Model "{info.name}" stays frozen: {info.status.message or "its cloud is being asked"}')
        if frozen:
            note("For each, `covey claim-model` wakes it, and `covey claim-model --drop` lets it go")
        if not any("cannot be asked" in info.status.message for info in frozen):
            for one in await controller.cloud_resources(orphans=True):
                note(f"Newer than the backup, and left alone: {one.kind} {one.id}")


@command(_DRY_RUN, CONTROLLER)
async def upgrade_controller(args: Args) -> None:
    from covey.client import upgrades

    async with open_controller(args.controller) as controller:
        is_new = await upgrades.upgrade_controller(controller, dry_run=args.dry_run, report=progress)
    state = "already runs" if not is_new else "would be upgraded to" if args.dry_run else "now runs"
    note(f'Controller "{controller.name}" {state} {VERSION} (build {upgrades.own_build()})')
    if is_new and not args.dry_run:
        note("Upgrade each model's agents with `covey upgrade-model`")


@command(_DRY_RUN, duration("--timeout", help="how long to wait", default="30m"), MODEL)
async def upgrade_model(args: Args) -> None:
    from covey.client import upgrades

    async with open_model(args.model) as model:
        builds = await (
            upgrades.agent_builds(model) if args.dry_run else upgrades.upgrade_model(model, args.timeout)
        )
    if behind := [id for id, build in builds.running.items() if build != builds.offered]:
        when = "would be upgraded" if args.dry_run else "are away, and will upgrade when they are back"
        note(f"The agents of these machines {when}: {abridge(behind)}")
    else:
        note(f"Every agent runs the controller's build {builds.offered}")
