"""What a stack's scripts call.

covey-signal HANDLE [-d JSON] is a wait handle's `curl_cli`, and takes the options that curl is given.
covey-notify INTERFACE.NOTIFICATION [NAME=VALUE...] is for a TOSCA node.
"""

import argparse
import asyncio
import os
import secrets
import sys
from pathlib import Path

import msgspec

from covey_agent import paths
from covey_agent.calls import persistently
from covey_agent.identity import connect
from covey_core.cloud import AgentConfig
from covey_core.errors import CoveyError
from covey_core.stacks.specs import Order
from covey_proto.agent_pb2 import SignalRequest
from covey_proto.agent_pb2_grpc import AgentStub

_CALL_SECONDS = 60


async def send(request: SignalRequest) -> None:
    """It reads the config anew each time, since the model may move meanwhile."""
    async with connect(msgspec.json.decode(paths.CONFIG.read_bytes(), type=AgentConfig)) as channel:
        await AgentStub(channel).Signal(request, timeout=_CALL_SECONDS)


def signal(parser: argparse.ArgumentParser) -> tuple[str, bytes]:
    parser.add_argument("handle")
    parser.add_argument("-d", "--data", "--data-binary", default="", help="JSON, @FILE or @-")
    parser.add_argument(
        "-k", "--insecure", "-s", "--silent", action="store_true", help="as for curl; needless"
    )
    args = parser.parse_args()
    if not args.data.startswith("@"):
        return args.handle, args.data.encode()
    return args.handle, sys.stdin.buffer.read() if args.data == "@-" else Path(args.data[1:]).read_bytes()


def notify(parser: argparse.ArgumentParser) -> tuple[str, bytes]:
    node = os.environ.get("COVEY_NODE")
    parser.add_argument("--node", default=node, required=not node, help="default: $COVEY_NODE")
    parser.add_argument("name", metavar="INTERFACE.NOTIFICATION")
    parser.add_argument("values", nargs="*", metavar="NAME=VALUE")
    args = parser.parse_args()
    if not all("=" in word for word in args.values):
        parser.error("each value is NAME=VALUE")
    return args.node, msgspec.json.encode(Order("", args.name, dict(w.split("=", 1) for w in args.values)))


def main() -> None:
    program = sys.argv.pop(1)
    try:
        handle, body = (notify if program == "covey-notify" else signal)(argparse.ArgumentParser(program))
        request = SignalRequest(handle=handle, id=secrets.token_hex(8), json=body)
        asyncio.run(persistently(lambda: send(request)))
    except (CoveyError, OSError, UnicodeError) as error:
        sys.exit(f"ERROR {error}")


if __name__ == "__main__":
    main()
