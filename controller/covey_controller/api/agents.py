"""RPCs for machine agents: enrolment, the stream, and what is too large or too rare to push."""

import asyncio
import hmac
import time
from collections.abc import AsyncIterator

import msgspec

from covey_controller.api.access import (
    agent_or_standby,
    anyone,
    find_machine,
    machine_agent,
    rpc,
)
from covey_controller.api.stacks import stacks_of
from covey_controller.calls import Call
from covey_controller.hosted import HostedModel
from covey_controller.pki import fingerprint, proven_key
from covey_controller.sessions import Session
from covey_core.cloud import Hardware
from covey_core.commands import hooks, machines, secrets
from covey_core.commands.leadership import TENURE_SECONDS
from covey_core.commands.users import digest
from covey_core.errors import CoveyError, Denied, Invalid, Unavailable
from covey_core.hook_commit import HookCommit
from covey_core.records import Application, Leadership, Unit, Verdict
from covey_core.reports import unit_queries
from covey_core.secrets import SecretQuery
from covey_core.state import Transaction
from covey_proto import agent_pb2 as pb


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
    model.sessions.close(session)
    if not model.gone:
        call.runtime.agent_changed(model, session.machine)


async def _listen(
    call: Call, model: HostedModel, session: Session, messages: AsyncIterator[pb.FromAgent]
) -> None:
    try:
        async with asyncio.timeout(TENURE_SECONDS) as silence, asyncio.TaskGroup() as commits:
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
                            commits.create_task(_note_hardware(model, session.machine, found))
                    case "standing_by":
                        session.standing_by = message.standing_by
                        model.touch()
                    case "failed_upgrade":
                        session.upgrade = message.failed_upgrade
                    case "commit":
                        # Tasks start in order, so commits queue in order, and share a transaction.
                        commit = msgspec.json.decode(message.commit, type=HookCommit)
                        commits.create_task(_commit(call, model, session, commit))
    except* (TimeoutError, Unavailable):
        pass  # the agent reconnects, and sends again what was not answered


async def _note_hardware(model: HostedModel, machine: str, json: bytes) -> None:
    await model.run(
        lambda tx: machines.record_hardware(tx, machine, msgspec.json.decode(json, type=Hardware))
    )


def _is_being_deposed(model: HostedModel, machine: str) -> bool:
    """An echoed heartbeat renews a leader's promise, which must not happen behind a queued handover."""
    led = model.records.find(Leadership, "machine", machine)
    return any(model.scope.head.get(Leadership, leadership.id) != leadership for leadership in led)


async def _commit(call: Call, model: HostedModel, session: Session, commit: HookCommit) -> None:
    def command(tx: Transaction) -> str:
        last = tx.get(Verdict, commit.unit)
        rejection = hooks.commit_hook(tx, call.runtime.vault, session.machine, commit)
        if (
            commit.writes
            and commit.writes.stack
            and last != tx.get(Verdict, commit.unit)
            and (unit := tx.get(Unit, commit.unit))
        ):
            from covey_controller.stacks import private

            private.edit(stacks_of(call, tx), unit, commit.term, commit.writes.stack)
        return rejection

    try:
        rejection = await model.run(command)
    except Unavailable:
        raise
    except CoveyError as error:
        rejection = str(error)
        await model.run(lambda tx: hooks.reject_hook(tx, session.machine, commit, rejection))
    if commit.id:
        session.verdicts.append(pb.Verdict(commit=commit.id, rejection=rejection))
        session.wake.set()


@rpc("Agent.FetchFile", machine_agent)
async def fetch_file(call: Call, request: pb.FileRequest) -> AsyncIterator[pb.Chunk]:
    model = call.own_model
    units = model.records.find(Unit, "machine", call.caller.name)
    if not any(request.sha256 in model.records.need(Application, unit.application).files for unit in units):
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
