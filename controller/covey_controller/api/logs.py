"""RPCs that write and read a model's log."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, suppress
from fnmatch import fnmatchcase

import msgspec

from covey_controller import metrics
from covey_controller.api.access import (
    machine_agent,
    reader,
    rpc,
)
from covey_controller.api.replies import decode, document
from covey_controller.calls import Call
from covey_controller.hosted import HostedModel
from covey_core import limits
from covey_core.documents.logs import LOG_LEVELS, STATUS_MODULE, LogLine, entity_tag
from covey_core.errors import Invalid, Unavailable, suggest
from covey_core.records import Unit
from covey_proto import agent_pb2
from covey_proto import client_pb2 as pb

_FOLLOWER_CHECK_SECONDS = 5


@rpc("Agent.WriteLogs", machine_agent)
async def write_logs(call: Call, batch: agent_pb2.LogBatch) -> agent_pb2.Done:
    await store_logs(call.own_model, call.caller.name, batch)
    return agent_pb2.Done()


async def store_logs(model: HostedModel, machine: str, batch: agent_pb2.LogBatch) -> None:
    """A model that logs too much waits. Its agents then drop their oldest lines, and say so."""
    if (size := len(batch.lines)) > limits.LOG_BATCH_BYTES or len(batch.id) > limits.NAME_LENGTH:
        most = f"{limits.LOG_BATCH_BYTES // limits.MIB} MiB, and its id to {limits.NAME_LENGTH} characters"
        raise Invalid(f"a batch of log lines is limited to {most}")
    await model.sessions.log_pace.turn()
    model.sessions.log_pace.owe(size / limits.MODEL_LOG_BYTES_PER_SECOND)
    metrics.LOG_BYTES.inc(size)
    if model.gone or model.scope.retired:
        raise Unavailable("the model has just left this controller")
    own = {entity_tag(unit.id) for unit in model.records.find(Unit, "machine", machine)}
    lines = [
        # A machine speaks only for itself and its units; a unit that has left, through its machine.
        line if line.entity in own else msgspec.structs.replace(line, entity=entity_tag(machine))
        for line in decode(batch.lines, list[LogLine])
    ]
    await model.log.append(f"{machine}/{batch.id}", lines)


@rpc("Client.Logs", reader)
async def read_logs(call: Call, request: pb.LogsRequest) -> AsyncIterator[pb.Document]:
    model, level = call.runtime.model(request.model), request.level.upper() or LOG_LEVELS[0]
    if level not in LOG_LEVELS:
        raise Invalid(f'unknown log level "{request.level}"{suggest(level, LOG_LEVELS)}')
    hidden_levels = LOG_LEVELS[: LOG_LEVELS.index(level)]
    hidden_modules = [*request.exclude_modules, *(() if request.include_modules else [STATUS_MODULE])]

    def wanted(line: LogLine) -> bool:
        included = not request.include or _matches(line.entity, request.include)
        if request.include_modules:
            included = included and _within(line.module, request.include_modules)
        included = included and not _within(line.module, hidden_modules)
        return line.level not in hidden_levels and included and not _matches(line.entity, request.exclude)

    position = request.position
    if request.HasField("last") and not position:
        position, tail, count = await model.log.end(), [], 0
        async with aclosing(model.log.batches(0, position, newest_first=True)) as batches:
            while count < request.last and (batch := await anext(batches, None)) is not None:
                tail.append(list(filter(wanted, batch[1]))[count - request.last :])
                count += len(tail[-1])
        for lines in [*reversed(tail), []]:
            yield document(lines, position)
    await model.check_here()
    while not model.gone:
        end = await model.log.end()
        async for number, lines in model.log.batches(position, end):
            yield document(list(filter(wanted, lines)), number)
        await model.check_here()
        if not request.follow:
            return
        position = end
        with suppress(TimeoutError):  # so that the stream ends with its model or its runtime
            await asyncio.wait_for(model.log.wait_beyond(position), _FOLLOWER_CHECK_SECONDS)
        await model.check_here()


def _within(module: str, parents: Sequence[str]) -> bool:
    return any(f"{module}.".startswith(f"{parent}.") for parent in parents)


def _matches(entity: str, patterns: Sequence[str]) -> bool:
    """A pattern is a tag, a unit, a machine or an application, and may hold `*`."""
    application = entity.removeprefix("unit-").rpartition("-")[0] if entity.startswith("unit-") else ""
    return any(
        fnmatchcase(entity, pattern) or fnmatchcase(entity, entity_tag(pattern)) or pattern == application
        for pattern in patterns
    )
