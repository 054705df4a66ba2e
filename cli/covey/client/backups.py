"""Backing a controller up, and bringing it back on a new host."""

import asyncio
import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO

import grpc
import msgspec
from msgspec.structs import replace

from covey.client import lifecycle
from covey.client.backup_file import Sealer, unseal
from covey.client.calls import FILE_SECONDS, Report, quiet
from covey.client.clouds import LOCAL, access_to, parse_site
from covey.client.connection import Connection
from covey.client.controller import Controller
from covey.client.home import Account, Home
from covey_controller.settings import Settings
from covey_controller.store.format import refuse_newer
from covey_core.cloud import CONTROLLER_TAG, CREATION_TAG, HOST_TAG
from covey_core.errors import AlreadyExists, Invalid, Refused, Unavailable
from covey_core.routes import endpoints_of
from covey_proto import client_pb2 as pb
from covey_proto.wire import error_from
from covey_providers.contract import open_provider
from covey_system.files import sync_folder

_GLANCE_SECONDS = 3
_CONFIRM_SECONDS = 60


async def create_backup(account: Account, path: Path, passphrase: str, *, home: Home | None = None) -> None:
    """The file appears whole or not at all. It holds the controller's keys, and this account's."""
    if path.exists():
        raise AlreadyExists(f"{path} exists; choose another name")
    if not path.parent.is_dir():
        raise Invalid(f"there is no folder {path.parent}")
    async with Controller(account, home) as controller:
        await controller.connection.reach()
        with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".backup-", delete=False) as file:
            try:
                sealer = Sealer(file, passphrase)
                sealer.write(msgspec.json.encode(account) + b"\n")
                async for chunk in controller.connection.stub.CreateBackup(
                    pb.ModelRequest(), timeout=FILE_SECONDS
                ):
                    sealer.write(chunk.data)
                sealer.finish()
                file.flush()
                os.fsync(file.fileno())
                os.rename(file.name, path)
            except grpc.aio.AioRpcError as failure:
                raise error_from(failure) from None
            finally:
                Path(file.name).unlink(missing_ok=True)
    sync_folder(path.parent)


async def restore_backup(
    path: Path,
    passphrase: str,
    *,
    name: str = "",
    cloud: str = "",
    credential: str = "",
    mongo_uri: str | None = None,
    home: Home | None = None,
    report: Report = quiet,
) -> Account:
    """Returns once each model is served, or known to stay frozen. A failure leaves all as it was."""
    home = home or Home()
    with tempfile.TemporaryFile() as plain:
        report("Checking the backup")
        saved, former = _open(path, passphrase, plain)
        known = home.read().accounts.get(saved.uuid)
        account = replace(
            known or saved, registered=False, cloud=former.access.cloud.name if former.host else LOCAL
        )
        account.user, account.key, account.certificate = saved.user, saved.key, saved.certificate
        account.name = name or account.name
        if not known or account.name != known.name:
            home.read().check_free(account.name)
        await _check_stopped(known or saved, home)
        if former.host:
            if mongo_uri:
                raise Invalid("--mongo-uri goes only with the local cloud")
            await _restore_hosted(account, former, plain, cloud, credential, home, report)
        elif cloud not in ("", account.cloud) or credential:
            raise Invalid("the backup is of a local controller, so it takes no --cloud or --credential")
        else:
            await _restore_local(account, former, plain, mongo_uri, home, report)
    with home.edit() as edited:
        edited.accounts[account.uuid] = account
        edited.switch(account.uuid)
    report("Asking the clouds which models are still this controller's")
    await _until_confirmed(account, home)
    return account


def _open(path: Path, passphrase: str, plain: IO[bytes]) -> tuple[Account, Settings]:
    try:
        with path.open("rb") as file:
            unseal(file, passphrase, plain)
    except (Invalid, OSError) as error:
        raise Invalid(f"cannot restore {path}: {getattr(error, 'strerror', error)}") from None
    plain.seek(0)
    account = plain.readline()
    version, settings = msgspec.json.decode(plain.readline(), type=tuple[int, msgspec.Raw])
    refuse_newer("the backup", version)
    return msgspec.json.decode(account, type=Account), msgspec.json.decode(settings, type=Settings)


async def _check_stopped(account: Account, home: Home) -> None:
    """Two of one controller would fight over its machines."""
    connection = Connection(account, home)
    try:
        await connection.reach(_GLANCE_SECONDS)
    except Unavailable:
        return
    finally:
        await connection.close()
    raise Refused(
        f'controller "{account.name}" is still running, at {account.api_endpoints[0]}; stop it first'
    )


async def _restore_local(
    account: Account, former: Settings, dump: IO[bytes], mongo_uri: str | None, home: Home, report: Report
) -> None:
    local = lifecycle.local_controller(home, account.uuid, report)
    if local.folder.exists():
        raise Refused(
            f"the controller is still in {local.folder}; to replace it, run `covey stop-controller "
            f"{account.name} --keep-machines` and move that folder away. "
            "kill-controller would delete its machines"
        )
    try:
        settings = await local.restore(former, dump, mongo_uri)
        account.endpoints = endpoints_of([settings.door], ["127.0.0.1"])
        await lifecycle.until_serving(account, home, local)
    except BaseException:
        await local.destroy(keep_machines=True)
        raise


async def _restore_hosted(
    account: Account,
    former: Settings,
    dump: IO[bytes],
    cloud: str,
    credential: str,
    home: Home,
    report: Report,
) -> None:
    from covey_controller.hosting import bootstrap as hosting

    site = account.site or former.access.site
    if cloud.partition("/")[0] not in ("", site.cloud):
        raise Invalid(f'the controller ran on "{site.cloud}"; restore it there, then migrate its models')
    site = parse_site(cloud, site.credential) if cloud else site
    access = access_to(home, replace(site, credential=credential or site.credential))
    own = {CONTROLLER_TAG: account.uuid, HOST_TAG: "true"}
    async with open_provider(access) as provider:
        await provider.attach(account.uuid)
        for old in (one for one in await provider.resources(own) if one.kind == "machine"):
            raise Refused(f"the controller's machine {old.id} still exists, and could start; delete it first")
        creation = os.urandom(16).hex()
        try:
            settings = await hosting.restore(provider, former, dump, creation, report)
            assert settings.host
            account.endpoints = endpoints_of([settings.door], [settings.host.instance.reachable_at])
            others = (one for one in account.sites if one not in (account.site, access.site))
            account.site, account.sites = access.site, [access.site, *others]
            await lifecycle.until_serving(account, home, None)
        except BaseException:
            await provider.sweep(own | {CREATION_TAG: creation})
            raise


async def _until_confirmed(account: Account, home: Home) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(_CONFIRM_SECONDS), Controller(account, home) as controller:
            while any(
                m.status.current == "frozen" and not m.status.message for m in await controller.models()
            ):
                await asyncio.sleep(0.05)
