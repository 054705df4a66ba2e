"""A model's inventory, and its TOSCA services once they are deployed. `Stacks` deploys and removes those."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from covey.client.calls import Calls, fate, spec_request
from covey.client.connection import request_id
from covey_core.documents.stacks import InventoryInfo, RunInfo
from covey_core.errors import NotFound, suggest
from covey_core.stacks.specs import Order, Scaling, Stocking, TemplatePublication
from covey_proto import client_pb2 as pb
from covey_proto.services_pb2_grpc import ServicesStub
from covey_proto.values import FATES

RUN_SECONDS = 86_400


class _Caller:
    def __init__(self, calls: Calls) -> None:
        self._calls = calls
        self._stub = calls.connection.service(ServicesStub)

    async def _change(self, method: str, request: Any) -> list[str]:
        return await self._calls.change(f"Services.{method}", request, self._stub)


class Inventory(_Caller):
    async def add(self, file: Path | str, *, bind: Mapping[str, str] = {}) -> list[str]:
        """Declares the file's node templates, each perhaps bound to a machine. Returns their names."""
        from covey_formats.tosca.inventory import declared
        from covey_formats.validation import with_service

        nodes = {node.id: node for node in with_service(Path(file), declared)}
        for name, machine in bind.items():
            if name not in nodes:
                raise NotFound(f'{file} has no node "{name}"{suggest(name, nodes)}')
            nodes[name] = replace(nodes[name], machine=machine)
        await self._change("AddInventory", spec_request(Stocking(list(nodes.values()))))
        return list(nodes)

    async def all(self) -> dict[str, InventoryInfo]:
        return await self._calls.read(self._stub.ListInventory, pb.ModelRequest(), dict[str, InventoryInfo])

    async def remove(self, *names: str) -> None:
        await self._change("RemoveInventory", pb.RemoveRequest(names=names))


class Services(_Caller):
    """A `node` is a node template, for all its instances, or NAME.INDEX; within a substitute, OUTER/INNER."""

    async def scale(
        self,
        stack: str,
        node: str,
        count: int,
        *,
        destroy_storage: bool = False,
        release_storage: bool = False,
    ) -> None:
        """Begins the change. The count holds until the template gives another."""
        scaling = Scaling(f"{stack}/{node}", count, FATES[fate(destroy_storage, release_storage)])
        await self._change("Scale", spec_request(scaling))

    async def run_operation(
        self, stack: str, node: str, operation: str, inputs: Mapping[str, Any] = {}
    ) -> RunInfo:
        """Returns when it has ended, whether or not it succeeded."""
        return await self._run(Order(f"{stack}/{node}", operation, dict(inputs)))

    async def run_workflow(self, path: str, workflow: str, inputs: Mapping[str, Any] = {}) -> RunInfo:
        return await self._run(Order(path, workflow, dict(inputs), is_workflow=True))

    async def notify(
        self, stack: str, node: str, notification: str, values: Mapping[str, Any] = {}
    ) -> list[str]:
        """Returns the triggers that it has set off."""
        return await self._change(
            "Notify", spec_request(Order(f"{stack}/{node}", notification, dict(values)))
        )

    async def resolved(self, path: str) -> str:
        """The template with every choice written in."""
        return await self._calls.read(self._stub.ResolvedTemplate, pb.NameRequest(name=path), str)

    async def publish(self, file: Path | str) -> str:
        """Puts a template with substitution mappings in the controller's catalog. Returns its name."""
        from covey_formats.validation import gather_service

        request = spec_request(TemplatePublication(name := Path(file).stem, gather_service(Path(file))[0]))
        request.request_id = request_id()
        await self._calls.connection.call(self._stub.PublishTemplate, request)
        return name

    async def _run(self, order: Order) -> RunInfo:
        (id,) = await self._change("StartRun", spec_request(order))
        return await self._calls.read(self._stub.AwaitRun, pb.NameRequest(name=id), RunInfo, RUN_SECONDS)
