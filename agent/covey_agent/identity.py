"""The agent's certificates: one for each controller, and all for the same key."""

import asyncio
import hashlib
import logging
import random
import time
from collections.abc import Callable
from pathlib import Path

import grpc

from covey_agent import paths
from covey_core.certificates import Term, term_of
from covey_core.cloud import AgentConfig
from covey_proto import agent_pb2 as pb
from covey_proto.agent_pb2_grpc import EnrolmentStub
from covey_proto.wire import open_channel
from covey_system.files import write_durably

_CALL_SECONDS = 60
_LONGEST_PAUSE_SECONDS = 3600

log = logging.getLogger(__name__)


async def enrol(config: AgentConfig, again: bool) -> None:
    """The token serves while the controller knows no key. After that the key is proof enough, for ever."""
    if time.time() < term(config).expires and not again:
        return
    request = pb.EnrolRequest(
        model=config.model,
        machine=config.machine,
        token=config.token,
        signing_request=paths.SIGNING_REQUEST.read_bytes(),
    )
    async with open_channel(config.enrolment_addresses, config.ca_certificate.encode()) as channel:
        reply = await EnrolmentStub(channel).Enrol(request, timeout=_CALL_SECONDS)
    write_durably(_certificate(config), reply.certificate)


async def keep_fresh(config: Callable[[], AgentConfig]) -> None:
    """Renews the certificate in the last third of its life. A stream that is open is not disturbed."""
    while True:
        held = term(config())
        pause = min((held.expires - held.issued) / 10 or 1, _LONGEST_PAUSE_SECONDS)
        await asyncio.sleep(random.uniform(pause / 2, pause))
        if time.time() >= term(config()).renewal:
            try:
                await enrol(config(), again=True)
            except (grpc.aio.AioRpcError, OSError) as error:
                log.warning("cannot renew the certificate yet: %s", error)


def term(config: AgentConfig) -> Term:
    file = _certificate(config)
    return term_of(file.read_text(errors="replace") if file.exists() else "")


def connect(config: AgentConfig) -> grpc.aio.Channel:
    identity = paths.KEY.read_bytes(), _certificate(config).read_bytes()
    return open_channel(
        config.addresses, config.ca_certificate.encode(), *identity, watchful=config.replicated
    )


def forget_all_but(config: AgentConfig) -> None:
    for file in set(paths.STATE.glob("agent*.crt")) - {_certificate(config)}:
        file.unlink()


def _certificate(config: AgentConfig) -> Path:
    return paths.STATE / f"agent-{hashlib.sha256(config.ca_certificate.encode()).hexdigest():.16}.crt"
