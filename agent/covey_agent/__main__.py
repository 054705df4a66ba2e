"""The agent process: python -m covey_agent."""

import os
import subprocess
import sys

from covey_agent import paths
from covey_system.builds import run_latest


def main() -> None:
    run_latest(paths.BUILDS)
    # A process of its own makes the key, while this one loads, and keeps 10 MB of libraries out of it.
    needs_key = not paths.SIGNING_REQUEST.exists()
    keygen = subprocess.Popen([sys.executable, "-P", "-S", "-m", "covey_agent.keygen"]) if needs_key else None
    os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"  # forks only ever lead to exec
    sys.modules["ssl"] = None  # type: ignore[assignment]  # gRPC has its own TLS, and asyncio would load 2 MB

    import asyncio
    import logging

    from covey_agent.machine import run_machine

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    if keygen and keygen.wait():
        sys.exit("cannot make the agent's key")
    asyncio.run(run_machine())


if __name__ == "__main__":
    main()
