"""Turning commands and queries into RPCs. A command runs exactly once, or as a dry run."""

import time
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, TypeVar

import msgspec
from google.protobuf.message_factory import GetMessageClass

from covey_controller.api.access import (
    HANDLERS,
    Rule,
    logged_in,
    reader,
    require,
    rpc,
    writer,
)
from covey_controller.calls import Call
from covey_controller.store.store import Scope, Write
from covey_core import state
from covey_core.documents.users import AuditEntry, spell_changes
from covey_core.errors import Invalid
from covey_core.plan import plan
from covey_core.records import Application, Charm, Model, ModelEntry, Receipt, Stack
from covey_core.state import Records, Transaction
from covey_proto.client_pb2 import DESCRIPTOR, Document, DryRunRequest, Names

T = TypeVar("T")
Command = Callable[..., Iterable[str] | None]
Change = Callable[[Transaction, Any], Iterable[str] | None]
Query = Callable[[Records, Any], object]
Preparer = Callable[[Call, Any], Awaitable[Command]]

CHANGES: dict[str, Preparer] = {}


async def run_once(call: Call, request_id: str, command: Command, *scopes: Scope) -> Names:
    """The receipt goes into the first scope, in one commit with the command's changes and its audit entry."""
    if not 0 < len(request_id) <= 64:
        raise Invalid("the request needs an id of at most 64 characters")
    entries: list[Write] = []

    def once(tx: Transaction, *others: Transaction) -> tuple[str, ...]:
        receipt = tx.get(Receipt, request_id)
        if not receipt:
            receipt = Receipt(id=request_id, names=tuple(command(tx, *others) or ()), time=tx.now)
            entries.append(_entry(call, spell_changes(c for one in (tx, *others) for c in one.changes())))
            tx.put(receipt)
        return receipt.names

    return Names(names=await call.runtime.store.run(once, *scopes, also=entries))


async def audit(call: Call, what: str) -> None:
    """For what changes no record, but is worth knowing of."""
    await call.runtime.store.run(lambda: None, also=[_entry(call, (what,))])


def _entry(call: Call, changes: tuple[str, ...]) -> Write:
    listed = call.runtime.directory.head.get(ModelEntry, call.subject)
    name = f"{listed.owner}/{listed.name}" if listed else ""
    action = call.method.partition(".")[2]
    return call.runtime.audit.write(
        AuditEntry(time.time(), call.caller.name, action, call.subject, name, changes)
    )


def prepared_change(method: str, rule: Rule = writer) -> Callable[[Preparer], Preparer]:
    """Registers a change to one model. The function may await what it needs, and returns the command."""

    def register(prepare: Preparer) -> Preparer:
        CHANGES[method] = prepare

        @rpc(_full_name(method), rule)
        async def handle(call: Call, request: Any) -> Names:
            command = await prepare(call, request)

            def on_live_model(tx: Transaction) -> Iterable[str] | None:
                tx.only(Model)
                made = command(tx)
                if any(_gains_trust(change) for change in tx.changes()):  # it lends the cloud's credential
                    require(call, "admin", call.subject)
                return made

            return await run_once(
                call, request.request_id, on_live_model, call.runtime.model(request.model).scope
            )

        return prepare

    return register


def _gains_trust(change: state.Change) -> bool:
    return (
        isinstance(change.new, Application) and change.new.trust and not getattr(change.old, "trust", False)
    )


def change(method: str, rule: Rule = writer) -> Callable[[Change], Change]:
    """Registers a change that needs only the model's records and the request."""

    def register(command: Change) -> Change:
        @prepared_change(method, rule)
        async def prepare(call: Call, request: Any) -> Command:
            return lambda tx: command(tx, request)

        return command

    return register


def query(method: str) -> Callable[[Query], Query]:
    """Registers a reader of one model's records."""

    def register(read: Query) -> Query:
        @rpc(_full_name(method), reader)
        async def handle(call: Call, request: Any) -> Document:
            return document(read(call.runtime.model(request.model).records, request))

        return read

    return register


@rpc("Client.DryRun", logged_in)
async def dry_run(call: Call, wrapped: DryRunRequest) -> Document:
    name = _full_name(wrapped.method)
    if wrapped.method not in CHANGES or not name.startswith(("Client.", "Services.")):
        raise Invalid(f"{wrapped.method} has no dry run")
    kind = DESCRIPTOR.pool.FindMethodByName(f"{DESCRIPTOR.package}.{name}").input_type
    request: Any = GetMessageClass(kind).FromString(wrapped.request)
    call.subject, call.rule = request.model, HANDLERS[name][0]
    call.check()
    command = await CHANGES[wrapped.method](call, request)

    def follow_private_stacks(tx: Transaction) -> None:
        if tx.count(Stack) or any(charm.meta.stack for charm in tx.all(Charm)):
            from covey_controller.stacks import changes, private

            private.follow_all(changes.Stacks(tx, call.runtime.vault))

    return document(
        await call.runtime.model(request.model).run(lambda tx: plan(tx, command, follow_private_stacks))
    )


def _full_name(method: str) -> str:
    return method if "." in method else f"Client.{method}"


def decode(json: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(json, type=kind)
    except (msgspec.DecodeError, RecursionError) as error:
        raise Invalid(
            f"the controller cannot read the request ({error}); it may be older than this client"
        ) from None


def document(value: object, position: int = 0) -> Document:
    return Document(json=msgspec.json.encode(value), position=position)
