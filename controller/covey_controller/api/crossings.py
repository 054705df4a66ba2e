"""RPCs for the controllers of other models."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing

from covey_controller.api.access import anyone, rpc
from covey_controller.bridges.calling import parcel, purpose_of, unwrap
from covey_controller.bridges.ending import end_of
from covey_controller.bridges.span import converse
from covey_controller.calls import Call
from covey_controller.pki import fingerprint, proven_key
from covey_core.commands import crossings
from covey_core.crossing import Beckoning, Pass, Plea
from covey_core.errors import Denied
from covey_core.records.offers import Admission, Inbound, Offer
from covey_core.reports.offers import listing_of
from covey_proto import offers_pb2 as pb
from covey_proto.client_pb2 import Names

_LISTING_SPACING_SECONDS = 0.2


@rpc("CrossingEnrolment.Watch", anyone)
async def watch(call: Call, request: pb.Parcel) -> AsyncIterator[pb.Parcel]:
    runtime, shown, last = call.runtime, unwrap(request.json, Pass), None
    while True:
        model = runtime.model(shown.model)
        records, seen = model.records, model.scope.revision
        admission = crossings.check_pass(records, runtime.vault, shown)
        crossings.check_access(records, runtime.directory.committed, admission)
        if (listing := listing_of(records, records.need(Offer, admission.offer))) != last:
            yield parcel(last := listing)
        # An application's state takes a pass over its units, so a busy model must not be asked too often.
        await asyncio.wait([end_of(runtime, model)], timeout=_LISTING_SPACING_SECONDS)
        await model.until(lambda: model.gone or model.scope.revision != seen)  # noqa: B023


@rpc("CrossingEnrolment.Plead", anyone)
async def plead(call: Call, request: pb.SignedParcel) -> pb.Certificate:
    runtime, plea = call.runtime, unwrap(request.json, Plea)
    key, model = (
        proven_key(request.signing_request, purpose_of(request.json)),
        runtime.model(plea.shown.model),
    )
    inbound = await model.run(
        lambda tx: crossings.hear_plea(tx, runtime.directory.committed, runtime.vault, plea, fingerprint(key))
    )
    return pb.Certificate(
        pem=runtime.authority.certify(key, inbound.remote, model.uuid, True) if inbound else ""
    )


@rpc("CrossingEnrolment.Beckon", anyone)
async def beckon(call: Call, request: pb.Parcel) -> Names:
    runtime, beckoning = call.runtime, unwrap(request.json, Beckoning)
    await runtime.model(beckoning.model).run(
        lambda tx: crossings.hear_beckoning(tx, runtime.vault, runtime.settings.uuid, beckoning)
    )
    return Names()


def _inbound_of(call: Call) -> Inbound:
    if call.caller.kind == "peer":
        records = call.own_model.records
        for inbound in records.find(Inbound, "remote", call.caller.name):
            if inbound.public_key == call.caller.public_key:
                admission = records.need(Admission, inbound.admission)
                crossings.check_access(records, call.runtime.directory.committed, admission)
                return inbound
    raise Denied("permission denied")


@rpc("Crossing.Carry", lambda call: bool(_inbound_of(call)))
async def carry(call: Call, incoming: AsyncIterator[pb.Parcel]) -> AsyncIterator[pb.Parcel]:
    async with aclosing(converse(call.runtime, call.own_model, _inbound_of(call).id, incoming)) as outgoing:
        async for message in outgoing:
            yield message
