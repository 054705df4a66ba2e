"""RPCs for machine agents: enrolment, the stream, and what is too large or too rare to push."""

import asyncio
import hmac
import time
from collections.abc import AsyncIterator, Awaitable, Callable

import msgspec
import structlog
from pymongo.errors import PyMongoError

from covey_controller import metrics
from covey_controller.api.access import (
    agent_or_standby,
    anyone,
    find_machine,
    machine_agent,
    rpc,
)
from covey_controller.api.logs import store_logs
from covey_controller.api.replies import decode
from covey_controller.api.stacks import stacks_of
from covey_controller.calls import Call
from covey_controller.hosted import HostedModel
from covey_controller.pki import fingerprint, proven_key
from covey_controller.sessions import Session
from covey_core import limits
from covey_core.cloud import Hardware
from covey_core.commands import hooks, machines, secrets
from covey_core.commands.leadership import TENURE_SECONDS
from covey_core.commands.users import digest
from covey_core.errors import CoveyError, Denied, Invalid, Unavailable
from covey_core.hook_commit import HookCommit
from covey_core.lookups import files_for
from covey_core.records import Leadership, Unit, Verdict
from covey_core.reports import unit_queries
from covey_core.secrets import SecretQuery
from covey_core.state import Transaction
from covey_proto import agent_pb2 as pb

log = structlog.get_logger()


@rpc("Enrolment.Enrol", anyone)
async def enrol(call: Call, request: pb.EnrolRequest) -> pb.EnrolReply:
    runtime, key = call.runtime, proven_key(request.signing_request)
    if not (machine := find_machine(call, request.model, request.machine)):
        raise Denied("permission denied")
    if machine.public_key != fingerprint(key):
        tokens = digest(runtime.settings.enrolment_token(machine.creation)), *machine.tokens
        has_token = any(hmac.compare_digest(digest(request.token), token) for token in tokens)
        if not (model := runtime.models.get(request.model)):
            raise Unavailable("the model is changing hands")
        await model.run(lambda tx: machines.enrol(tx, machine.id, fingerprint(key), has_token))
    return pb.EnrolReply(certificate=runtime.authority.certify(key, machine.id, request.model).encode())


@rpc("Agent.Connect", agent_or_standby)
async def connect(call: Call, messages: AsyncIterator[pb.FromAgent]) -> AsyncIterator[pb.ToAgent]:
    first = await anext(messages, pb.FromAgent())
    if not first.HasField("hello"):
        raise Invalid("the stream must begin with a hello")
    if dormant := call.runtime.moves.dormant.get(call.caller.model):
        dormant.callers.add(call.caller.name)
        call.runtime.moves.touch()
        yield pb.ToAgent(waiting=True)
        await dormant.settled.wait()
        call.runtime.store.lease.check()
    if not machine_agent(call):
        raise Denied("permission denied")
    model, machine = call.own_model, call.caller.name
    session = model.sessions.open(machine, first.hello.revision)
    session.build = first.hello.build
    model.heard[machine] = time.monotonic()
    call.runtime.agent_changed(model, machine)
    listener = asyncio.create_task(
        _listen(call, model, session, messages), name=f"listen {model.uuid} {machine}"
    )
    listener.add_done_callback(lambda _: _hang_up(call, model, session))
    try:
        while await session.wake.wait() and not session.closed:
            session.wake.clear()
            call.runtime.store.lease.check()
            for message in model.sessions.drain(session):
                yield message
        if listener.done():
            listener.result()
    finally:
        listener.cancel()


def _hang_up(call: Call, model: HostedModel, session: Session) -> None:
    machine = session.machine
    if not session.closed:
        log.info("agent disconnected", model=model.uuid, machine=machine)
        if not model.records.has(Leadership, "machine", machine):  # its heartbeats were far apart
            model.heard[machine] = time.monotonic()
    model.sessions.close(session)
    if not model.gone:
        call.runtime.agent_changed(model, machine)


async def _listen(
    call: Call, model: HostedModel, session: Session, messages: AsyncIterator[pb.FromAgent]
) -> None:
    async def begin(work: Callable[..., Awaitable[pb.Verdict | None]], request: object) -> None:
        """Tasks start in order, so commits queue in order, and share a transaction."""
        await session.room.acquire()
        requests.create_task(answer(work, request))

    async def answer(work: Callable[..., Awaitable[pb.Verdict | None]], request: object) -> None:
        if verdict := await work(call, model, session.machine, request):
            session.verdicts.append(verdict)
            session.wake.set()
        else:
            session.room.release()

    try:
        async with asyncio.timeout(TENURE_SECONDS) as silence, asyncio.TaskGroup() as requests:
            async for message in messages:
                if session.closed:
                    return
                match message.WhichOneof("kind"):
                    case "heartbeat":
                        model.heard[session.machine] = time.monotonic()
                        silence.reschedule(asyncio.get_running_loop().time() + TENURE_SECONDS)
                        if not _is_being_deposed(model, session.machine):
                            session.heartbeat = message.heartbeat
                            session.wake.set()
                    case "activity":
                        session.report(message.activity)
                        call.runtime.agent_changed(model, session.machine)
                        if found := message.activity.hardware:
                            await begin(_note_hardware, decode(found, Hardware))
                    case "standing_by":
                        session.standing_by = message.standing_by
                        model.touch()
                    case "failed_upgrade":
                        session.upgrade = message.failed_upgrade
                    case "commit":
                        if len(json := message.commit) > limits.HOOK_COMMIT_BYTES:
                            raise Invalid(f"a commit may hold {limits.HOOK_COMMIT_BYTES // limits.MIB} MiB")
                        await begin(_commit, decode(json, HookCommit))
                    case "logs":
                        await begin(_store_logs, message.logs)
    except* (TimeoutError, Unavailable, PyMongoError):
        pass  # the agent reconnects, and sends again what was not answered
    except* CoveyError as refusals:
        raise refusals.exceptions[0] from None


async def _note_hardware(call: Call, model: HostedModel, machine: str, found: Hardware) -> None:
    await model.run(lambda tx: machines.record_hardware(tx, machine, found))


async def _store_logs(call: Call, model: HostedModel, machine: str, batch: pb.LogBatch) -> pb.Verdict:
    try:
        await store_logs(model, machine, batch)
    except Invalid as error:
        return pb.Verdict(commit=batch.id, rejection=str(error))
    return pb.Verdict(commit=batch.id)


def _is_being_deposed(model: HostedModel, machine: str) -> bool:
    """An echoed heartbeat renews a leader's promise, which must not happen behind a queued handover."""
    led = model.records.find(Leadership, "machine", machine)
    return any(model.scope.head.get(Leadership, leadership.id) != leadership for leadership in led)


async def _commit(call: Call, model: HostedModel, machine: str, commit: HookCommit) -> pb.Verdict | None:
    def command(tx: Transaction) -> str:
        last = tx.get(Verdict, commit.unit)
        rejection = hooks.commit_hook(tx, call.runtime.vault, machine, commit)
        if (
            commit.writes
            and commit.writes.stack
            and last != tx.get(Verdict, commit.unit)
            and (unit := tx.get(Unit, commit.unit))
        ):
            from covey_controller.stacks import private

            private.edit(stacks_of(call, tx), unit, commit.term, commit.writes.stack)
        return rejection

    async with model.sessions.commit_turns:
        await call.runtime.store.room(model.scope)
        try:
            rejection = await model.run(command)
        except Unavailable:
            raise
        except CoveyError as error:
            rejection = str(error)
            await model.run(lambda tx: hooks.reject_hook(tx, machine, commit, rejection))
    if not commit.id:
        return None
    metrics.HOOK_COMMITS.inc()
    return pb.Verdict(commit=commit.id, rejection=rejection)


@rpc("Agent.FetchFile", machine_agent)
async def fetch_file(call: Call, request: pb.FileRequest) -> AsyncIterator[pb.Chunk]:
    model = call.own_model
    if request.sha256 not in files_for(model.records, call.caller.name):
        raise Denied("permission denied")
    async for data in model.archives.chunks(request.sha256):
        yield pb.Chunk(data=data)


@rpc("Agent.Ask", machine_agent)
async def ask(call: Call, question: pb.Question) -> pb.Answer:
    # As a command, so that the answer reflects whatever the hook has just announced.
    def answer(records: Transaction) -> object:
        unit = records.get(Unit, question.unit)
        if not unit or unit.machine != call.caller.name:
            raise Denied("permission denied")
        if question.goal_state:
            return unit_queries.goal_state(records, unit, records.now)
        if question.application_status:
            return unit_queries.application_status(records, unit)
        if question.cloud_access:
            return unit_queries.cloud_access(
                records, unit, call.runtime.clouds.access(call.own_model.record.site)
            )
        if question.stack:
            from covey_controller.stacks import private

            return private.describe(stacks_of(call, records), unit)
        if question.secret:
            wanted = msgspec.json.decode(question.secret, type=SecretQuery)
            return secrets.read(records, call.runtime.vault, unit, wanted)
        return unit_queries.sibling_bag(records, unit, question.sibling_bag)

    return pb.Answer(json=msgspec.json.encode(await call.own_model.run(answer)))
