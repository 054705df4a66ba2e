"""One node of a controller on this host: a folder with its settings, its process, and perhaps a mongod."""

import os
import sys
from pathlib import Path

from msgspec.structs import replace

from covey_controller import pki
from covey_controller.local.mongod import Mongod, uri_at
from covey_controller.settings import Replica, Settings
from covey_controller.store import replicas
from covey_controller.store.database import Database, connect
from covey_core.errors import CoveyError
from covey_system.processes import Process, last_lines, start_daemon, stop_daemon

STOP_SECONDS = 20


class LocalNode:
    def __init__(self, settings_file: Path) -> None:
        self.folder = settings_file.parent
        self.settings_file = settings_file
        self.pid_file = self.folder / "controller.pid"
        self.log = self.folder / "controller.log"

    @property
    def settings(self) -> Settings:
        return Settings.load(self.settings_file)

    @property
    def mongod(self) -> Mongod:
        settings = self.settings
        return Mongod(self.folder / "mongodb", settings.mongo_uri, settings.replica)

    def connect(self, patience: float = 10) -> Database:
        settings = self.settings
        uri = self.mongod.set_uri if settings.replica else settings.mongo_uri
        return connect(uri, settings.database, patience)

    def launch(self) -> None:
        if not Process.running(self.pid_file):
            command = [sys.executable, "-P", "-m", "covey_controller", str(self.settings_file)]
            # It forks only to run other programs, for which gRPC's fork handlers are needless and noisy.
            env = {**os.environ, "GRPC_ENABLE_FORK_SUPPORT": "0"}
            start_daemon(command, self.pid_file, self.log, env=env)

    def halt(self, grace: float = 0) -> None:
        stop_daemon(self.pid_file, grace)

    def check_running(self) -> None:
        if not Process.running(self.pid_file):
            raise CoveyError(f"the controller stopped while starting: {self.last_words()}")

    def last_words(self) -> str:
        return last_lines(self.log, 1)

    async def widen(self, program: Path, host: str) -> None:
        """Opens its stopped mongod to other members, at the host and over TLS. It is harmless to repeat."""
        settings = self.settings
        if not settings.replica:
            authority = pki.new_authority(f"database of {settings.uuid}")
            replica = Replica(*authority, member_key=self.mongod.key_file.read_text())
            settings = replace(settings, replica=replica, mongo_uri=uri_at(settings.mongo_uri, host))
            Mongod(self.folder / "mongodb", settings.mongo_uri, replica).furnish()
            settings.save(self.settings_file)
        await self.mongod.start(program)
        database = connect(self.mongod.own_uri, settings.database)
        async with database.client:
            await replicas.rename_only_member(database, settings.member)
