"""A model with every kind of record goes from one controller to another and back."""

import asyncio
import threading
from contextlib import contextmanager

from tests.support.charms import output, shell_charm
from tests.support.cli import page
from tests.support.moves import sole_owner, stored
from tests.support.offers import MOVING_FIELDS, echo, say, use_every_offer_record
from tests.support.stacks import deployment, ref, script, server, template

from covey_controller.store.shelves import Shelf
from covey_core.state import KINDS

_CONTROLLER_WIDE = {
    *("controller", "user", "permit", "model-entry", "cloud", "credential", "tombstone", "release"),
    *("departure", "arrival", "errand", "welcome", "blueprint"),
}
_MOVED_ELSEWHERE = {"network-object", "inventory-node", "stack-run"}
"""The tests of OpenStack and of services move models that have these."""
_SITE = {
    "install": "mkdir -p /srv/www; echo served >/srv/www/index.html",
    "start": """
        cd /srv/www; setsid python3 -m http.server 8080 >/dev/null 2>&1 &
        until python3 -c 'import socket; socket.create_connection(("127.0.0.1", 8080))' 2>/dev/null
        do sleep 0.05; done
        state-set key=value; leader-set key=value; status-set --application active; open-port 8080
    """,
    "look": 'action-set file="$(cat "$(resource-get extra)")"',
}


@contextmanager
def fetching(address):
    """Fetches the page all the while, and fails if one fetch does."""
    done, pages = threading.Event(), []

    def fetch():
        while not done.wait(0.01):
            try:
                pages.append(page(address))
            except OSError as error:
                pages.append(error)

    (thread := threading.Thread(target=fetch)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()
    assert len(pages) > 10 and set(pages) == {"served"}


def comparable(held, moving=MOVING_FIELDS):
    """The log may grow meanwhile, and a file's date is that of its last use."""
    return {
        key: {
            name: value
            for name, value in fields.items()
            if name not in {"uploadDate", *moving.get(key[0], ())}
        }
        for key, fields in held.items()
        if key[0] != "logs"
    }


async def there_and_back(a, b, folder, cloud=""):
    model, other = await a.add_model("shop", cloud=cloud), await a.add_model("other")
    (folder / "extra").write_text("a resource")
    site = shell_charm(
        folder,
        "site",
        _SITE,
        actions={"look": {}},
        storage={"data": {"type": "filesystem"}},
        resources={"extra": {"type": "file", "filename": "extra"}},
    )
    await model.deploy(await model.charms.get(site, resources={"extra": folder / "extra"}))
    await model.expose("site")
    stack = {
        "word": ("OS::Heat::RandomString", {}),
        "host": server(),
        "note": script("echo $word >>/var/word"),
        "run": deployment("note", "host", input_values={"word": ref("word")}),
    }
    await model.stacks.deploy(template(folder, stack, outputs={"word": ref("word")}), "s")
    await use_every_offer_record(model, other, folder)
    await model.run("site/0", "look")
    await other.wait(60)
    await model.wait(60)
    uuid, (_, resources) = model.uuid, await sole_owner(model.uuid, a, b)
    before, address = await stored(a, uuid), (await model.unit("site/0"))[1].public_address
    collections = {name for shelf in Shelf.__subclasses__() for name in shelf.collections}
    assert {kind for kind, _ in before} == KINDS.keys() - _CONTROLLER_WIDE - _MOVED_ELSEWHERE | collections

    with fetching(address):
        for source, target in ((a, b), (b, a)):
            await source.moves.migrate(uuid, target)
            assert await sole_owner(uuid, source, target) == (target, resources)
            await other.wait(60)
            after = await stored(target, uuid)
            while any(fields["astray"] for key, fields in after.items() if key[0] == "machine"):
                await asyncio.sleep(0.02)
                after = await stored(target, uuid)
            old, new = comparable(before), comparable(after)
            assert not [(old.get(key), new.get(key)) for key in old | new if old.get(key) != new.get(key)]
            assert all(after[key] == before[key] for key in before if key[0] == "logs")

    await model.stacks.deploy(
        template(folder, stack | {"note": script("echo $word >>/var/word #")}, outputs={"word": ref("word")}),
        "s",
    )
    await say(model, "hello")
    await model.wait(60)
    assert await echo(model) == "hello"
    shown = await model.stacks.show("s")
    assert (await output(model, shown.resources["host"].physical, "cat /var/word")).split() == [
        shown.outputs["word"]
    ] * 2
    assert await output(model, "site/0", "grep -c start /var/log/hooks-site") == "1"
    assert (await model.run("site/0", "look"))["site/0"].results["file"] == "a resource"
