"""Two controllers, and what must hold of a model that moves between them."""

from contextlib import asynccontextmanager

import msgspec
from tests.support.charms import until

from covey.client import Home, NotFound, Unavailable, open_controller
from covey_controller.settings import Settings
from covey_controller.store.database import connect, under
from covey_controller.vault import SivVault
from covey_core.cloud import CONTROLLER_TAG, MOVE_TAG
from covey_core.routes import Moved
from covey_core.state import KINDS


def bootstrap_pair(covey):
    for name in "ba":
        covey("bootstrap", "local", name, "--model-default", "charmhub-url=")


@asynccontextmanager
async def open_pair(covey):
    async with open_controller("a", Home(covey.home)) as a, open_controller("b", Home(covey.home)) as b:
        yield a, b


async def state_at(controller, uuid):
    """None if the controller holds no copy."""
    try:
        return next((info.status.current for info in await controller.models(uuid)), None)
    except (Moved, NotFound):
        return None


async def sole_owner(uuid, *controllers):
    """Waits for the move to end either way. Never may two serve the model."""

    async def owner():
        try:
            states = [await state_at(controller, uuid) for controller in controllers]
        except Unavailable:
            return None
        if states.count("available") > 1:  # unless the first has let go since it answered
            assert await state_at(controllers[0], uuid) != "available"
        return sorted(states, key=bool) == [None, "available"] and controllers[states.index("available")]

    found = await until(owner, 100)
    model = found.model_by_uuid(uuid)
    await model.wait(100)
    resources = await model.cloud_resources()
    assert {(one.tags[CONTROLLER_TAG], one.tags.get(MOVE_TAG)) for one in resources} <= {(found.uuid, None)}
    return found, sorted(one.id for one in resources)


async def stored(controller, uuid):
    """All that a local controller's database holds of a model, with secrets unsealed."""
    settings = Settings.load(controller.home.controller_folder(controller.uuid) / "settings.json")
    database, vault, found = connect(settings.mongo_uri, settings.database), SivVault(settings.seal_key), {}
    async with database.client:
        for name in set(await database.list_collection_names()) - {"audit"}:
            field = "files_id" if name.endswith("chunks") else "_id"
            async for document in database[name].find({field: under(uuid)["_id"]}):
                if name == "records":
                    record = msgspec.json.decode(document["json"], type=KINDS[document["_id"].split("/")[1]])
                    fields = msgspec.structs.asdict(record)
                    if "sealed" in fields:
                        fields["sealed"] = vault.open(record.sealed_as, record.sealed)
                    found[record.kind, record.id] = fields
                else:
                    found[name, str(document["_id"])] = document
    return found
