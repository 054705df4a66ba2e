"""covey-signal HANDLE [-d JSON]: what a wait handle's `curl_cli` names.

It takes the options that curl is given.
"""

import argparse
import asyncio
import secrets
import sys
from pathlib import Path

import msgspec

from covey_agent import paths
from covey_agent.calls import persistently
from covey_agent.identity import connect
from covey_core.cloud import AgentConfig
from covey_core.errors import CoveyError
from covey_proto.agent_pb2 import SignalRequest
from covey_proto.agent_pb2_grpc import AgentStub

_CALL_SECONDS = 60


async def send(request: SignalRequest) -> None:
    """It reads the config anew each time, since the model may move meanwhile."""
    async with connect(msgspec.json.decode(paths.CONFIG.read_bytes(), type=AgentConfig)) as channel:
        await AgentStub(channel).Signal(request, timeout=_CALL_SECONDS)


def main() -> None:
    parser = argparse.ArgumentParser("covey-signal")
    parser.add_argument("handle")
    parser.add_argument("-d", "--data", "--data-binary", default="", help="JSON, @FILE or @-")
    parser.add_argument(
        "-k", "--insecure", "-s", "--silent", action="store_true", help="as for curl; needless"
    )
    args = parser.parse_args()
    try:
        file = args.data[1:] if args.data.startswith("@") else ""
        body = (
            sys.stdin.buffer.read()
            if file == "-"
            else Path(file).read_bytes()
            if file
            else args.data.encode()
        )
        request = SignalRequest(handle=args.handle, id=secrets.token_hex(8), json=body)
        asyncio.run(persistently(lambda: send(request)))
    except (CoveyError, OSError) as error:
        sys.exit(f"ERROR {error}")


if __name__ == "__main__":
    main()
