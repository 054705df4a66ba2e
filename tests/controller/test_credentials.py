"""Replacing the server's certificate while connections arrive."""

import asyncio
import time

from covey_controller import probe
from covey_controller.api import credentials
from covey_core.certificates import Term


async def test_grpc_holds_handshakes_back_while_the_certificate_is_replaced(served, monkeypatch):
    """The pause that keeps a replacement from freeing what a handshake uses rests on this."""
    asked, pauses = [], []

    class Clock:
        def time():
            asked.append(time.monotonic())
            return time.time()

        def sleep(seconds):
            began = time.monotonic()
            time.sleep(seconds)
            pauses.append((began, time.monotonic()))

    monkeypatch.setattr(credentials, "time", Clock)
    served.server._credentials._term = Term(0, 0)
    states = await asyncio.gather(*(probe.state_of(served.runtime.settings) for _ in range(20)))
    assert states == ["SERVING"] * 20
    ((began, ended),) = pauses
    assert len(asked) >= 20 and not any(began < moment < ended for moment in asked)
