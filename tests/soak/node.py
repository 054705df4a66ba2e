"""A controller process as the campaign runs it: with a witness, a clock that can jump, and perhaps a bug."""

import asyncio
import faulthandler
import json
import os
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from weakref import WeakKeyDictionary

from pyroute2.netns import setns
from tests.soak.bugs import BUGS
from tests.soak.rig import now

from covey_controller import __main__ as program
from covey_controller.reconcilers import collector
from covey_core.errors import Unavailable

_NOTES = Path(sys.argv[1]).parent.with_suffix(".notes")
_WITNESS_SECONDS = 0.05


class Clock:
    """Stands for the `time` module in Covey's own code. gRPC's deadlines are half in C, so not there."""

    offset = 0.0

    def __getattr__(self, name):
        return getattr(time, name)

    def time(self):
        return time.time() + self.offset

    def time_ns(self):
        return int(self.time() * 1e9)


clock = Clock()


class Calendar(datetime):
    @classmethod
    def now(cls, tz=None):
        return datetime.fromtimestamp(clock.time(), tz)


async def obey():
    is_planted, planted = False, _NOTES.with_name("planted")
    while True:
        with suppress(FileNotFoundError, ValueError):
            if (offset := float((_NOTES / "clock").read_text())) != clock.offset:
                clock.offset = offset
                for name, module in list(sys.modules.items()):
                    if name.startswith("covey_") and getattr(module, "time", None) is time:
                        module.time = clock
                    if name.startswith("covey_") and getattr(module, "datetime", None) is datetime:
                        module.datetime = Calendar
        if not is_planted and (is_planted := planted.exists()):
            BUGS[planted.read_text()].in_controller()
        await asyncio.sleep(0.1)


async def witness(server):
    """Notes which models this process would answer for. The time comes first, in case of a pause."""
    tenures = WeakKeyDictionary()
    with (_NOTES / "served").open("a", buffering=1) as file:
        while True:
            await asyncio.sleep(_WITNESS_SECONDS)
            moment = now()
            with suppress(Unavailable):
                if runtime := server.runtime:
                    runtime.store.lease.check()
                    served = {
                        id: tenures.setdefault(one, uuid.uuid4().hex[:6])
                        for id, one in runtime.models.items()
                    }
                    print(json.dumps([moment, served]), file=file)


class Server(program.Server):
    async def start(self):
        # The local cloud acts in threads, and its machines belong in the hub, which process 1 is in.
        threads = ThreadPoolExecutor(
            initializer=setns, initargs=(os.open("/proc/1/ns/net", os.O_RDONLY), 0, None, False)
        )
        asyncio.get_running_loop().set_default_executor(threads)
        self.helpers = [asyncio.create_task(work) for work in (obey(), witness(self))]
        await super().start()


faulthandler.enable()
collector.GRACE_SECONDS = 10.0
program.Server = Server
program.main()
