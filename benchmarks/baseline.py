"""What group commit is measured against: a server that makes one journalled majority write for each call.

python -m benchmarks.baseline SETTINGS_FILE. It has the controller's MongoDB, TLS and event loop, and
prints its port.
"""

import sys
from pathlib import Path

import grpc
import uvloop

from covey_controller.pki import Authority
from covey_controller.settings import Settings
from covey_controller.store.database import connect

METHOD = "/Baseline/Commit"


async def serve(settings: Settings) -> None:
    records = connect(settings.mongo_uri, "baseline").records

    async def commit(request: bytes, context: object) -> bytes:
        unit, _, json = request.decode().partition(" ")
        await records.replace_one({"_id": unit}, {"json": json}, upsert=True)
        return b""

    _, service, method = METHOD.split("/")
    handlers = {method: grpc.unary_unary_rpc_method_handler(commit)}
    server = grpc.aio.server(handlers=[grpc.method_handlers_generic_handler(service, handlers)])
    key, certificate = Authority(settings.ca_key, settings.ca_certificate).issue_server()
    credentials = grpc.ssl_server_credentials(
        [(key.encode(), certificate.encode())], settings.ca_certificate.encode(), require_client_auth=True
    )
    port = server.add_secure_port("127.0.0.1:0", credentials)
    await server.start()
    print(port, flush=True)
    await server.wait_for_termination()


if __name__ == "__main__":
    uvloop.run(serve(Settings.load(Path(sys.argv[1]))))
