"""Selecting inventory nodes, filling dangling requirements, capacity, and substitution."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from tests.support.services import ServiceWorld, service
from tests.support.world import VAULT

from covey_controller.services.commands import Services
from covey_controller.services.matching import Pool, Reading
from covey_controller.stacks.changes import Stacks
from covey_core.commands import inventory, machines, removal
from covey_core.errors import CoveyError
from covey_core.records import InventoryNode, Machine
from covey_core.stacks.specs import Goal, Scaling
from covey_formats.tosca.evaluation import evaluate
from covey_formats.tosca.model import Call
from covey_formats.validation import gather_service, validate


def box(ram, cpus=4, **properties):
    host = {"host": {"properties": {"num_cpus": cpus}}}
    return {"type": "Box", "attributes": {"ram": f"{ram} GB"}, "capabilities": host, "properties": properties}


def selected(**more):
    return {"type": "Box", "directives": ["select"], **more}


def app(**host):
    return {"type": "App", "requirements": [{"host": host or "Box"}]}


def at_least(gigabytes):
    return selected(attribute_constraints={"ram": [{"greater_or_equal": f"{gigabytes} GB"}]})


def hosts(world, name="s"):
    return {
        path.removesuffix(":host"): one.uses
        for path, one in world.resources(name).items()
        if path.endswith(":host")
    }


@pytest.fixture
def world():
    world = ServiceWorld()
    world.stock({"b2": box(8, rack="r1"), "b10": box(16, rack="r2"), "b11": box(64, 8, rack="r2")})
    return world


@pytest.mark.parametrize(
    ("node", "chosen"),
    [
        (selected(), "b2"),
        (at_least(9), "b10"),
        (selected(attributes={"ram": "64000 MB"}), "b11"),
        (selected(properties={"rack": "r2"}), "b10"),
        (selected(attribute_constraints={"ram": [{"in_range": ["17 GB", "UNBOUNDED"]}]}), "b11"),
        (selected(node_filter={"$has_suffix": [{"$get_property": ["SELF", "rack"]}, "2"]}), "b10"),
        (
            selected(
                node_filter={
                    "$greater_than": [{"$get_property": ["SELF", "CAPABILITY", "host", "num_cpus"]}, 4]
                }
            ),
            "b11",
        ),
        (selected(inventory="b11"), "b11"),
        ({"type": "Compute", "directives": ["inventory"]}, "b2"),
    ],
)
def test_the_first_that_fits_is_selected(world, node, chosen):
    world.deploy({"it": node})
    assert world.resources()["it"].uses == chosen and world.records.count(Machine) == 3


def test_a_plan_says_why_each_other_lost_and_so_does_a_refusal(world):
    assert world.plan({"it": at_least(9)})["it"] == (
        "add",
        "chose b10, from the inventory",
        "not b2: ram >= 9 GB does not hold",
        "not b11: it comes later in the order",
    )
    before = world.snapshot()
    with pytest.raises(
        CoveyError, match=r"(?s)it: nothing in the inventory fits.*not b2, b10, b11: ram >= 99 GB"
    ):
        world.deploy({"made": {"type": "Compute"}, "it": at_least(99)})
    assert world.snapshot() == before


def test_several_matches_are_distinct_and_stay_as_more_are_added(world):
    world.deploy({"it": at_least(9) | {"count": 2}})
    world.stock({"a": box(32)})
    world.command("scale", Scaling("s/it", 3))
    assert [world.resources()[path].uses for path in ("it", "it.1", "it.2")] == ["b10", "b11", "a"]
    with pytest.raises(CoveyError, match="another instance has it"):
        world.command("scale", Scaling("s/it", 4))


def test_a_choice_stays_until_the_template_asks_for_what_it_lacks(world):
    def nodes(gigabytes):
        return {"web": app(node="it"), "it": at_least(gigabytes)}

    world.deploy(nodes(9))
    world.stock({"a": box(32)})
    assert world.deploy(nodes(10)) == []
    world.records.put(replace(world.records.need(InventoryNode, "b10"), attributes={"ram": "1 GB"}))
    assert world.deploy(nodes(10)) == []
    world.result = lambda what, env: {"return-code": int(what == "web start")}
    world.deploy(nodes(11))
    assert world.status().startswith("ROLLBACK_COMPLETE") and world.resources()["it"].uses == "b10"
    world.result = lambda what, env: {"return-code": 0}
    assert world.deploy(nodes(11)) == ["web create", "web configure", "web start", "web stop", "web delete"]
    assert world.resources()["it"].uses == "a"


def test_naming_another_node_moves_it_and_renaming_does_not(world):
    def nodes(web, name, **more):
        return {web: app(node=name, allocation={"num_cpus": 4}), name: selected(**more)}

    world.deploy(nodes("web", "it", inventory="b2"))
    assert "web create" in world.deploy(nodes("web", "it", inventory="b10"))
    assert world.deploy(nodes("web", "that")) == [] and hosts(world) == {"web": "b10"}
    world.deploy(nodes("site", "that"))
    assert hosts(world) == {"site": "b10"}


def test_each_instance_of_a_selected_node_has_room_for_its_share(world):
    world.stock({"c": box(8, 8)})
    world.deploy({"web": app(node="it", allocation={"num_cpus": 3}) | {"count": 4}, "it": selected(count=2)})
    assert list(hosts(world).values()).count("b11") == list(hosts(world).values()).count("c") == 2


@pytest.mark.parametrize(
    "node",
    [
        selected(inventory=["b2", "b2"]),
        selected(inventory=["b2", "b10"], count=1),
        {"type": "Box", "directives": ["grow"]},
    ],
)
def test_a_selection_that_makes_no_sense_is_refused(world, node):
    with pytest.raises(CoveyError, match=r"one node for each instance|only a node with the directive"):
        world.deploy({"it": node})


def test_a_machine_with_no_declaration_is_matched_by_what_its_agent_reports():
    world = ServiceWorld()
    world.run(machines.add_machines, 1)
    world.run(machines.add_machines, 1, constraints={"mem": 32768})
    world.tick()
    (world.folder / "step.sh").write_text("true\n")
    (path := world.folder / "old.yaml").write_text("""
tosca_definitions_version: tosca_simple_yaml_1_0
topology_template:
  node_templates:
    dbms:
      type: DBMS
      interfaces: {Standard: {create: step.sh}}
      requirements:
        - host:
            node_filter:
              capabilities:
                - host: {properties: [mem_size: {greater_or_equal: 16 GB}]}
                - os: {properties: [type: linux, architecture: x86_64]}
""")
    world.deploy(path)
    assert hosts(world) == {"dbms": "machine-1"}
    with pytest.raises(CoveyError, match="it hosts stack s"):
        world.run(removal.remove_machines, ["1"], False)
    world.run(removal.release_machine, "1")
    world.remove()
    assert [machine.dying for machine in world.records.all(Machine)] == [False, False]


def test_dangling_requirements_take_the_template_first_and_respect_capacity(world):
    own = {"type": "Box", "capabilities": {"host": {"properties": {"num_cpus": 3}}}}
    world.deploy({"own": own, "web": app(node="Box", allocation={"num_cpus": 3}) | {"count": 4}})
    assert hosts(world) == {"web": "s/own", "web.1": "b2", "web.2": "b10", "web.3": "b11"}
    world.run(world.change({"web": app(allocation={"num_cpus": 5})}, "t"))  # which claims it at once
    with pytest.raises(CoveyError, match="not b2, b10, b11: it has too little num_cpus left"):
        world.deploy({"web": app(allocation={"num_cpus": 2})}, "u")
    world.remove()
    world.deploy({"web": app(allocation={"num_cpus": 2})}, "u")
    assert (hosts(world, "t"), hosts(world, "u")) == ({"web": "b11"}, {"web": "b2"})


def test_a_selected_node_has_room_for_all_that_name_it(world):
    web = app(node="it", allocation={"num_cpus": 3})
    world.deploy({"a": web, "b": web, "it": selected()})
    assert world.resources()["it"].uses == "b11"
    roomy = {"$greater_or_equal": [{"$available_allocation": ["SELF", "CAPABILITY", "host", "num_cpus"]}, 5]}
    with pytest.raises(CoveyError, match="nothing in the inventory fits"):
        world.deploy({"it": selected(node_filter=roomy)}, "t")


def test_capacity_that_a_rollback_would_need_is_held_until_the_change_succeeds(world):
    def nodes(cpus, port):
        return {
            "web": app(node="it", allocation={"num_cpus": cpus}) | {"properties": {"port": port}},
            "it": selected(inventory="b2"),
        }

    world.deploy(nodes(4, 80))
    world.run(world.change(nodes(1, 81)))
    with pytest.raises(CoveyError, match="too little"):
        world.run(world.change(nodes(3, 80), "t"))
    world.settle()
    world.deploy(nodes(3, 80), "t")
    assert world.status("t") == "CREATE_COMPLETE"


def test_a_node_that_has_no_machine_cannot_host_work(world):
    world.stock({"a": box(99)}, bound=False)
    assert "not a: it is bound to no machine" in world.plan({"web": app()})["web:host"]


def test_filling_makes_no_cycle_and_passes_over_what_is_optional(world):
    peered = {"type": "App", "requirements": [{"host": "Box"}, {"peer": {"node": "App", "optional": True}}]}
    world.deploy({"a": peered, "b": peered})
    assert [path for path in world.resources() if path.endswith(":peer")] == ["a:peer"]


def test_a_node_in_use_stays_in_the_inventory(world):
    world.deploy({"it": selected()})
    with pytest.raises(CoveyError, match="change or remove s first"):
        world.run(inventory.remove_inventory, ["b2"])
    with pytest.raises(CoveyError, match='bound to "b2" already'):
        world.run(inventory.add_inventory, [InventoryNode(id="twin", types=("Box",), machine="0")])
    world.remove()
    world.run(inventory.remove_inventory, ["b2"])


def test_a_machine_is_grown_only_if_the_cloud_can_and_the_template_allows(world):
    world.stock({"live": {"type": "Box"}})
    node = at_least(100)
    for asked, goal in ((node, Goal(resizes=True)), (node | {"directives": ["select", "grow"]}, Goal())):
        with pytest.raises(CoveyError, match="nothing in the inventory fits"):
            world.deploy({"it": asked}, goal=goal)
    world.deploy({"it": node | {"directives": ["select", "grow"]}}, goal=Goal(resizes=True))
    assert world.status() == "CREATE_COMPLETE" and world.records.need(Machine, "3").hardware.ram >= 100e9


def test_the_resolved_template_is_closed_and_changes_nothing(world):
    pool = {"type": "Box", "count": 2, "capabilities": {"host": {"properties": {"num_cpus": 2}}}}
    nodes = {
        "pool": pool,
        "web": app(allocation={"num_cpus": 2}) | {"count": 2},
        "db": {"type": "App"},
        "it": at_least(9),
    }
    world.deploy(nodes)
    world.command("scale", Scaling("s/web", 6))
    (path := world.folder / "resolved.yaml").write_text(
        world.run(lambda tx: Services(Stacks(tx, VAULT)).export("s"))
    )
    assert not validate(world.folder / "service.yaml", closed=True).valid
    assert validate(path, closed=True).errors == []
    before = hosts(world)
    assert world.deploy(path) == [] and hosts(world).keys() == before.keys()
    world.remove()
    world.deploy(path)
    assert {name: uses for name, uses in hosts(world).items() if name != "db"} == {
        k: v for k, v in before.items() if k != "db"
    }


def substitute(world, name, port):
    mappings = f"""
        node_type: App
        substitution_filter: {{$equal: [{{$get_property: [SELF, port]}}, {port}]}}
        properties: {{port: port}}
        capabilities: {{endpoint: [front, endpoint]}}
        requirements: [host: [[front, host], [back, host]]]
    """
    front = {
        "type": "App",
        "properties": {"port": {"$get_input": "port"}},
        "requirements": [{"peer": "back"}],
    }
    nodes = {"front": front, "back": {"type": "App"}}
    return service(world.folder, nodes, name, inputs="port: {type: integer}", substitution_mappings=mappings)


def test_a_substitute_comes_from_the_imports_or_the_catalog_with_its_mappings(world):
    def nodes(port):
        abstract = app(node="it") | {"directives": ["substitute"], "properties": {"port": port}}
        user = {"type": "App", "requirements": [{"host": "it"}, {"peer": "site"}]}
        return {"site": abstract, "user": user, "it": at_least(9)}

    substitute(world, "imported.yaml", 81)
    more = {
        "imports": ["imported.yaml"],
        "goal": Goal(templates={"listed": gather_service(substitute(world, "l.yaml", 82))[0]}),
    }
    ran = world.deploy(nodes(81), **more)
    assert [one for one in ran if one.endswith("start")] == [
        "site/back start",
        "site/front start",
        "user start",
    ]
    assert world.envs["site/front configure"]["port"] == "81"
    assert {world.resources()[path].physical for path in ("site/front", "site/back")} == {"1"}
    assert world.plan(nodes(82), **more)["site"][2] == "substituted by listed of the catalog"
    plain = nodes(81) | {"site": app(node="it")}
    ran = world.deploy(plain)
    assert ran.index("site/front stop") < ran.index("site create")
    assert "site stop" in world.deploy(nodes(81), **more)
    with pytest.raises(CoveyError, match=r"(?s)no template stands in for App.*substitution_filter"):
        world.deploy(nodes(83), **more)


SIGNS = st.sampled_from(["equal", "less_than", "less_or_equal", "greater_than", "greater_or_equal"])


@settings(max_examples=40)
@given(st.lists(st.none() | st.integers(0, 9), max_size=30), st.integers(1, 30), SIGNS, st.integers(-1, 10))
def test_an_index_answers_as_trying_each_would(values, times, sign, bound):
    nodes = [InventoryNode(id="", types=(), attributes={"n": value}) for value in values * times]
    read = Reading("", "n")
    clause = Call(sign, [Call("value", [read], None), bound], None)
    tried = [
        n for n, value in enumerate(values * times) if value is not None and evaluate(clause, {read: value})
    ]
    assert list((pool := Pool(nodes)).members(pool.passing(clause))) == tried
