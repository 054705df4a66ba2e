"""A model as it crosses from one controller to another."""

import hashlib
import time
from collections.abc import AsyncIterator, Iterable
from typing import TYPE_CHECKING, Any

import bson
import msgspec
from msgspec.structs import replace

from covey_controller.hosted import HostedModel
from covey_controller.store.shelves import Shelf, stock
from covey_controller.store.store import Scope
from covey_core import limits
from covey_core.commands.users import digest
from covey_core.errors import Refused, Unavailable
from covey_core.records import Machine
from covey_core.secrets import Content
from covey_core.state import KINDS, Key, Record, Transaction
from covey_proto import client_pb2 as pb

if TYPE_CHECKING:
    from covey_controller.runtime import Runtime

_LOAD_BYTES = limits.MIB
_CLOCK_STEP_SECONDS = 60


def portable(runtime: "Runtime", record: Any, outgoing: bool = True) -> bytes:
    """Unsealed, and with what the target needs to know of a machine."""
    if hasattr(record, "sealed_as"):
        content = runtime.vault.open(record.sealed_as, record.sealed)
        record = replace(record, sealed=msgspec.msgpack.encode(content, order="sorted"))
    elif isinstance(record, Machine) and outgoing:
        own = () if record.public_key else (digest(runtime.settings.enrolment_token(record.creation)),)
        record = replace(record, astray="moved", tokens=tuple(dict.fromkeys((*record.tokens, *own))))
    return msgspec.json.encode(record)


def checksum(runtime: "Runtime", records: Iterable[Record], outgoing: bool = True) -> str:
    """The target's is of what it has stored, so a field that it does not know shows too."""
    encoded = sorted(record.kind.encode() + portable(runtime, record, outgoing) for record in records)
    return hashlib.sha256(b"\n".join(encoded)).hexdigest()


class Loader:
    """Each round packs what has changed since the last, so that the frozen one is small."""

    def __init__(self, runtime: "Runtime", model: HostedModel) -> None:
        self._runtime = runtime
        self._model = model
        self._sent: dict[Key, Record] = {}
        self._written: dict[Shelf, set[str] | None] = dict.fromkeys(model.shelves)
        self._audited = 0.0
        for shelf in model.shelves:
            shelf.on_write = lambda key, shelf=shelf: self._note(shelf, key)  # type: ignore[misc]

    def close(self) -> None:
        if not self._model.left:
            for shelf in self._model.shelves:
                shelf.on_write = lambda key: None

    async def loads(self) -> AsyncIterator[pb.Cargo]:
        """The last is never full, and may be empty."""
        load, size = pb.Cargo(), 0
        async for item in self._items():
            load.items.append(item)
            if (size := size + len(item.data) + len(item.id)) > _LOAD_BYTES:
                yield load
                load, size = pb.Cargo(), 0
        yield load

    async def _items(self) -> AsyncIterator[pb.CargoItem]:
        before, self._sent = self._sent, {(type(one), one.id): one for one in self._model.records}
        for kind, id in before.keys() - self._sent.keys():
            yield pb.CargoItem(kind=kind.kind, id=id)
        for key, record in self._sent.items():
            if before.get(key) is not record:
                yield pb.CargoItem(kind=record.kind, id=record.id, data=portable(self._runtime, record))
        since, self._audited = self._audited, time.time() - _CLOCK_STEP_SECONDS
        sources = [self._runtime.audit.documents(self._model.uuid, since)]
        for shelf, keys in self._written.items():
            self._written[shelf] = set()
            sources += [shelf.documents(keys)] if keys != set() else []
        for source in sources:
            async for collection, document in source:
                yield pb.CargoItem(collection=collection, data=bson.encode(document))

    def _note(self, shelf: Shelf, key: str) -> None:
        if (keys := self._written[shelf]) is not None:
            keys.add(key)
        if self._model.scope.frozen or self._model.left:  # its writer sends it again, to whichever side wins
            raise Unavailable("the model is moving")


async def unload(runtime: "Runtime", scope: Scope, cargo: pb.Cargo) -> None:
    def put(tx: Transaction) -> None:
        for item in (item for item in cargo.items if item.kind):
            if item.kind not in KINDS:
                raise Refused(f'the target knows no records of kind "{item.kind:.40}"; upgrade it')
            record: Any = msgspec.json.decode(item.data, type=KINDS[item.kind]) if item.data else None
            if hasattr(record, "sealed_as"):
                content = msgspec.msgpack.decode(record.sealed, type=Content)
                record = replace(record, sealed=runtime.vault.seal(record.sealed_as, content))
            tx.set((KINDS[item.kind], item.id), record)

    await runtime.store.run(put, scope)
    documents = ((item.collection, bson.decode(item.data)) for item in cargo.items if item.collection)
    await stock(runtime.store.database, scope.id, documents)
