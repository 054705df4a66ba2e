"""TOSCA services on real machines: artifacts, charms, crashes and moves."""

import asyncio
import hashlib
import os
import shutil
import signal
import zipfile
from pathlib import Path

import pytest
from tests.support.charms import output
from tests.support.cli import EXAMPLES, agent_pid, eventually, needs_root, page
from tests.support.moves import bootstrap_pair, open_pair, sole_owner
from tests.support.services import service

from covey_core.errors import CoveyError

pytestmark = needs_root

ARTIFACTS = """\
tosca_definitions_version: tosca_simple_yaml_1_3
node_types:
  Tool:
    derived_from: SoftwareComponent
    attributes: {said: {type: string}, sizes: {type: list, entry_schema: integer}}
topology_template:
  inputs:
    text: {type: string}
    db_password: {type: string}
  node_templates:
    host:
      type: Compute
      requirements:
        - local_storage: {node: disk, relationship: {type: AttachesTo, properties: {location: /srv/data}}}
    disk: {type: BlockStorage, properties: {size: 1 GB}}
    tool:
      type: Tool
      requirements: [host: host]
      artifacts:
        big: {type: File, file: files/big.bin, checksum: "%s", checksum_algorithm: SHA-256}
        notes: {type: File, file: files/notes.txt, deploy_path: /srv/data/notes.txt}
      interfaces:
        Standard:
          create:
            implementation: {primary: scripts/create.sh, dependencies: [scripts/lib.sh]}
            inputs: {text: {get_input: text}}
            outputs: {said: [SELF, said]}
          configure:
            implementation: scripts/configure.py
            inputs: {big: [get_artifact: [SELF, big]]}
            outputs: {sizes: [SELF, sizes]}
          stop:
            implementation: scripts/fail.sh
            inputs: {word: {get_input: db_password}}
  outputs:
    said: {value: {get_attribute: [tool, said]}}
    sizes: {value: {get_attribute: [tool, sizes]}}
"""


async def test_a_csar_brings_shell_python_and_files_of_any_size(model, tmp_path):
    big = os.urandom(5_000_000)
    with zipfile.ZipFile(csar := tmp_path / "tool.csar", "w") as archive:
        archive.writestr(
            "main.yaml", "\ufeff" + (ARTIFACTS % hashlib.sha256(big).hexdigest()).replace("\n", "\r\n")
        )
        archive.writestr("files/big.bin", big)
        archive.writestr("files/notes.txt", "a\r\n")
        archive.writestr("scripts/lib.sh", 'twice() { echo "$1 $1"; }\r\n')
        archive.writestr(
            "scripts/create.sh", '\ufeff#!/bin/bash -eu\r\n. ./lib.sh\r\nexport said="$(twice "$text")"\r\n'
        )
        archive.writestr(
            "scripts/configure.py",
            "import json, os\nfiles = *json.loads(os.environ['big']), '/srv/data/notes.txt'\n"
            "os.environ['sizes'] = str(list(map(os.path.getsize, files)))",
        )
        archive.writestr("scripts/fail.sh", 'echo "no $word" >&2; exit 3')
    await model.stacks.deploy(csar, "s", parameters={"text": "$(é) '", "db_password": "hunter22"})
    await model.wait(60)
    shown = await model.stacks.show("s")
    assert shown.outputs == {"said": "$(é) ' $(é) '", "sizes": [5_000_000, 3]}
    run = await model.services.run_operation("s", "tool", "Standard.stop")
    assert (run.state, run.message) == (
        "failed",
        "tool: Standard.stop: its script ended with status 3: no ******",
    )
    assert "hunter22" not in repr((shown, run, await model.stacks.events("s")))
    with pytest.raises(CoveyError, match="--destroy-storage"):
        await model.stacks.remove("s")


async def test_a_node_may_be_a_charm(model, tmp_path):
    for name in ("db", "web"):
        shutil.copytree(EXAMPLES / name, tmp_path / name)
    nodes = """
        host: {type: Compute}
        db: {type: covey.nodes.Charm, properties: {charm: ./db}}
        web:
          type: covey.nodes.Charm
          properties: {charm: ./web, config: {greeting: {$get_attribute: [host, private_address]}}}
          requirements: [host: host, relation: db]
    """
    await model.stacks.deploy(
        service(tmp_path, nodes, outputs="at: {value: {$get_attribute: [web, addresses, 0]}}"), "s"
    )
    await model.wait(60)
    address, status = (await model.stacks.show("s")).outputs["at"], await model.status()
    assert address in page(address) and list(status.applications["web"].relations) == ["db"]
    await model.stacks.remove("s")
    await model.wait(60)
    assert not (status := await model.status()).applications and not status.machines


GATED = """
n=$(cat /steps 2>/dev/null | wc -l); echo $n >>/steps
until [ -e /gate$n ]; do sleep 0.02; done
echo $n >>/ended
"""


async def test_a_service_survives_a_crash_and_moves_with_no_operation_repeated(covey, tmp_path):
    def begun(count):
        eventually(lambda: (root / "steps").exists() and len((root / "steps").read_text().split()) == count)

    def let_end(number):
        (root / f"gate{number}").touch()
        eventually(lambda: (root / "ended").exists() and str(number) in (root / "ended").read_text())

    bootstrap_pair(covey)
    async with open_pair(covey) as (a, b):
        model = await a.model("default")
        await b.model_by_uuid((await b.model("default")).uuid).rename("spare")
        await model.add_machines(1)
        await model.wait(60)
        await model.inventory.add(
            service(tmp_path, {"box": {"type": "Box"}}, "stock.yaml"), bind={"box": "0"}
        )
        root = Path(f"/proc/{agent_pid(covey, (await model.status()).machines['0'].instance_id)}/root")
        path = service(
            tmp_path, "web: {type: App, requirements: [host: {node: Box, allocation: {num_cpus: 1}}]}"
        )
        (tmp_path / "step.sh").write_text(GATED)
        await model.stacks.deploy(path, "s")
        let_end(0)
        begun(2)
        os.kill(covey.json("show-controller", "a")["a"]["pid"], signal.SIGKILL)
        let_end(1)
        covey("start-controller", "a")
        begun(3)
        stock = await model.inventory.all()
        await a.moves.migrate(model.uuid, b)
        let_end(2)
        assert (await sole_owner(model.uuid, a, b))[0] is b
        model = b.model_by_uuid(model.uuid)
        assert (await model.stacks.show("s")).status == "CREATE_COMPLETE"
        assert await model.inventory.all() == stock and stock["box"].claimed == {"host.num_cpus": 1}

        backup = asyncio.create_task(model.services.run_operation("s", "web", "Care.backup"))
        await asyncio.to_thread(begun, 4)
        await b.moves.migrate(model.uuid, a)
        let_end(3)
        assert (await backup).state == "completed"
        await sole_owner(model.uuid, b, a)
        model = a.model_by_uuid(model.uuid)
        await output(model, "0", "touch /gate4 /gate5")
        await model.stacks.remove("s")
        await model.wait(60)
        assert (await output(model, "0", "cat /steps")).split() == list("012345")


PLAYBOOK = """
- hosts: all
  gather_facts: false
  tasks:
    - copy: {content: "{{ text }}", dest: /srv/page}
    - set_stats: {data: {made: "for {{ port }}"}}
"""


@pytest.mark.skipif(
    not Path("/usr/bin/ansible-playbook").exists(), reason="local machines have the host's /usr"
)
async def test_a_playbook_takes_inputs_as_text_and_gives_outputs(model, tmp_path):
    nodes = """
        host: {type: Compute}
        web:
          type: App
          requirements: [host: host]
          interfaces:
            Standard:
              operations:
                configure:
                  implementation: site.yml
                  inputs: {text: "{{ 6 * 7 }} é"}
                  outputs: {made: [SELF, token_of_work]}
    """
    path = service(tmp_path, nodes, outputs="made: {value: {$get_attribute: [web, token_of_work]}}")
    (tmp_path / "site.yml").write_text(PLAYBOOK)
    await model.stacks.deploy(path, "s")
    await model.wait(90)
    assert (await model.stacks.show("s")).outputs == {"made": "for 80"}
    assert await output(model, "0", "cat /srv/page") == "{{ 6 * 7 }} é"


@pytest.mark.slow
def test_on_lxd_a_machine_grows_to_fit(covey, lxd, tmp_path):
    covey.env |= lxd.env
    covey("bootstrap", "local", "c", "--model-default", "charmhub-url=")
    covey("add-model", "m", "lxd")
    covey("add-machine", "--constraints", "mem=512M cores=1")
    covey.wait()
    nodes = """
        web: {type: App, requirements: [host: host]}
        host:
          type: Compute
          directives: [select, grow]
          node_filter:
            $and:
              - $greater_or_equal: [{$get_property: [SELF, CAPABILITY, host, mem_size]}, 1 GB]
              - $greater_or_equal: [{$get_property: [SELF, CAPABILITY, host, num_cpus]}, 2]
    """
    assert "machine 0 is grown to cores=2 mem=954M" in covey("deploy", service(tmp_path, nodes), "--dry-run")
    covey("deploy", tmp_path / "service.yaml")
    covey.wait()
    assert (
        lxd("config", "get", covey.json("status")["machines"]["0"]["instance-id"], "limits.memory")
        == "954MiB"
    )
    assert covey("exec", "--machine", "0", "--", "nproc").strip() == "2"
