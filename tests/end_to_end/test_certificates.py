"""Certificates that last seconds, on a real controller with a real agent."""

import json
import time

import pytest
from tests.support.cli import Cli, eventually, join, machine_folder

from covey.client import Home
from covey_controller import pki
from covey_core.certificates import term_of


def held_by(cli):
    return term_of(Home(cli.home).read().account().certificate)


def test_all_are_renewed_in_time_and_after_a_long_absence(covey, tmp_path):
    covey.env["COVEY_CERTIFICATE_LIFETIME"] = "9s"
    covey("bootstrap", "local", "short", "--model-default", "charmhub-url=")
    covey("add-machine")
    covey.wait()
    away, gone = join(covey, "away", tmp_path, "read", "default"), join(covey, "gone", tmp_path)
    covey("remove-user", "gone", "--no-prompt")
    instance = covey.json("status")["machines"]["0"]["instance-id"]
    (file,) = machine_folder(covey, instance).rglob("agent-*.crt")

    def agents():
        return term_of(file.read_text())

    # While all are running, each is replaced, and no stream is cut.
    first, mine = agents(), held_by(covey)
    eventually(lambda: agents() != first)
    assert agents().issued >= first.renewal - 1
    eventually(lambda: covey("status") and time.time() > max(first.expires, mine.expires) + 1)
    assert held_by(covey).expires > mine.expires
    assert covey("exec", "--machine", "0", "--", "echo here") == "here\n"
    (log,) = covey.home.glob("controllers/*/controller.log")
    entries = [json.loads(line) for line in log.read_text().splitlines() if line.startswith("{")]
    assert {"renewed the server's certificate", "agent disconnected"} & {e["event"] for e in entries} == {
        "renewed the server's certificate"
    }

    covey("stop-controller", "short")
    eventually(lambda: time.time() > max(agents().expires, held_by(covey).expires, held_by(away).expires) + 1)
    assert "for a new certificate" in away.fails("models")
    covey("start-controller", "short")
    assert covey("exec", "--machine", "0", "--", "echo back") == "back\n"
    assert away.json("status", "-m", "admin/default")["machines"]["0"]["juju-status"]["current"] == "started"
    assert 'removed or reset user "gone"' in gone.fails("models")


@pytest.mark.slow
def test_an_agent_renews_at_whichever_node_has_its_model(covey):
    covey.env["COVEY_CERTIFICATE_LIFETIME"] = "20s"
    covey("bootstrap", "local", "short", "--model-default", "charmhub-url=")
    covey("enable-ha")
    models = "abc"
    for name in models:
        covey("add-model", name)
        covey("add-machine")
        covey.wait()

    def terms():
        return [term_of(file.read_text()) for file in covey.home.glob("clouds/local/machines/**/agent-*.crt")]

    began = time.time()
    eventually(lambda: min(term.issued for term in terms()) > began)
    covey("stop-controller", "short")
    eventually(lambda: time.time() > max(term.expires for term in (*terms(), held_by(covey))) + 1)
    covey("start-controller", "short")
    assert [covey("exec", "-m", name, "--all", "--", "echo back") for name in models] == ["back\n"] * 3


@pytest.mark.parametrize("lifetime", ["90d", "1s"])
def test_a_bad_lifetime_is_refused_by_name(covey, lifetime):
    cli = Cli(covey.home, COVEY_CERTIFICATE_LIFETIME=lifetime)
    assert "COVEY_CERTIFICATE_LIFETIME" in cli.fails("bootstrap", "local", "never")
    assert not list(covey.home.glob("controllers/*"))


def test_the_dates_are_read_as_a_library_reads_them():
    authority = pki.new_authority("test")
    for pem in (authority.certificate, pki.Authority(*authority).issue_user("user").certificate):
        parsed = pki.x509.load_pem_x509_certificate(pem.encode())
        assert term_of(pem).expires == parsed.not_valid_after_utc.timestamp()
        assert term_of(pem).issued == parsed.not_valid_before_utc.timestamp() + 86_400
    assert term_of(pem).renewal - term_of(pem).issued == 60 * 86_400
    assert term_of(pem[:90]).expires == term_of("é").expires == term_of("").expires == 0
