import asyncio

import pytest
from msgspec.structs import replace
from tests.support.cli import eventually
from tests.support.images import serving_images

from covey_controller import pki
from covey_core.charm import Base
from covey_core.cloud import CONTROLLER_TAG, MODEL_TAG, Cloud, CloudAccess, Credential
from covey_core.errors import CoveyError, Denied
from covey_providers.conformance import ProviderConformance, creation, spec_for
from covey_providers.contract import open_provider


class TestLxd(ProviderConformance):
    @pytest.fixture
    def access(self, lxd):
        yield CloudAccess(Cloud("lxd", "lxd", f"unix:{lxd.socket}"))
        # A released volume stays by design, but other tests share this LXD.
        for line in lxd("storage", "volume", "list", "default", "-fcsv").splitlines():
            kind, name, *_ = line.split(",")
            if kind == "custom":
                lxd("storage", "volume", "delete", "default", name)


async def test_https_needs_a_certificate_that_lxd_trusts(lxd, tmp_path, monkeypatch):
    monkeypatch.setenv("https_proxy", "http://127.0.0.1:9")
    monkeypatch.setenv("no_proxy", "")
    identity = pki.Authority(*pki.new_authority("test")).issue_user("user")
    (tmp_path / "client.crt").write_text(identity.certificate)
    lxd("config", "set", "core.https_address", f"{lxd.net}.1:8443")

    async def attach(server):
        attributes = {"client-cert": identity.certificate, "client-key": identity.key, "server-cert": server}
        access = CloudAccess(
            Cloud("far", "lxd", f"https://{lxd.net}.1"), "", Credential("mine", "certificate", attributes)
        )
        async with open_provider(access) as provider:
            return await provider.attach("controller")

    server = lxd.socket.with_name("server.crt").read_text()
    with pytest.raises(Denied):
        await attach(server)
    lxd("config", "trust", "add", tmp_path / "client.crt")
    assert await attach(server) == f"{lxd.net}.254"
    with pytest.raises(CoveyError, match="CERTIFICATE_VERIFY_FAILED"):
        await attach(identity.certificate)


async def test_a_start_that_is_cut_short_while_its_image_is_pulled_leaves_no_instance(lxd):
    tags = creation({CONTROLLER_TAG: "controller", MODEL_TAG: "model"})
    with serving_images(lxd, "99") as images:
        cloud = Cloud("lxd", "lxd", f"unix:{lxd.socket}", config={"image-server": images.url})
        async with open_provider(CloudAccess(cloud)) as provider:
            images.flowing.clear()
            spec = replace(spec_for(tags), base=Base("debian", "99"))
            starting = asyncio.create_task(provider.start_machine(spec))
            assert await asyncio.to_thread(images.asked.wait, 60)
            starting.cancel()
            await provider.sweep(tags)
            images.flowing.set()
            eventually(lambda: "RUNNING" not in lxd("operation", "list", "-fcsv"))
            assert not lxd.instances()
    lxd("image", "delete", lxd("image", "list", "release=99", "-cf", "-fcsv"))
