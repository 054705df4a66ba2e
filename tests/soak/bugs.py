"""A bug for each promise, to show that the campaign would catch one: `make soak PLANT=lost`."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

from covey_controller.reconcilers import elector
from covey_controller.sessions import Sessions
from covey_controller.store.lease import Lease
from covey_controller.store.store import Store
from covey_core.records import Application, Receipt
from covey_core.state import Transaction
from covey_providers.local.provider import LocalProvider


class Bug(NamedTuple):
    breaks: str
    """The promise."""
    faults: tuple[str, ...]
    """Those that bring it out soonest."""
    in_controller: Callable[[], None] = lambda: None
    in_agent: tuple[str, str] | None = None
    """A file, and what to add to it."""


def _answer_before_committing():
    enqueue = Store._enqueue

    def hasty(self, changes, also=()):
        done = enqueue(self, changes, also)
        return asyncio.sleep(0) if also else done

    Store._enqueue = hasty


def _keep_no_receipts():
    Transaction.put = lambda tx, one: isinstance(one, Receipt) or tx.set((type(one), one.id), one)


def _serve_past_the_lease():
    Lease.is_good = True


def _depose_at_once():
    elector.TENURE_SECONDS = 0


def _delete_nothing():
    LocalProvider.delete = lambda provider, resource: asyncio.sleep(0)


def _keep_config_from_agents():
    publish = Sessions.publish
    Sessions.publish = lambda self, changes: publish(
        self, [c for c in changes if c.key[0] is not Application]
    )


_FORGET_PROGRESS = """
_open = Journal.__init__
def _forgetful(self, folder):
    _open(self, folder)
    self.entry = Entry()
Journal.__init__ = _forgetful
"""

BUGS = {
    "lost": Bug("no acknowledged write is lost", ("cut_off_from_database",), _answer_before_committing),
    "twice": Bug("no write is applied twice", ("lose_replies",), _keep_no_receipts),
    "owners": Bug("a model has one owner", ("pause",), _serve_past_the_lease),
    "leaders": Bug("an application has one leader", ("kill_agent",), _depose_at_once),
    "order": Bug(
        "hooks run in order", ("kill_agent",), in_agent=("covey_agent/journal.py", _FORGET_PROGRESS)
    ),
    "leak": Bug("no resource is doubled or leaked", ("jump_clock",), _delete_nothing),
    "stuck": Bug("all converges", ("jump_clock",), _keep_config_from_agents),
}
