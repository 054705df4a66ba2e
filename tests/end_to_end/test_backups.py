"""Backing up a running controller, and restoring it when nothing of it is left."""

import io
import random
import shutil
import socket

import pytest
from tests.support.charms import shell_charm
from tests.support.cli import join

from covey.client import Invalid
from covey.client.backup_file import Sealer, unseal
from covey_core import limits
from covey_system.processes import stop_daemon


@pytest.fixture
def archive(tmp_path):
    """The words that name a backup and its passphrase, as a Windows editor saves that."""
    (tmp_path / "passphrase").write_bytes("\ufeffcorrect h\u00f6rse\r\n".encode())
    return tmp_path / "a backup.bin", "--passphrase-file", tmp_path / "passphrase"


def lose(covey, name):
    """Its processes, folder and database. Its machines run on."""
    folder = covey.home / "controllers" / covey.json("show-controller", name)[name]["uuid"]
    for pid_file in (folder / "controller.pid", folder / "mongodb/mongod.pid"):
        stop_daemon(pid_file)
    shutil.rmtree(folder)


def test_a_lost_controller_comes_back_with_its_agents_and_harms_nothing_newer(covey, archive, tmp_path):
    for name in "ba":
        covey("bootstrap", "local", name, "--model-default", "charmhub-url=")
    bob, file = join(covey, "bob", tmp_path, "read", "default"), archive[0]
    charm = shell_charm(tmp_path, "app", {"start": "sleep 9999 >/dev/null 2>&1 & echo $! >/var/workload"})
    covey("publish", charm)
    covey("add-model", "leaver", "--no-switch")
    covey("add-machine", "-m", "leaver")
    covey("add-model", "empty", "--no-switch")
    covey("deploy", "app")
    covey("add-secret", "pass", "word=hunter2")
    covey.wait()
    covey.wait("-m", "leaver")
    workload, hooks = (
        covey("exec", "--machine", "0", f"cat /var/{name}") for name in ("workload", "log/hooks-app")
    )
    covey("create-backup", "--filename", *archive)
    assert "exists" in covey.fails("create-backup", "--filename", *archive)
    whole = file.read_bytes()
    assert b"hunter2" not in whole and b"PRIVATE" not in whole
    assert "still running" in covey.fails("restore-backup", *archive)

    covey("add-machine")
    covey.wait()
    newer = covey.json("status")["machines"]["1"]["instance-id"]
    covey("migrate", "leaver", "b")
    lose(covey, "a")
    covey("unregister", "a", "--no-prompt")

    before = sorted(covey.home.glob("*/*")), (covey.home / "client.json").read_bytes()
    (tmp_path / "wrong").write_text("incorrect horse")
    assert "passphrase is wrong" in covey.fails("restore-backup", *archive[:2], tmp_path / "wrong")
    for damaged in (whole[:-1], whole + b"\0", whole[:999] + bytes([whole[999] ^ 1]) + whole[1000:]):
        (tmp_path / "damaged").write_bytes(damaged)
        assert "damaged" in covey.fails("restore-backup", tmp_path / "damaged", *archive[1:])
    assert "not a Covey backup" in covey.fails("restore-backup", tmp_path / "wrong", *archive[1:])
    assert (sorted(covey.home.glob("*/*")), (covey.home / "client.json").read_bytes()) == before

    said = covey.run("restore-backup", *archive).stderr
    assert '"admin/leaver" stays frozen: it has moved' in said and f"left alone: machine {newer}" in said
    covey.wait()
    assert covey("exec", "--machine", "0", "kill -0 $(cat /var/workload) && cat /var/workload") == workload
    assert covey("exec", "--machine", "0", "cat /var/log/hooks-app") == hooks
    assert "hunter2" in covey("show-secret", "pass", "--reveal") and "hook install" in covey(
        "debug-log", "--replay"
    )
    assert list(bob.json("status", "-m", "default")["machines"]) == ["0"]
    covey("deploy", "app", "second")
    covey.wait()

    assert "frozen" in covey.fails("add-machine", "-m", "a:leaver")
    covey("claim-model", "a:leaver", "--drop", "--no-prompt")
    assert covey("exec", "-m", "b:leaver", "--machine", "0", "echo here") == "here\n"
    covey("claim-model", "empty", "--no-prompt")
    covey("destroy-model", "empty", "--no-prompt")
    assert newer in covey.fails("destroy-model", "default", "--no-prompt")
    assert newer in covey.fails("destroy-controller", "a", "--destroy-all-models", "--no-prompt")
    assert [one["id"] for one in covey.json("cloud-resources", "--orphans")] == [newer]
    covey("migrate", "default", "b", "--rename", "restored")
    assert newer in covey.fails("destroy-model", "b:restored", "--no-prompt")


def test_agents_are_fetched_when_the_controller_comes_back_elsewhere(covey, archive):
    covey("bootstrap", "local", "a")
    covey("add-machine")
    covey.wait()
    covey("create-backup", "--filename", *archive)
    (address,) = covey.json("show-controller")["a"]["api-endpoints"]
    lose(covey, "a")
    with socket.create_server(("", int(address.rpartition(":")[2]))):
        covey("restore-backup", *archive, "--name", "again")
    assert covey.json("show-controller")["again"]["api-endpoints"] != [address]
    covey.wait()
    assert covey("exec", "--machine", "0", "echo here") == "here\n"


@pytest.mark.parametrize("size", [0, 1, limits.CHUNK_BYTES, 2 * limits.CHUNK_BYTES + 1])
def test_an_envelope_opens_only_whole(size):
    data, sealed, plain = random.Random(size).randbytes(size), io.BytesIO(), io.BytesIO()
    sealer = Sealer(sealed, "caf\u00e9 au lait")
    sealer.write(data)
    sealer.finish()
    unseal(io.BytesIO(sealed.getvalue()), "cafe\u0301 au lait", plain)
    assert plain.getvalue() == data
    without_last_piece = sealed.getvalue()[: -(size % limits.CHUNK_BYTES + 16)]
    with pytest.raises(Invalid, match="damaged"):
        unseal(io.BytesIO(without_last_piece), "caf\u00e9 au lait", plain)
