"""A controller's own MongoDB: a replica set of one, on loopback, that always asks for a password."""

import asyncio
import json
import secrets
import socket
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pymongo import AsyncMongoClient
from pymongo.errors import PyMongoError

from covey_controller.store.database import connect
from covey_core.errors import CoveyError, Invalid
from covey_system.files import write_durably
from covey_system.processes import Process, last_lines, start_daemon, stop_daemon
from covey_system.programs import Program

MONGOD = Program("mongod", (8, 0), "mongodb=8.0", "MongoDB's Server Side Public License")

_USER = "covey"
_START_SECONDS = 120
_CHECK_SECONDS = 0.02
_OLDEST_WIRE_VERSION = 25  # MongoDB 8.0


def new_uri(port: int) -> str:
    return f"mongodb://{_USER}:{secrets.token_urlsafe(24)}@127.0.0.1:{port}/?directConnection=true"


class Mongod:
    def __init__(self, folder: Path, uri: str) -> None:
        self._folder = folder
        self._uri = urlsplit(uri)
        self._pid_file = folder / "mongod.pid"
        self._log = folder / "mongod.log"

    @property
    def process(self) -> Process | None:
        return Process.running(self._pid_file)

    @property
    def options(self) -> list[str | Path]:
        return [
            *("--dbpath", self._folder / "data", "--keyFile", self._folder / "key", "--replSet", "covey"),
            *("--bind_ip", "127.0.0.1", "--port", str(self._uri.port), "--nounixsocket", "--quiet"),
            *("--wiredTigerCacheSizeGB", "1", "--oplogSize", "256"),
            *("--setParameter", "diagnosticDataCollectionEnabled=false"),
            # With one member, there is nobody to wait for when stopping.
            *("--setParameter", "shutdownTimeoutMillisForSignaledShutdown=0"),
        ]

    async def create(self, program: Path) -> None:
        (self._folder / "data").mkdir(parents=True)
        write_durably(self._folder / "key", secrets.token_hex(64).encode())
        await self.start(program)
        # Until the first user exists, MongoDB lets loopback do these two things and nothing else.
        client: AsyncMongoClient[Any] = AsyncMongoClient("127.0.0.1", self._uri.port, directConnection=True)
        async with client:
            members = [{"_id": 0, "host": f"127.0.0.1:{self._uri.port}"}]
            await client.admin.command("replSetInitiate", {"_id": "covey", "members": members})

            async def is_primary() -> bool:
                return bool((await client.admin.command("hello"))["isWritablePrimary"])

            await self._until(is_primary)
            await client.admin.command(
                "createUser", _USER, pwd=self._uri.password, roles=["root"], mechanisms=["SCRAM-SHA-256"]
            )

    async def start(self, program: Path) -> None:
        if not self.process:
            self._log.write_bytes(b"")
            start_daemon([program, *self.options], self._pid_file, self._log)

        async def is_listening() -> bool:
            with socket.socket() as probe:
                return not probe.connect_ex(("127.0.0.1", self._uri.port))

        await self._until(is_listening)

    def stop(self, grace: float) -> None:
        stop_daemon(self._pid_file, grace)

    async def _until(self, condition: Callable[[], Awaitable[bool]]) -> None:
        for _ in range(int(_START_SECONDS / _CHECK_SECONDS)):
            if not self.process:
                break
            if await condition():
                return
            await asyncio.sleep(_CHECK_SECONDS)
        raise CoveyError(f"mongod did not start: {self._complaint()}")

    def _complaint(self) -> str:
        for line in self._log.read_text(errors="replace").splitlines():
            if line.startswith("{") and (entry := json.loads(line))["s"] in "EF":
                return f"{entry['msg']} {entry.get('attr', '')}"
        return last_lines(self._log, 2) or "it gave no reason; MongoDB needs a processor with AVX or ARMv8.2"


async def check_users_own(uri: str, database: str) -> None:
    """Refuses, before anything is made, a MongoDB that the controller could not rely on."""
    try:
        async with connect(uri, database, patience=5).client as client:
            hello = await client.admin.command("hello")
            signed_in = (await client.admin.command("connectionStatus"))["authInfo"]["authenticatedUsers"]
            collections = await client[database].list_collection_names()
    except (PyMongoError, ValueError) as error:
        raise Invalid(f"cannot use --mongo-uri: {str(error).partition(', Timeout:')[0]}") from error
    if "setName" not in hello:
        raise Invalid("--mongo-uri must lead to a replica set, for transactions; one member is enough")
    if hello["maxWireVersion"] < _OLDEST_WIRE_VERSION:
        raise Invalid("--mongo-uri must lead to MongoDB 8.0 or later")
    if not signed_in:
        raise Invalid("--mongo-uri must authenticate: add a user, as in mongodb://USER:PASSWORD@HOST/")
    if collections:
        raise Invalid(f"--mongo-uri already has the database {database}; drop it first, if its data may go")
