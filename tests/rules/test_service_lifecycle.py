"""Which operations a service runs, in what order, as it is deployed, changed, rolled back and removed."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tests.support.services import ServiceWorld, service

from covey_core.commands import removal
from covey_core.errors import CoveyError
from covey_core.records import Machine, Stack, StackData, Storage
from covey_core.stacks.specs import Goal

HOST = {"type": "Compute"}


def app(host="host", peers=(), **more):
    return {"type": "App", "requirements": [{"host": host}, *({"peer": one} for one in peers)], **more}


def operation(name, **definition):
    return {"interfaces": {"Standard": {"operations": {name: definition}}}}


def failing(*which):
    return lambda what, env: {
        "return-code": int(what in which or env.get("port") in which),
        "stderr": "no luck",
    }


@pytest.fixture
def world():
    return ServiceWorld()


def test_a_node_waits_for_those_it_needs_and_goes_before_them(world):
    nodes = {"web": app(peers=["db"]), "db": app(), "host": HOST}
    assert world.deploy(nodes) == [
        *("db create", "db configure", "db start", "web create", "web:peer pre_configure_source"),
        *("web configure", "web start", "web:peer add_target"),
    ]
    assert world.deploy(nodes) == [] and world.plan(nodes) == {}
    assert world.remove() == ["web:peer remove_target", "web stop", "web delete", "db stop", "db delete"]
    assert {record.kind for record in world.records} == {"model", "counter", "task"}


def test_nodes_that_need_nothing_of_each_other_run_at_once(world):
    assert world.deploy({"a": app(), "b": app(), "host": HOST})[:2] == ["a create", "b create"]


def test_an_update_runs_what_has_changed_and_a_rollback_runs_it_back(world):
    def with_port(port):
        return {"web": app(properties={"port": port}), "other": app(), "host": HOST}

    world.deploy(with_port(80))
    assert world.plan(with_port(81))["web"][:2] == ("change", "in place: port")
    assert world.deploy(with_port(81)) == ["web stop", "web configure", "web start"]
    world.result = failing("82")
    assert world.deploy(with_port(82)) == ["web stop", "web configure", "web configure", "web start"]
    assert (
        world.status()
        == "ROLLBACK_COMPLETE: web: Standard.configure: its script ended with status 1: no luck"
    )
    assert world.envs["web configure"]["port"] == "81"


def test_a_failed_deployment_takes_down_what_it_began(world):
    world.result = failing("web start", "web stop")
    assert world.deploy({"web": app(), "host": HOST})[-3:] == ["web start", "web stop", "web delete"]
    assert world.status().startswith("ROLLBACK_COMPLETE") and not world.records.count(Machine)


def test_what_is_renamed_is_stopped_first_and_its_data_is_never_deleted(world):
    def nodes(name):
        return {name: app(), "web": app(peers=[name]), "host": HOST}

    world.deploy(nodes("old"))
    world.result = failing("new start")
    assert not [one for one in world.deploy(nodes("new")) if one.endswith("delete")]
    assert world.status().startswith("ROLLBACK_COMPLETE") and "old start" in world.ran
    world.result = failing()
    ran = world.deploy(nodes("new"))
    assert ran[:2] == ["old stop", "new create"] and "old delete" not in ran
    assert ran.index("web:peer remove_target") < ran.index("web:peer add_target")
    assert "new delete" in world.remove()


def test_what_is_dropped_is_deleted_only_once_the_change_has_succeeded(world):
    def nodes(name):
        return {name: app(**operation("delete", inputs={"folder": name})), "host": HOST}

    world.deploy(nodes("old"))
    assert world.deploy(nodes("new")) == [
        "old stop",
        "new create",
        "new configure",
        "new start",
        "old delete",
    ]


def test_a_failed_removal_from_a_borrowed_machine_is_told_and_can_be_forced(world):
    world.stock({"box": {"type": "Box"}})
    world.deploy({"web": app(), "host": {"type": "Box", "directives": ["select"]}})
    world.result = failing("web delete")
    world.remove()
    assert world.status().startswith("DELETE_FAILED: web: Standard.delete") and "--force" in world.status()
    assert world.remove() == ["web delete"]
    assert world.remove(force=True) == [] and not world.records.count(Stack)


def test_outputs_become_attributes_which_others_wait_for(world):
    world.result = lambda what, env: {"return-code": 0, "outputs": {"made": "t0k"}}
    reader = operation("create", inputs={"seen": {"$get_attribute": ["late", "token_of_work"]}})
    writer = operation("start", outputs={"made": ["SELF", "token_of_work"]})
    outputs = {
        "both": {
            "value": {
                "$concat": [
                    {"$get_attribute": ["late", "token_of_work"]},
                    "@",
                    {"$get_attribute": ["host", "private_address"]},
                ]
            }
        }
    }
    ran = world.deploy({"early": app(**reader), "late": app(**writer), "host": HOST}, outputs=outputs)
    assert ran.index("early create") > ran.index("late start")
    assert (world.envs["early create"]["seen"], world.outputs()) == ("t0k", {"both": "t0k@at-0"})

    world.result = lambda what, env: {"return-code": 0}
    world.deploy({"late": app(**writer), "host": HOST}, "t")
    assert 'gave no output "made"' in world.status("t")


def test_a_lost_machine_is_made_again_with_all_on_it(world):
    nodes = {"web": app(), "host": HOST}
    world.deploy(nodes)
    world.run(removal.remove_machines, ["0"], True)
    assert world.deploy(nodes) == ["web create", "web configure", "web start"]
    assert [machine.id for machine in world.records.all(Machine)] == ["1"]


def test_compute_and_storage_become_a_machine_and_a_volume(world):
    def nodes(memory):
        return f"""
            disk: {{type: BlockStorage, properties: {{size: 1500 MB}}}}
            host:
              type: Compute
              capabilities:
                host: {{properties: {{num_cpus: 2, mem_size: {memory}}}}}
                os: {{properties: {{distribution: Ubuntu, version: "22.10", architecture: x86_64}}}}
              requirements:
                - local_storage: {{node: disk, relationship: {{properties: {{location: /srv/data}}}}}}
        """

    world.deploy(nodes("1 GiB"))
    (machine,), (volume,) = world.records.all(Machine), world.records.all(Storage)
    assert (str(machine.base), machine.constraints) == (
        "ubuntu@22.10",
        {"arch": "amd64", "cores": 2, "mem": 1024},
    )
    assert (volume.size, volume.machine, volume.location) == (2048, "0", "/srv/data")
    with pytest.raises(CoveyError, match="cannot raise mem of a running machine"):
        world.deploy(nodes("2 GiB"))
    world.deploy(nodes("2 GiB"), goal=Goal(resizes=True))
    assert world.records.need(Machine, "0").constraints["mem"] == 2048
    world.remove()
    assert not world.records.count(Storage) and not world.records.count(Machine)


def test_what_writes_to_a_volume_is_stopped_before_that_moves(world):
    def nodes(host):
        attached = {"node": "disk", "relationship": {"properties": {"location": "/srv/data"}}}
        disk = {"type": "BlockStorage", "properties": {"size": "1 GB"}}
        return {"disk": disk, host: HOST | {"requirements": [{"local_storage": attached}]}, "db": app(host)}

    world.deploy(nodes("one"))
    world.result = failing("db configure")
    ran = world.deploy(nodes("two"))
    assert ran[:2] == ["db stop", "two:local_storage:mount unmount"] and ran.count("db start") == 1
    assert world.status().startswith("ROLLBACK_COMPLETE") and world.records.all(Storage)[0].machine == "0"


def test_scaling_a_host_moves_nothing(world):
    world.deploy({"web": app(count=2), "host": HOST})
    assert world.deploy({"web": app(count=2), "host": HOST | {"count": 2}}) == []


def test_a_new_stop_shows_in_the_plan(world):
    world.deploy({"web": app(), "host": HOST})
    nodes = {"web": app(**operation("stop", inputs={"how": "gently"})), "host": HOST}
    assert world.plan(nodes) == {"web": ("change", "in place: stop")}


def test_an_attribute_with_a_secrets_name_is_one(world):
    world.result = lambda what, env: {
        "return-code": int("start" in what),
        "outputs": {"made": "hunter22"},
        "stderr": "hunter22",
    }
    path = service(
        world.folder, {"web": app(**operation("create", outputs={"made": ["SELF", "token"]})), "host": HOST}
    )
    (types := world.folder / "types.yaml").write_text(types.read_text().replace("token_of_work", "token"))
    world.deploy(path)
    assert world.status().endswith("status 1: ******")


def test_a_node_without_a_host_runs_on_a_machine_of_the_stack(world):
    lone = {"type": "tosca.nodes.Root", **operation("create", implementation="step.sh")}
    assert world.deploy({"a": lone, "b": lone}) == ["a create", "b create"]
    assert [machine.stack for machine in world.records.all(Machine)] == ["s/:machine"]


def test_files_are_kept_just_while_they_are_needed(world):
    def files():
        return [one.id for one in world.records.all(StackData) if "/file/" in one.id]

    path = service(world.folder, {"web": app(), "host": HOST})
    world.deploy(path)
    before = files()
    (world.folder / "step.sh").write_text("echo other\n")
    assert world.deploy(path) == ["web stop", "web create", "web configure", "web start"]
    assert len(files()) == len(before) and files() != before


def test_the_simple_profile_multiplies_software_with_its_host(world):
    (world.folder / "step.sh").write_text("true\n")
    (path := world.folder / "old.yaml").write_text("""
tosca_definitions_version: tosca_simple_yaml_1_3
topology_template:
  inputs: {version: {default: 1.10}}
  node_templates:
    servers: {type: Compute, capabilities: {scalable: {properties: {default_instances: 2, max_instances: 5}}}}
    dbms:
      type: DBMS
      properties: {port: 5432}
      requirements: [host: servers]
      interfaces:
        Standard:
          create: {implementation: step.sh, inputs: {at: {get_attribute: [HOST, private_address]}}}
    data:
      type: Database
      properties: {name: shop}
      requirements: [host: dbms]
      interfaces:
        Standard:
          create:
            implementation: step.sh
            inputs:
              port: {get_property: [HOST, port]}
              made: {get_operation_output: [dbms, Standard, create, socket]}
              version: {get_input: version}
""")
    world.result = lambda what, env: {"return-code": 0, "outputs": {"socket": "/run/s"}}
    assert sorted(world.deploy(path)) == ["data create", "data.1 create", "dbms create", "dbms.1 create"]
    assert [world.envs[f"{name} create"]["at"] for name in ("dbms", "dbms.1")] == ["at-0", "at-1"]
    assert {"port": "5432", "made": "/run/s", "version": "1.10"}.items() <= world.envs[
        "data.1 create"
    ].items()
    assert world.resources()["data.1"].physical == "1"


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("{$sum: [1 GB, 500 MB]}", "1.5 GB"),
        ("{$round: [3.5]}", 3),
        ("{$token: ['a:b', ':', 1]}", "b"),
        ("{$token: ['a-*-b', '-*', 1]}", "b"),
        ("{$join: [{$union: [[1, 2], [2, 3]]}, '-']}", "1-2-3"),
        ("{$intersection: [[1, 2], [2, 3]]}", [2]),
        ("{$get_property: [web, ALL, port]}", [8000, 8001]),
        ("{$get_property: [web, 1, RELATIONSHIP, peer, TARGET, port]}", 80),
        ("{$get_property: [db, CAPABILITY, endpoint, RELATIONSHIP, ALL, SOURCE, port]}", [8000, 8001]),
        ("{$get_attribute: [db, CAPABILITY, endpoint, ip_address]}", "at-0"),
        ("{$get_attribute: [web, 1, state]}", "started"),
    ],
)
def test_functions_see_the_deployed_graph(world, expression, value):
    web = app(peers=["db"], count=2, properties={"port": {"$sum": [8000, "$node_index"]}})
    world.deploy({"web": web, "db": app(), "host": HOST}, outputs=f"it: {{value: {expression}}}")
    assert world.outputs() == {"it": value}


def doubling(depth):
    nodes = {"n0": {"type": "Box", "properties": {"rack": "ab"}}}
    for n in range(1, depth):
        nodes[f"n{n}"] = {
            "type": "Box",
            "properties": {"rack": {"$concat": [{"$get_property": [f"n{n - 1}", "rack"]}] * 2}},
        }
    return nodes


def waiting_for(other):
    wants = {"inputs": {"it": {"$get_attribute": [other, "token_of_work"]}}}
    return app(**operation("create", outputs={"made": ["SELF", "token_of_work"]}, **wants))


@pytest.mark.parametrize(
    ("nodes", "sections", "problem"),
    [
        ({"a": app(peers=["b"]), "b": app(peers=["a"]), "host": HOST}, {}, "form a cycle: . needs . needs"),
        ({"a": waiting_for("b"), "b": waiting_for("a"), "host": HOST}, {}, "wait for each other"),
        (
            {"a": app(**operation("start", implementation="gone.sh")), "host": HOST},
            {},
            'a: there is no file "gone.sh"',
        ),
        (
            {"a": {"type": "ObjectStorage", "properties": {"name": "x"}}},
            {},
            "makes no tosca.nodes.Storage.Obj",
        ),
        ({"a": {**HOST, "count": 10**9}}, {}, "limited to 20000"),
        ({"a": {**HOST, "count": 2}, "a.1": HOST}, {}, "rename one"),
        (doubling(60), {}, "a value is limited"),
        ({"a": HOST}, {"inputs": "size: {type: integer}"}, "add --param size=VALUE"),
        ({"a": HOST}, {"parameters": {"size": "1"}}, 'no input "size"'),
        ({"a": HOST}, {"inputs": "size: {type: integer}", "parameters": {"size": "big"}}, "type integer"),
        ({"a": HOST}, {"policies": "- p: {type: tosca.policies.Placement}"}, "has no triggers"),
        ({"a": HOST}, {"workflows": "deploy: {}"}, "works out"),
    ],
)
def test_what_cannot_be_deployed_is_refused_with_nothing_made(world, nodes, sections, problem):
    before = world.snapshot()
    with pytest.raises(CoveyError, match=problem):
        world.deploy(nodes, **sections)
    assert world.snapshot() == before


VERSIONS = st.tuples(st.integers(0, 2), st.sampled_from([80, 81, 666]), st.booleans(), st.booleans())
"""How many instances, their port (of which 666 fails), whether they have a peer, and which host."""


@settings(max_examples=25)
@given(st.lists(st.tuples(VERSIONS, st.sampled_from([0, 1, 3, 6, 40])), min_size=1, max_size=4))
def test_changes_that_overtake_each_other_leave_just_what_is_wanted_running(changes):
    world, running = ServiceWorld(), {}

    def result(what, env):
        name, step = what.split()
        if step in ("start", "stop"):
            running[env["COVEY_NODE"]] = name if step == "start" else None
        return {"return-code": int(env.get("port") == "666")}

    world.result = result
    for (count, port, has_peer, moved), ticks in changes:
        host = "far" if moved else "near"
        web = app(host, ["db"] * has_peer, count=count, properties={"port": port})
        world.run(world.change({"web": web, "db": app("near"), "near": HOST, host: HOST}))
        for _ in range(ticks):
            world.tick()
    world.settle()
    assert world.status().startswith("ROLLBACK_COMPLETE") == (port == 666 and count > 0)
    wanted = {one.id for one in world.resources().values() if one.type == "node App"}
    assert {id for id, name in running.items() if name} == wanted
    world.remove()
    assert not any(running.values()) and not world.records.count(Machine)
