"""Asks a node on this host whether it is serving: python -m covey_controller.probe SETTINGS_FILE."""

import asyncio
import sys
from pathlib import Path

import grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from covey_controller.settings import Settings, load_or_exit
from covey_proto.wire import open_channel

_PATIENCE_SECONDS = 5


async def state_of(settings: Settings) -> str:
    async with open_channel(
        [f"127.0.0.1:{settings.enrolment_port}"], settings.ca_certificate.encode()
    ) as line:
        try:
            reply = await HealthStub(line).Check(HealthCheckRequest(), timeout=_PATIENCE_SECONDS)
        except grpc.aio.AioRpcError as failure:
            return f"no answer: {failure.details()}"
    return str(HealthCheckResponse.ServingStatus.Name(reply.status))


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit("usage: python -m covey_controller.probe SETTINGS_FILE")
    settings = load_or_exit(Path(sys.argv[1]))
    print(state := asyncio.run(state_of(settings)))
    sys.exit(state != "SERVING")


if __name__ == "__main__":
    main()
