"""The machine's half: python -m covey_controller.hosting.install, once its settings are in place.

With `widen ADDRESS`, it opens the database of a running controller to other nodes.
"""

import asyncio
import subprocess
import sys
from pathlib import Path

from msgspec.structs import replace
from pymongo.errors import PyMongoError

from covey_controller.local.node import LocalNode
from covey_core.errors import CoveyError
from covey_providers.user_data import HOME, RUNTIME

SETTINGS = Path(HOME, "controller/settings.json")
_MONGOD = Path(RUNTIME, "programs/mongod/bin/mongod")
_STOP_SECONDS = 60

_SERVICE = f"""[Unit]
Description=Covey's {{name}}
After=network.target {{after}}

[Service]
Environment=PYTHONPATH={RUNTIME}/packages XDG_CACHE_HOME={HOME}/cache GRPC_ENABLE_FORK_SUPPORT=0
ExecStart={{command}}
Restart=always
RestartSec=1
LimitNOFILE=65536

[Install]
WantedBy=multi-user.target
"""


async def _prepare(node: LocalNode, widen: bool) -> None:
    settings = node.settings
    if widen:
        subprocess.run(["systemctl", "stop", "covey-controller", "covey-mongod"], check=True)
        address = settings.addresses[0] if settings.addresses else sys.argv[2]
        replace(settings, addresses=(address,)).save(SETTINGS)
        await node.widen(_MONGOD, address)
    elif settings.replica:
        node.mongod.furnish()
    else:
        await node.mongod.create(_MONGOD)


def main() -> None:
    node = LocalNode(SETTINGS)
    try:
        asyncio.run(_prepare(node, sys.argv[1:2] == ["widen"]))
    except (CoveyError, PyMongoError) as error:
        sys.exit(str(error))
    finally:
        node.mongod.stop(_STOP_SECONDS)
        _start_services(node)


def _start_services(node: LocalNode) -> None:
    services = {
        "mongod": (" ".join(map(str, [_MONGOD, *node.mongod.options])), ""),
        "controller": (f"{RUNTIME}/bin/python3 -P -m covey_controller {SETTINGS}", "covey-mongod.service"),
    }
    for name, (command, after) in services.items():
        Path(f"/etc/systemd/system/covey-{name}.service").write_text(
            _SERVICE.format(name=name, command=command, after=after)
        )
    subprocess.run(["systemctl", "daemon-reload"], check=True)
    subprocess.run(
        ["systemctl", "enable", "--quiet", "--now", *(f"covey-{name}" for name in services)], check=True
    )


if __name__ == "__main__":
    main()
