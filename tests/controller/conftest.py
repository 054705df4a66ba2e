import asyncio
import uuid

import pytest
from tests.support.served import serving

from covey_controller.local.mongod import MONGOD, Mongod, new_uri
from covey_controller.local.ports import free_ports
from covey_controller.store.database import connect


@pytest.fixture(scope="session")
def mongo_uri(tmp_path_factory):
    uri, program = new_uri(*free_ports(1)), MONGOD.find()
    mongod = Mongod(tmp_path_factory.mktemp("mongodb"), uri)
    try:
        asyncio.run(mongod.create(program))
        yield uri
    finally:
        mongod.stop(grace=0)


@pytest.fixture
async def database(mongo_uri):
    database = connect(mongo_uri, f"test_{uuid.uuid4().hex}")
    async with database.client:
        yield database


@pytest.fixture
async def served(database, tmp_path):
    async with serving(database, tmp_path) as served:
        yield served
