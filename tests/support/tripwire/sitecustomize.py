"""On a controller's PYTHONPATH, this stops it at each step of a move until a test says go on."""

import os
import socket
import sys
from contextlib import suppress


def trip(step):
    with suppress(OSError), socket.socket(socket.AF_UNIX) as test:
        test.connect(os.environ["TRIPWIRE"])
        test.sendall(f"{step}\n".encode())
        test.recv(1)


def steps_in(batch):
    for queued in batch:
        for changes in queued.changes.values():
            for (kind, _), old, new in changes:
                for field in ("decision", "delivered", "retagging", "state" * (kind.kind == "arrival")):
                    if new and getattr(new, field, None) != getattr(old, field, None):
                        yield f"{kind.kind} {field}={getattr(new, field)}"


def lay():
    from covey_controller.store.store import Store
    from covey_providers.local.provider import LocalProvider

    commit, retag, resources = Store._commit, LocalProvider.retag, LocalProvider.resources

    async def tripping_commit(self, batch):
        step = ", ".join(sorted(set(steps_in(batch))))
        if "=commit" in step or "=active" in step:
            trip(f"before {step}")
        write = self._writer.with_transaction

        async def tripping_write(callback):
            await write(callback)
            if step:  # durable, and not yet known to the process itself
                trip(f"after {step}")

        self._writer.with_transaction = tripping_write
        try:
            await commit(self, batch)
        finally:
            del self._writer.with_transaction

    async def stale_resources(self, tags):
        """While a test's file is there, the target's listings for re-tagging leave out machines."""
        is_stale = os.path.exists(os.environ["TRIPWIRE"] + ".stale") and list(tags) == ["covey-model"]
        return [one for one in await resources(self, tags) if not is_stale or one.kind != "machine"]

    async def tripping_retag(self, resource, tags):
        await retag(self, resource, tags)
        if resource.kind == "volume":
            trip(f"after tagging with {len(tags)} tags")

    Store._commit, LocalProvider.retag, LocalProvider.resources = (
        tripping_commit,
        tripping_retag,
        stale_resources,
    )


if "covey_controller" in sys.orig_argv:
    lay()
