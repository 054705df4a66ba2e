"""Day 2: operations, workflows, notifications and policies."""

import pytest
from tests.support.services import ServiceWorld
from tests.support.world import VAULT

from covey_controller.services.commands import Services
from covey_controller.stacks.changes import Stacks
from covey_core.errors import CoveyError
from covey_core.records import InventoryNode, Machine
from covey_core.stacks.specs import Order, Scaling

NODES = """
    host: {type: Compute}
    db: {type: App, requirements: [host: host]}
    web: {type: App, count: 2, requirements: [host: host]}
"""
WORKFLOWS = """
    upkeep:
      steps:
        pause: {target: web, activities: [call_operation: Standard.stop], on_success: [save]}
        save: {target: db, activities: [call_operation: Care.backup], on_success: resume, on_failure: resume}
        resume: {target: web, activities: [inline: wake]}
    wake:
      steps:
        first:
          target: web
          filter: {$equal: [$node_index, 0]}
          activities: [call_operation: Standard.start]
    twice:
      steps:
        one: {target: db, activities: [call_operation: Care.backup]}
        two: {target: db, activities: [call_operation: Care.backup]}
    guarded:
      precondition: {$equal: [{$get_attribute: [db, load]}, 5]}
      steps: {one: {target: db, activities: [set_state: odd]}}
"""
POLICIES = """
    - healing:
        type: tosca.policies.Root
        triggers: {revive: {event: down, action: [delegate: heal]}}
    - scaling:
        type: covey.policies.Scaling
        targets: [web]
        properties: {max_instances: 3}
        triggers:
          busy:
            event: Care.load
            condition: {$greater_than: [{$get_attribute: [SELF, load]}, 80]}
            action: [delegate: scale_out]
"""


@pytest.fixture
def world():
    world = ServiceWorld()
    world.deploy(
        NODES, workflows=WORKFLOWS, policies=POLICIES, outputs="load: {value: {$get_attribute: [db, load]}}"
    )
    return world


def workflow(world, name):
    world.command("start", Order("s", name, is_workflow=True))
    run = world.last_run()
    return run.state, [f"{one.node} {one.operation.partition('.')[2]}" for one in run.results]


def test_an_operation_runs_on_one_instance_or_all(world):
    assert world.command("start", Order("s/web", "Care.backup")) == ["web (run)", "web.1 (run)"]
    assert world.command("start", Order("s/web.0", "Standard.configure", {"port": "90"})) == ["web (run)"]
    assert world.envs["web (run)"]["port"] == "90"
    assert "web stop" in world.remove()


@pytest.mark.parametrize(
    ("order", "problem"),
    [
        (Order("s/wob", "Care.backup"), 'no node "wob"; did you mean "web"'),
        (Order("s/web", "Care.bakup"), 'did you mean "Care.backup"'),
        (Order("s/host", "Standard.start"), "has no implementation"),
        (Order("s/web", "Standard.configure", {"port": "x"}), "type integer"),
        (Order("s/web", "Standard.configure", {"prt": "1"}), 'no input "prt"'),
        (Order("s", "guarded", is_workflow=True), "precondition"),
    ],
)
def test_a_bad_order_is_refused_with_nothing_changed(world, order, problem):
    before = world.snapshot()
    with pytest.raises(CoveyError, match=problem):
        world.command("start", order)
    assert world.snapshot() == before


def test_a_workflow_follows_success_and_failure(world):
    steps = ["web stop", "web.1 stop", "db backup", "web start"]
    assert workflow(world, "upkeep") == ("completed", steps)
    world.result = lambda what, env: {"return-code": int(what == "db (run)")}
    assert workflow(world, "upkeep") == ("failed", steps)
    assert world.deploy(NODES) == ["web.1 start"]


def test_steps_on_one_node_take_turns(world):
    assert workflow(world, "twice") == ("completed", ["db backup", "db backup"])


def test_a_change_does_not_cut_a_run_short_but_a_removal_does(world):
    world.run(lambda tx: Services(Stacks(tx, VAULT)).start(Order("s/db", "Care.backup")))
    with pytest.raises(CoveyError, match=r"is running Care.backup of db"):
        world.run(world.change(NODES))
    assert "db (run)" not in world.remove() and not world.records.count(Machine)


def test_a_notification_sets_attributes_and_outputs_follow(world):
    assert world.notify("db", "Care.load", percent="99") == []
    assert world.outputs() == {"load": 99}
    with pytest.raises(CoveyError, match="type integer"):
        world.notify("db", "Care.load", percent="lots")


def test_a_policy_scales_on_its_condition_and_within_its_bounds(world):
    assert world.notify("web.1", "Care.load", percent="50") == []
    assert world.notify("web", "Care.load", percent="90") == [
        "web.2 create",
        "web.2 configure",
        "web.2 start",
    ]
    assert world.notify("web", "Care.load", percent="90") == []
    assert world.deploy(NODES) == [] and world.command("scale", Scaling("s/web", 2)) == [
        "web.2 stop",
        "web.2 delete",
    ]
    with pytest.raises(CoveyError, match="needs targets and max_instances"):
        world.deploy(
            NODES,
            policies=POLICIES.replace("covey.policies", "tosca.policies").replace("max_instances: 3", ""),
        )


def test_healing_sets_a_node_up_again_though_it_cannot_be_stopped(world):
    world.result = lambda what, env: {"return-code": int(what.endswith("stop"))}
    assert world.notify("db", "down") == ["db stop", "db create", "db configure", "db start"]
    assert (world.status(), world.last_run().state) == ("UPDATE_COMPLETE", "completed")


def test_a_script_may_notify_only_for_a_node_on_its_machine_and_counts_once(world):
    node = world.resources()["db"].id
    with pytest.raises(CoveyError, match="no such node"):
        world.command("notify_from", "7", node, "r", Order("", "down"))
    assert world.command("notify_from", "0", node, "r", Order("", "down"))
    assert not world.command("notify_from", "0", node, "r", Order("", "down"))


def test_what_is_said_of_a_selected_node_reaches_the_inventory():
    world = ServiceWorld()
    world.stock({"old": {"type": "App"}})
    world.deploy({"it": {"type": "App", "directives": ["select"]}})
    world.notify("it", "Care.load", percent="7")
    assert world.records.need(InventoryNode, "old").attributes["load"] == 7
    with pytest.raises(CoveyError, match="lifecycle is not this service's"):
        world.command("start", Order("s/it", "Standard.delete"))
