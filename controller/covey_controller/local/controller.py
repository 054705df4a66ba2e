"""A controller that runs on this host, from a folder of its own."""

import asyncio
import os
import shutil
import sys
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from typing import IO

from msgspec.structs import replace
from pymongo.errors import PyMongoError

from covey_controller import pki
from covey_controller.local import mongod
from covey_controller.local.ports import free_ports, is_free
from covey_controller.settings import Settings, database_name, new_settings
from covey_controller.store.database import connect
from covey_controller.store.dump import DUMP_NAME
from covey_core.cloud import CONTROLLER_TAG, Cloud, CloudAccess
from covey_core.errors import CoveyError
from covey_providers.contract import open_provider
from covey_system.files import locked, remove_tree
from covey_system.processes import Process, last_lines, start_daemon, stop_daemon
from covey_system.programs import Report

_STOP_SECONDS = 20


class LocalController:
    def __init__(self, folder: Path, cloud: Cloud, report: Report) -> None:
        self.folder = folder
        self.uuid = folder.name
        self._provider = open_provider(CloudAccess(cloud))
        self._report = report
        self._settings_file = folder / "settings.json"
        self._pid_file = folder / "controller.pid"
        self._log = folder / "controller.log"

    async def create(self, mongo_uri: str | None) -> tuple[Settings, pki.KeyPair]:
        """Starts a new controller. Returns its settings and its administrator's credentials."""
        settings, admin = new_settings(self.uuid, self._provider.access, "", True, "", free_ports(3))
        return await self._set_up(settings, mongo_uri), admin

    async def restore(self, former: Settings, dump: IO[bytes], mongo_uri: str | None) -> Settings:
        """On the same ports, if they are free, so that agents and other users find it as it was."""
        ports = former.api_port, former.enrolment_port, former.download_port
        settings = former.moved(self._provider.access, ports if all(map(is_free, ports)) else free_ports(3))
        return await self._set_up(settings, mongo_uri, dump)

    async def _set_up(
        self, settings: Settings, mongo_uri: str | None, dump: IO[bytes] | None = None
    ) -> Settings:
        if mongo_uri:
            await mongod.check_users_own(mongo_uri, database_name(self.uuid))
        program = None if mongo_uri else await asyncio.to_thread(mongod.MONGOD.find, self._report)
        self.folder.mkdir(mode=0o700, parents=True)
        if dump:
            with (self.folder / DUMP_NAME).open("wb") as file:
                shutil.copyfileobj(dump, file)
                file.flush()
                os.fsync(file.fileno())
        taken = settings.api_port, settings.enrolment_port, settings.download_port
        uri = mongo_uri or mongod.new_uri(next(port for port in free_ports(4) if port not in taken))
        settings = replace(
            settings, mongo_uri=uri, own_mongod=not mongo_uri, host_address=await self._attach()
        )
        settings.save(self._settings_file)
        if program:
            self._report("Starting MongoDB")
            await self._mongod(settings).create(program)
        self._launch()
        return settings

    async def start(self) -> None:
        """Starts whatever is not running. The controller then starts its machines."""
        async with self._exclusive():
            settings = Settings.load(self._settings_file)
            await self._attach()
            if settings.own_mongod:
                self._report("Starting MongoDB")
                await self._mongod(settings).start(await asyncio.to_thread(mongod.MONGOD.find, self._report))
            self._launch()

    def check_running(self) -> None:
        if not Process.running(self._pid_file):
            raise CoveyError(f"the controller stopped while starting: {self.last_words()}")

    def last_words(self) -> str:
        return last_lines(self._log, 1)

    async def stop(self, machines: bool) -> None:
        async with self._exclusive():
            stop_daemon(self._pid_file, _STOP_SECONDS)
            if machines:
                resources = await self._provider.resources({CONTROLLER_TAG: self.uuid})
                await asyncio.gather(
                    *(self._provider.suspend(r.id) for r in resources if r.kind == "machine")
                )
            self._mongod(Settings.load(self._settings_file)).stop(_STOP_SECONDS)

    def halt(self) -> None:
        """Ends the controller's process, so that it makes nothing more on any cloud."""
        stop_daemon(self._pid_file)

    async def destroy(self, keep_data: bool = False, keep_machines: bool = False) -> None:
        """Removes all that the controller made, by its tags, however little of it exists or works."""
        async with self._exclusive():
            stop_daemon(self._pid_file)
            if not keep_machines:
                await self._provider.sweep({CONTROLLER_TAG: self.uuid}, keep_data)
            await self._provider.detach(self.uuid)
            if self._settings_file.exists():
                settings = Settings.load(self._settings_file)
                if settings.own_mongod:
                    self._mongod(settings).stop(grace=0)
                else:
                    await self._drop_database(settings)
            remove_tree(self.folder)

    @asynccontextmanager
    async def _exclusive(self) -> AsyncIterator[None]:
        """Two commands at once would each start a process, and only one pid would be kept."""
        with ExitStack() as stack:
            await asyncio.to_thread(stack.enter_context, locked(self.folder))
            yield

    async def _attach(self) -> str:
        for program in self._provider.programs():
            await asyncio.to_thread(program.find, self._report)
        return await self._provider.attach(self.uuid)

    def _launch(self) -> None:
        if not Process.running(self._pid_file):
            self._report("Starting the controller")
            command = [sys.executable, "-P", "-m", "covey_controller", str(self._settings_file)]
            # It forks only to run other programs, for which gRPC's fork handlers are needless and noisy.
            env = {**os.environ, "GRPC_ENABLE_FORK_SUPPORT": "0"}
            start_daemon(command, self._pid_file, self._log, env=env)

    def _mongod(self, settings: Settings) -> mongod.Mongod:
        return mongod.Mongod(self.folder / "mongodb", settings.mongo_uri)

    async def _drop_database(self, settings: Settings) -> None:
        database = connect(settings.mongo_uri, settings.database, patience=5)
        try:
            async with database.client:
                async for lease in database.leases.find():
                    await database.client.admin.command("killSessions", [lease["writer"]])
                for collection in await database.list_collection_names():
                    await database.drop_collection(collection)
        except PyMongoError as error:
            self._report(f"Could not drop the database {settings.database}; drop it yourself: {error}")
