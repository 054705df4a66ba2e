"""A controller in the test's own process, on real ports and a real MongoDB, so that tests can look inside."""

import asyncio
import uuid
from contextlib import asynccontextmanager
from typing import NamedTuple

from benchmarks.simulated import Fleet
from prometheus_client.parser import text_string_to_metric_families

from covey.client import Controller, Home
from covey.client.home import Account
from covey_controller.api.server import Server
from covey_controller.local.ports import free_ports
from covey_controller.runtime import Runtime
from covey_controller.settings import new_settings
from covey_core.cloud import Cloud, CloudAccess
from covey_proto.wire import open_channel
from covey_providers.contract import open_provider


class Served(NamedTuple):
    server: Server
    runtime: Runtime
    controller: Controller
    fleet: Fleet

    def channel(self, holder):
        """With the certificate of a simulated agent, or of an account."""
        pems = (pem if isinstance(pem, bytes) else pem.encode() for pem in (holder.key, holder.certificate))
        return open_channel(self.fleet.route.addresses, self.fleet.route.ca_certificate.encode(), *pems)

    async def get(self, path, source="127.0.0.1"):
        port = self.runtime.settings.download_port
        reader, writer = await asyncio.open_connection("127.0.0.1", port, local_addr=(source, 0))
        try:
            writer.write(f"GET {path} HTTP/1.1\r\n\r\n".encode())
            head, _, body = (await reader.read()).decode().partition("\r\n\r\n")
        finally:
            writer.close()
        return int(head.split()[1]), body

    async def metrics(self):
        """By name, and the values of its labels."""
        families = text_string_to_metric_families((await self.get("/metrics"))[1])
        return {" ".join((s.name, *s.labels.values())): s.value for one in families for s in one.samples}


@asynccontextmanager
async def serving(database, folder):
    access = CloudAccess(Cloud("ssh", "ssh"))
    settings, admin = new_settings(str(uuid.uuid4()), access, "", False, "127.0.0.1", free_ports(3))
    server, ready, fleet = Server(settings), asyncio.Event(), Fleet(settings)
    runtime = server.runtime = server.next_runtime = Runtime(
        settings, database, open_provider, server.listen_on
    )
    account = Account(settings.uuid, "own", "ssh", "admin", fleet.route.addresses, settings.ca_certificate)
    account.key, account.certificate = admin
    await server.start()
    running = asyncio.create_task(runtime.run(ready.set))
    try:
        await ready.wait()
        async with Controller(account, Home(folder)) as controller, fleet:
            yield Served(server, runtime, controller, fleet)
        assert not running.done()
    finally:
        await server.stop()
        running.cancel()
        await asyncio.gather(running, return_exceptions=True)
