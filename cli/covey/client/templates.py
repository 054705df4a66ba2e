"""Checking and converting templates on a controller."""

from covey.client.calls import encode
from covey.client.model import Model
from covey_core.stacks.files import StackFiles
from covey_core.stacks.schema import Offering
from covey_formats.validation import Verdict
from covey_proto.client_pb2 import ModelRequest
from covey_proto.templates_pb2 import TemplateRequest
from covey_proto.templates_pb2_grpc import TemplatesStub


class Templates:
    """`covey_formats.heat.gather` makes the files that these take."""

    def __init__(self, model: Model) -> None:
        self._calls = model._calls
        self._stub = self._calls.connection.service(TemplatesStub)

    async def offering(self) -> Offering:
        """The controller's resource types and template versions, and what the model's cloud can do."""
        return await self._calls.read(self._stub.ResourceTypes, ModelRequest(), Offering)

    async def validate(self, files: StackFiles) -> Verdict:
        return await self._calls.read(
            self._stub.ValidateTemplate, TemplateRequest(files=encode(files)), Verdict
        )

    async def convert(self, files: StackFiles, version: str) -> str:
        request = TemplateRequest(files=encode(files), version=version)
        return await self._calls.read(self._stub.ConvertTemplate, request, str)
