"""Keeps each relation between models connected.

The consumer connects, so only the offering side need be reachable. That side calls back only while it hears
nothing, to say where it is, and to learn whether the relation is still wanted.
"""

import asyncio
import time
from contextlib import aclosing, suppress

from covey_controller import pki
from covey_controller.bridges.calling import CALL_SECONDS, Caller, Gone, parcel, purpose_of
from covey_controller.bridges.lookout import aim_of
from covey_controller.bridges.span import converse, publish, span_of
from covey_controller.hosted import HostedModel
from covey_core.commands import crossings, offers, removal
from covey_core.errors import CoveyError, Denied, Unavailable
from covey_core.records.offers import Admission, Inbound, Outbound, Saas
from covey_core.routes import Moved
from covey_core.state import Change, Transaction
from covey_proto.offers_pb2 import SignedParcel


class Bridger(Caller):
    def notice(self, model: HostedModel, change: Change) -> None:
        publish(model, change)
        match change:
            case Change(old=Inbound(problem=was), new=Inbound(problem=now)):
                if was and not now:
                    self.poke(model, change.key[1])
            case Change(old=Outbound() as old, new=Outbound() as new):
                if (old.ended, old.deadline) != (new.ended, new.deadline):
                    self.start_over(model, new.id)
            case Change(old=None, new=Inbound(id=id) | Outbound(id=id)):
                self.poke(model, id)
            case Change(old=Inbound(id=id) | Outbound(id=id)):
                self.start_over(model, id)
            case Change(old=Saas() as was, new=Saas() as saas) if aim_of(was) != aim_of(saas):
                for outbound in model.records.find(Outbound, "saas", saas.id):
                    self.start_over(model, outbound.id)

    def is_wanted(self, model: HostedModel, key: str) -> bool:
        return bool(model.records.get(Inbound, key) or model.records.get(Outbound, key))

    async def call(self, model: HostedModel, key: str) -> None:
        if outbound := model.records.get(Outbound, key):
            await self._connect(model, outbound)
        elif span := span_of(model, key):
            await span.closed.wait()
        elif inbound := model.records.get(Inbound, key):
            await self._beckon(model, inbound)

    async def failed(self, model: HostedModel, key: str, error: CoveyError) -> None:
        def note(tx: Transaction) -> None:
            if isinstance(error, Moved) and error.model != model.uuid:
                crossings.note_route(tx, key, error.route, self.runtime.settings.uuid)
            elif tx.get(Outbound, key):
                crossings.note_problem(tx, key, str(error))
            elif isinstance(error, Gone) and tx.get(Inbound, key):
                removal.end_relation(tx, key, force=False)

        outbound = model.records.get(Outbound, key)
        if outbound and outbound.deadline and outbound.deadline < time.time():
            await model.run(lambda tx: removal.forget_outbound(tx, key))
        else:
            await model.run(note)

    def start_over(self, model: HostedModel, key: str) -> None:
        if span := span_of(model, key):
            span.close()
        super().start_over(model, key)

    async def _connect(self, model: HostedModel, outbound: Outbound) -> None:
        runtime, id, saas = self.runtime, outbound.id, model.records.need(Saas, outbound.saas)
        json = parcel(crossings.plea_for(model.records, runtime.vault, outbound, runtime.route())).json
        key, certificate = offers.key_of(runtime.vault, saas), ""
        plea = SignedParcel(json=json, signing_request=pki.signing_request(key, purpose_of(json)))
        with suppress(Gone):
            async with self.stub(saas.model, saas.route) as stub:
                certificate = (await stub.Plead(plea, timeout=CALL_SECONDS)).pem
        if outbound.ended or not certificate:
            await model.run(lambda tx: removal.forget_outbound(tx, id))
            return
        await model.run(lambda tx: crossings.note_joined(tx, id))
        async with self.stub(saas.model, saas.route, key, certificate) as stub:
            stream = stub.Carry()
            try:
                async with aclosing(converse(runtime, model, id, stream)) as outgoing:
                    async for message in outgoing:
                        await stream.write(message)
            except asyncio.InvalidStateError:  # a write that met the end of the stream
                raise Unavailable(await stream.details() or "the offering side hung up") from None

    async def _beckon(self, model: HostedModel, inbound: Inbound) -> None:
        runtime, records = self.runtime, model.records
        beckoning = crossings.beckoning_for(records, runtime.vault, inbound, runtime.route())
        problem = f"its consumer is not connected; if that is for good, `remove-relation {inbound.id}`", False
        try:
            crossings.check_access(
                records, runtime.directory.committed, records.need(Admission, inbound.admission)
            )
        except Denied as denial:
            problem = str(denial), True

        def note(tx: Transaction) -> None:
            if not span_of(model, inbound.id):
                crossings.note_problem(tx, inbound.id, *problem)

        await model.run(note)
        async with self.stub(beckoning.model, inbound.route) as stub:
            await stub.Beckon(parcel(beckoning), timeout=CALL_SECONDS)
        raise Unavailable(problem[0])  # it is for the consumer to connect
