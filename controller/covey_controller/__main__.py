"""The controller process: python -m covey_controller SETTINGS_FILE."""

import asyncio
import signal
import sys
from contextlib import suppress
from pathlib import Path

import structlog
import uvloop
from pymongo.errors import PyMongoError

from covey_controller.api.server import Server
from covey_controller.runtime import Runtime
from covey_controller.settings import Settings
from covey_controller.store import dump
from covey_controller.store.database import connect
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


async def serve(settings: Settings, folder: Path) -> None:
    main = asyncio.current_task()
    assert main
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, main.cancel)
    if (folder / dump.DUMP_NAME).exists():
        await restore(settings, folder / dump.DUMP_NAME)
    server = Server(settings)
    await server.start()
    try:
        while True:
            # A new client each time, so that nothing of a failed runtime can still write.
            database = connect(settings.mongo_uri, settings.database)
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
                with suppress(PyMongoError, TimeoutError):
                    await asyncio.wait_for(database.client.close(), 1)
            await asyncio.sleep(_RESTART_SECONDS)
    finally:
        await server.stop()


def main() -> None:
    file = Path(sys.argv[1])
    run_latest(file.with_name("builds"))
    for packages in (AGENT_PACKAGES, CONTROLLER_PACKAGES):
        build_of(packages)
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper("iso"),
            structlog.processors.format_exc_info,
            structlog.processors.JSONRenderer(),
        ]
    )
    try:
        with suppress(asyncio.CancelledError):
            uvloop.run(serve(Settings.load(file), file.parent))
    except CoveyError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
