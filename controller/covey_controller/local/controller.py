"""A controller that runs on this host, from a folder of its own. Later nodes are in `nodes/NUMBER`."""

import asyncio
import os
import shutil
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from typing import IO

from msgspec.structs import replace
from pymongo.errors import PyMongoError

from covey_controller import pki
from covey_controller.local import mongod
from covey_controller.local.node import STOP_SECONDS, LocalNode
from covey_controller.local.ports import free_ports, is_free
from covey_controller.settings import Settings, database_name, new_settings
from covey_controller.store.dump import DUMP_NAME
from covey_core.cloud import CONTROLLER_TAG, Cloud, CloudAccess
from covey_providers.contract import open_provider
from covey_system.files import locked, remove_tree
from covey_system.programs import Report

_SETTINGS = "settings.json"


class LocalController:
    def __init__(self, folder: Path, cloud: Cloud, report: Report) -> None:
        self.folder = folder
        self.uuid = folder.name
        self._provider = open_provider(CloudAccess(cloud))
        self._report = report

    def nodes(self) -> dict[int, LocalNode]:
        files = (*self.folder.glob(_SETTINGS), *self.folder.glob(f"nodes/*/{_SETTINGS}"))
        return {0 if file.parent == self.folder else int(file.parent.name): LocalNode(file) for file in files}

    async def create(self, mongo_uri: str | None) -> tuple[Settings, pki.KeyPair]:
        """Starts a new controller. Returns its settings and its administrator's credentials."""
        settings, admin = new_settings(self.uuid, self._provider.access, "", True, "", free_ports(3))
        return await self._set_up(settings, mongo_uri), admin

    async def restore(self, former: Settings, dump: IO[bytes], mongo_uri: str | None) -> Settings:
        """On the same ports, if they are free, so that agents and other users find it as it was."""
        ports = former.api_port, former.enrolment_port, former.download_port
        settings = former.moved(self._provider.access, ports if all(map(is_free, ports)) else free_ports(3))
        return await self._set_up(settings, mongo_uri, dump)

    async def _set_up(
        self, settings: Settings, mongo_uri: str | None, dump: IO[bytes] | None = None
    ) -> Settings:
        if mongo_uri:
            await mongod.check_users_own(mongo_uri, database_name(self.uuid))
        program = None if mongo_uri else await self._program()
        self.folder.mkdir(mode=0o700, parents=True)
        if dump:
            with (self.folder / DUMP_NAME).open("wb") as file:
                shutil.copyfileobj(dump, file)
                file.flush()
                os.fsync(file.fileno())
        taken = settings.api_port, settings.enrolment_port, settings.download_port
        uri = mongo_uri or mongod.new_uri(next(port for port in free_ports(4) if port not in taken))
        settings = replace(
            settings, mongo_uri=uri, own_mongod=not mongo_uri, host_address=await self._attach()
        )
        node = LocalNode(self.folder / _SETTINGS)
        settings.save(node.settings_file)
        if program:
            self._report("Starting MongoDB")
            await node.mongod.create(program)
        self._report("Starting the controller")
        node.launch()
        return settings

    async def start(self) -> None:
        """Starts whatever is not running. The controller then starts its machines."""
        async with self._exclusive():
            await self._attach()
            for node in self.nodes().values():
                await self._start(node)

    async def widen(self) -> None:
        """Makes ready for more nodes. The first time, that restarts the controller."""
        async with self._exclusive():
            for node in self.nodes().values():
                if node.settings.own_mongod and not node.settings.replica:
                    self._report("Opening MongoDB to other members")
                    node.halt(STOP_SECONDS)
                    node.mongod.stop(STOP_SECONDS)
                    await node.widen(await self._program(), "127.0.0.1")
                    node.launch()

    async def add_node(self, settings: Settings) -> LocalNode:
        """The settings are another node's, but for the number and the id."""
        async with self._exclusive():
            *ports, port = free_ports(4)
            uri = (
                mongod.uri_at(settings.mongo_uri, "127.0.0.1", port)
                if settings.replica
                else settings.mongo_uri
            )
            node = LocalNode(self.folder / f"nodes/{settings.number}/{_SETTINGS}")
            node.folder.mkdir(parents=True)
            if settings.replica:
                mongod.Mongod(node.folder / "mongodb", uri, settings.replica).furnish()
            replace(settings.at_ports(ports), mongo_uri=uri).save(node.settings_file)
            await self._start(node)
            return node

    async def drop_node(self, number: int) -> None:
        """For one that the controller has removed."""
        if node := self.nodes().get(number):
            async with self._exclusive():
                node.halt(STOP_SECONDS)
                node.mongod.stop(grace=0)
                node.settings_file.unlink()
                remove_tree(node.folder if number else node.folder / "mongodb")

    def check_running(self) -> None:
        for node in self.nodes().values():
            node.check_running()

    def last_words(self) -> str:
        return "; ".join(node.last_words() for node in self.nodes().values())

    async def stop(self, machines: bool) -> None:
        async with self._exclusive():
            nodes = self.nodes().values()
            await asyncio.gather(*(asyncio.to_thread(node.halt, STOP_SECONDS) for node in nodes))
            if machines:
                resources = await self._provider.resources({CONTROLLER_TAG: self.uuid})
                await asyncio.gather(
                    *(self._provider.suspend(r.id) for r in resources if r.kind == "machine")
                )
            await asyncio.gather(*(asyncio.to_thread(node.mongod.stop, STOP_SECONDS) for node in nodes))

    def halt(self) -> None:
        """Ends the controller's processes, so that it makes nothing more on any cloud."""
        for node in self.nodes().values():
            node.halt()

    async def destroy(self, keep_data: bool = False, keep_machines: bool = False) -> None:
        """Removes all that the controller made, by its tags, however little of it exists or works."""
        async with self._exclusive():
            self.halt()
            if not keep_machines:
                await self._provider.sweep({CONTROLLER_TAG: self.uuid}, keep_data)
            await self._provider.detach(self.uuid)
            for place, node in enumerate(self.nodes().values()):
                if node.settings.own_mongod:
                    node.mongod.stop(grace=0)
                elif not place:
                    await self._drop_database(node)
            remove_tree(self.folder)

    @asynccontextmanager
    async def _exclusive(self) -> AsyncIterator[None]:
        """Two commands at once would each start a process, and only one pid would be kept."""
        with ExitStack() as stack:
            await asyncio.to_thread(stack.enter_context, locked(self.folder))
            yield

    async def _attach(self) -> str:
        for program in self._provider.programs():
            await asyncio.to_thread(program.find, self._report)
        return await self._provider.attach(self.uuid)

    async def _program(self) -> Path:
        return await asyncio.to_thread(mongod.MONGOD.find, self._report)

    async def _start(self, node: LocalNode) -> None:
        self._report(f"Starting node {node.settings.number}")
        if node.settings.own_mongod:
            await node.mongod.start(await self._program())
        node.launch()

    async def _drop_database(self, node: LocalNode) -> None:
        database = node.connect(patience=5)
        try:
            async with database.client:
                async for lease in database.leases.find():
                    await database.client.admin.command("killSessions", [lease["writer"]])
                for collection in await database.list_collection_names():
                    await database.drop_collection(collection)
        except PyMongoError as error:
            self._report(f"Could not drop the database {database.name}; drop it yourself: {error}")
