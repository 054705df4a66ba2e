"""The controller process: python -m covey_controller SETTINGS_FILE."""

import asyncio
import signal
import sys
from contextlib import suppress
from pathlib import Path

import structlog
import uvloop
from msgspec.structs import replace
from pymongo.errors import PyMongoError

from covey_controller import logs
from covey_controller.api.server import Server
from covey_controller.local import mongod
from covey_controller.local.node import LocalNode
from covey_controller.runtime import Runtime
from covey_controller.settings import Settings, load_or_exit
from covey_controller.store import dump
from covey_controller.store.database import connect
from covey_controller.tuning import tune
from covey_core.errors import CoveyError, Unavailable
from covey_providers.contract import open_provider
from covey_system.builds import AGENT_PACKAGES, CONTROLLER_PACKAGES, build_of, run_latest
from covey_system.files import sync_folder

_RESTART_SECONDS = 0.2
_RESTORE_PATIENCE_SECONDS = 120

log = structlog.get_logger()


async def restore(settings: Settings, file: Path) -> None:
    database = connect(settings.mongo_uri, settings.database, patience=_RESTORE_PATIENCE_SECONDS)
    async with database.client:
        with file.open("rb") as documents:
            await dump.load(database, documents, settings.node)
    file.unlink()
    sync_folder(file.parent)  # or after a power cut it could be loaded again, over newer records


async def remember_members(node: LocalNode, server: Server) -> None:
    """So that it finds the database after a restart, even if its own member is down."""
    settings = node.settings
    while replica := settings.replica:
        await asyncio.sleep(1)
        peers = server.runtime.store.lease.members if server.runtime else []
        if peers and (seeds := tuple(peer.card.member for peer in peers)) != replica.seeds:
            with suppress(OSError):  # a full disk is no reason to stop
                (updated := replace(settings, replica=replace(replica, seeds=seeds))).save(node.settings_file)
                settings = updated


async def serve(node: LocalNode) -> None:
    settings, folder = node.settings, node.folder
    main = asyncio.current_task()
    assert main
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, main.cancel)
    if (folder / dump.DUMP_NAME).exists():
        await restore(settings, folder / dump.DUMP_NAME)
    if settings.addresses and not settings.own_mongod:  # nobody has looked at it from here yet
        await mongod.check_users_own(settings.mongo_uri, settings.database, is_new=False)
    server = Server(settings)
    await server.start()
    remembering = asyncio.create_task(remember_members(node, server), name="remember members")
    try:
        while True:
            # A new client each time, so that nothing of a failed runtime can still write.
            database = node.connect()
            runtime = server.next_runtime = Runtime(settings, database, open_provider, server.listen_on)

            def ready(runtime: Runtime = runtime) -> None:
                server.runtime = runtime
                log.info("serving", controller=settings.uuid, models=len(runtime.models))

            try:
                await runtime.run(ready)
            except* (PyMongoError, Unavailable) as failure:
                log.warning("lost the store; reloading", error=str(failure.exceptions[0]))
            finally:
                server.runtime = None
                if main.cancelling():  # it has stopped acting, so the other nodes need not wait
                    with suppress(PyMongoError):
                        await runtime.store.lease.give_up()
                with suppress(PyMongoError, TimeoutError):
                    await asyncio.wait_for(database.client.close(), 1)
            await asyncio.sleep(_RESTART_SECONDS)
    finally:
        remembering.cancel()
        await server.stop()


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit("usage: python -m covey_controller SETTINGS_FILE (see `covey help prepare-controller`)")
    file = Path(sys.argv[1]).absolute()
    run_latest(file.with_name("builds"))
    for packages in (AGENT_PACKAGES, CONTROLLER_PACKAGES):
        build_of(packages)
    settings = load_or_exit(file)
    tune()
    logs.configure(settings.uuid, settings.node)
    try:
        with suppress(asyncio.CancelledError):
            uvloop.run(serve(LocalNode(file)))
    except CoveyError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
