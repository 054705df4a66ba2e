"""RPCs for what shows a model as it changes."""

import asyncio
from collections.abc import AsyncIterator

from covey_controller.api.access import reader, rpc
from covey_controller.api.replies import document, query
from covey_controller.calls import Call
from covey_core.commands.relations import possible
from covey_core.reports.links import links
from covey_core.state import Records
from covey_proto import client_pb2 as pb
from covey_proto.watching_pb2 import ChangesRequest

_SPACING_SECONDS = 0.2


@rpc("Watching.Changes", reader)
async def changes(call: Call, request: ChangesRequest) -> AsyncIterator[pb.Document]:
    while True:
        # It is under way before the caller reads anything, so that no change falls between.
        change = asyncio.ensure_future(call.runtime.model(request.model).until(iter((False, True)).__next__))
        try:
            await asyncio.sleep(0)
            yield document(None)
            await asyncio.gather(change, asyncio.sleep(_SPACING_SECONDS))
        finally:
            change.cancel()


@query("Watching.GetLinks")
def get_links(records: Records, request: object) -> object:
    return links(records)


@query("Watching.PossibleRelations")
def possible_relations(records: Records, request: pb.NameRequest) -> object:
    return possible(records, request.name)
