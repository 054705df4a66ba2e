"""Checking and converting templates."""

import asyncio

from covey_controller.api.access import reader, rpc
from covey_controller.api.replies import decode, document, query
from covey_controller.calls import Call
from covey_controller.stacks.offering import offering
from covey_core.records import Model
from covey_core.stacks.files import StackFiles
from covey_core.stacks.schema import Offering
from covey_core.state import Records
from covey_formats import validation
from covey_formats.heat import Library
from covey_formats.heat.conversion import convert
from covey_proto.client_pb2 import Document
from covey_proto.templates_pb2 import TemplateRequest


@query("Templates.ResourceTypes")
def resource_types(records: Records, request: object) -> Offering:
    return offering(records.only(Model))


@rpc("Templates.ValidateTemplate", reader)
async def validate_template(call: Call, request: TemplateRequest) -> Document:
    files, against = decode(request.files, StackFiles), offering(call.runtime.model(request.model).record)
    return document(await asyncio.to_thread(validation.validate_stack, files, against))


@rpc("Templates.ConvertTemplate", reader)
async def convert_template(call: Call, request: TemplateRequest) -> Document:
    library = Library(decode(request.files, StackFiles))
    return document(await asyncio.to_thread(convert, library, request.version))
