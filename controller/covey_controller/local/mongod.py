"""A controller's own MongoDB: it always asks for a password.

Alone, it is a replica set of one, on loopback. As one of several members it speaks only TLS, and both ends
of each connection show a certificate.
"""

import asyncio
import json
import secrets
import socket
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from pymongo import AsyncMongoClient
from pymongo.errors import PyMongoError

from covey_controller.local.member_tls import member_pem
from covey_controller.pki import KeyPair
from covey_controller.settings import Replica
from covey_controller.store.database import connect
from covey_core.errors import CoveyError, Invalid
from covey_system.files import write_durably
from covey_system.processes import Process, last_lines, start_daemon, stop_daemon
from covey_system.programs import Program

MONGOD = Program("mongod", (8, 0), "mongodb=8.0", "MongoDB's Server Side Public License")

_USER = _SET = "covey"
_START_SECONDS = 120
_CHECK_SECONDS = 0.02
_OLDEST_WIRE_VERSION = 25  # MongoDB 8.0


def new_uri(port: int) -> str:
    return f"mongodb://{_USER}:{secrets.token_urlsafe(24)}@127.0.0.1:{port}/?directConnection=true"


def uri_at(uri: str, host: str, port: int = 0) -> str:
    """For another member, with the same password."""
    parts = urlsplit(uri)
    return parts._replace(netloc=f"{_USER}:{parts.password}@{host}:{port or parts.port}").geturl()


class Mongod:
    def __init__(self, folder: Path, uri: str, replica: Replica | None = None) -> None:
        self.key_file = folder / "key"
        self._folder = folder
        self._uri = urlsplit(uri)
        self._host = self._uri.hostname or ""
        self._replica = replica
        self._tls = {"tlsCAFile": folder / "ca.pem", "tlsCertificateKeyFile": folder / "member.pem"}
        self._pid_file = folder / "mongod.pid"
        self._log = folder / "mongod.log"

    @property
    def process(self) -> Process | None:
        return Process.running(self._pid_file)

    @property
    def own_uri(self) -> str:
        """To this member of several, whatever its state."""
        return self._uri_to([], directConnection="true")

    @property
    def set_uri(self) -> str:
        return self._uri_to(self._replica.seeds if self._replica else (), replicaSet=_SET)

    @property
    def options(self) -> list[str | Path]:
        tls = [f"--{name}={value}" for name, value in {"tlsMode": "requireTLS", **self._tls}.items()]
        # The first member knows itself by its loopback address until it is renamed.
        hosts = ",".join(dict.fromkeys(("127.0.0.1", self._host)))
        return [
            *(tls if self._replica else ()),
            *("--dbpath", self._folder / "data", "--keyFile", self.key_file, "--replSet", _SET),
            *("--bind_ip", hosts, "--port", str(self._uri.port), "--nounixsocket", "--quiet"),
            *("--wiredTigerCacheSizeGB", "1", "--oplogSize", "256"),
            *("--setParameter", "diagnosticDataCollectionEnabled=false"),
            # No client is worth waiting for when stopping.
            *("--setParameter", "shutdownTimeoutMillisForSignaledShutdown=0"),
        ]

    def furnish(self) -> None:
        """Writes what one of several members needs. If it has no data, it copies the others'."""
        replica = self._replica
        assert replica
        (self._folder / "data").mkdir(parents=True, exist_ok=True)
        own = member_pem(KeyPair(replica.ca_key, replica.ca_certificate), self._host)
        files = self.key_file, *self._tls.values()
        for file, text in zip(files, (replica.member_key, replica.ca_certificate, own), strict=True):
            write_durably(file, text.encode())

    async def create(self, program: Path) -> None:
        (self._folder / "data").mkdir(parents=True)
        write_durably(self.key_file, secrets.token_hex(64).encode())
        await self.start(program)
        # Until the first user exists, MongoDB lets loopback do these two things and nothing else.
        client: AsyncMongoClient[Any] = AsyncMongoClient("127.0.0.1", self._uri.port, directConnection=True)
        async with client:
            members = [{"_id": 0, "host": f"127.0.0.1:{self._uri.port}"}]
            await client.admin.command("replSetInitiate", {"_id": _SET, "members": members})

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
                return not probe.connect_ex((self._host, self._uri.port))

        await self._until(is_listening)

    def stop(self, grace: float) -> None:
        stop_daemon(self._pid_file, grace)

    def _uri_to(self, others: Iterable[str], **options: str) -> str:
        user, _, own = self._uri.netloc.rpartition("@")
        query = urlencode({"tls": "true", **self._tls, **options}, quote_via=quote)
        return f"mongodb://{user}@{','.join(dict.fromkeys((own, *others)))}/?{query}"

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


async def check_users_own(uri: str, database: str, is_new: bool = True) -> None:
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
    if collections and is_new:
        raise Invalid(f"--mongo-uri already has the database {database}; drop it first, if its data may go")
