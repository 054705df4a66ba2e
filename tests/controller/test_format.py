"""A store of the first format opens whole, wherever its upgrade is cut short."""

import itertools
import json

import pytest
from pymongo.asynchronous.collection import AsyncCollection

from covey_controller.store.format import FORMAT_VERSION, check_format, upgrade
from covey_controller.store.store import Store
from covey_core.permissions import level_of
from covey_core.records import ModelEntry, Permit, User

FIRST_FORMAT = {
    "user/admin": {"id": "admin", "public_key": "key"},
    "model-entry/one": {"id": "one", "name": "admin"},
    "model-entry/two": {"id": "two", "name": "default", "site": {"cloud": "lxd"}},
}


async def test_an_upgrade_resumes_after_a_crash_at_each_write(database, monkeypatch):
    await database.meta.insert_one({"_id": "format", "version": 1})
    await database.records.insert_many(
        {"_id": f"controller/{id}", "json": json.dumps(record)} for id, record in FIRST_FORMAT.items()
    )
    write, reports = AsyncCollection.replace_one, []
    for allowed in range(5):
        made = itertools.count()

        async def crashing(*words, allowed=allowed, made=made, **options):
            await write(*words, **options)
            if next(made) == allowed:
                raise InterruptedError

        monkeypatch.setattr(AsyncCollection, "replace_one", crashing)
        with pytest.raises(InterruptedError):
            await upgrade(database, reports.append)
        assert await check_format(database) == 1
    monkeypatch.undo()
    await upgrade(database, reports.append)
    assert await check_format(database) == FORMAT_VERSION and "from format 1" in reports[0]
    directory = (await Store(database, "node").load("controller")).committed
    assert (
        level_of(directory, admin := directory.need(User, "admin")) == "superuser"
        and admin.public_key == "key"
    )
    assert [(one.owner, one.site.cloud) for one in directory.all(ModelEntry)] == [
        ("admin", "local"),
        ("admin", "lxd"),
    ]
    assert {one.subject for one in directory.all(Permit)} == {"one", "two"}
