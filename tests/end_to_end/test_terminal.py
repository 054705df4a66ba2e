"""What makes the command line pleasant: filters, watching, completion and the doctor."""

import json
import os
import shutil
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from tests.support.charms import shell_charm
from tests.support.cli import Cli, eventually


@contextmanager
def running(cli, *words):
    with cli.start(*words) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGINT)
        assert process.wait(10) == 130 and "Traceback" not in process.stderr.read()


def offered(cli, line):
    """What bash would offer at the end of the line."""
    script = """eval "$(covey completion bash)"; COMP_LINE=$1 COMP_POINT=${#1} COMP_TYPE=9
        _python_argcomplete covey 2>/dev/null; echo ${COMPREPLY[@]}"""
    env = cli.env | {"PATH": f"{Path(cli.program[0]).parent}:{os.environ['PATH']}"}
    return sorted(subprocess.check_output(["bash", "-c", script, "-", line], env=env, text=True).split())


async def test_status_is_filtered_and_watched_and_names_are_completed(cli, model, tmp_path):
    with running(cli, "status", "--watch", "odd", "--format", "json") as watching:
        assert json.loads(watching.stdout.readline())["applications"] == {}
        cli("deploy", shell_charm(tmp_path, "plain"))
        cli("deploy", shell_charm(tmp_path, "odd", {"start": "exit 1"}))
        assert any('"error"' in line and "plain" not in line for line in watching.stdout)
    for pattern, applications, machines in (
        ("error", ["odd"], ["1"]),
        ("pl*/0", ["plain"], ["0"]),
        ("1", ["odd"], ["1"]),
    ):
        part = cli.json("status", pattern)
        assert (list(part["applications"]), list(part["machines"])) == (applications, machines)
    assert cli("status", "nobody") == "Nothing matches nobody.\n"

    assert offered(cli, "covey add-un") == ["add-unit"]
    assert offered(cli, "covey show-unit ") == ["odd/0", "plain/0"]
    assert offered(cli, "covey config p") == ["plain"]
    assert offered(cli, "covey status --wa") == ["--watch"]
    assert (await model.info()).short_name in offered(cli, "covey status -m ")

    faults = [one for one in json.loads(cli.run("doctor", "--format", "json").stdout) if one["is-fault"]]
    assert [(one["subject"], "odd/0" in one["message"]) for one in faults] == [("units", True)]


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_other_shells_can_read_their_scripts(covey, shell):
    if not shutil.which(shell):
        pytest.skip(f"it needs {shell}")
    subprocess.run([shell, "-n"], input=covey("completion", shell), text=True, check=True)


def test_each_save_refreshes_and_a_bad_one_does_not_end_that(cli, tmp_path):
    def log():
        return cli("exec", "--machine", "0", "--", "cat /saves 2>/dev/null || true").split()

    cli("deploy", charm := shell_charm(tmp_path, "site"))
    cli.wait()
    metadata = (charm / "metadata.yaml").read_text()
    with running(cli, "refresh", "site", "--path", charm, "--watch") as watching:
        assert "already has this charm" in watching.stderr.readline()
        (charm / "metadata.yaml").write_text("name: [")
        assert watching.stderr.readline().startswith("ERROR")
        (charm / "metadata.yaml").write_text(metadata)
        shell_charm(tmp_path, "site", {"upgrade-charm": "echo second >>/saves"})
        eventually(lambda: "second" in log())


def test_the_doctor_says_how_to_mend_a_host_and_a_stopped_controller(covey, tmp_path):
    assert "covey bootstrap local NAME" in covey("doctor")
    (tmp_path / "file").touch()
    assert "or set COVEY_HOME" in Cli(tmp_path / "file/home").run("doctor").stdout
    covey("bootstrap", "local", "c", "--model-default", "charmhub-url=")
    covey("stop-controller")
    (covey.home / "client.json").chmod(0o644)
    done = covey.run("doctor")
    assert done.returncode == 1 and "start-controller" in done.stdout and "chmod 600" in done.stdout
