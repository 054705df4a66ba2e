"""However a stack's changes overtake each other and fail, it ends as some goal says, with nothing over."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st
from tests.support.stacks import attr, ref
from tests.support.world import World

from covey_controller.stacks.changes import Stacks, load
from covey_controller.vault import SivVault
from covey_core.commands import storage, tasks
from covey_core.records import Machine, Stack, StackResource, Storage, Task
from covey_core.stacks import scripts
from covey_core.stacks.files import StackFiles
from covey_core.stacks.specs import Goal, Results, StackDeployment

VAULT = SivVault(bytes(64))
VERSIONS = st.tuples(st.integers(0, 3), st.integers(0, 1), st.integers(1, 2), st.booleans())
"""How many servers, which user data, the volume's size, and whether the script fails."""


def files_of(version):
    count, data, size, fails = version
    host = {
        "type": "OS::Nova::Server",
        "properties": {"flavor": "default", "user_data": f"#!/bin/sh\n{data}"},
    }
    run = {"config": ref("script"), "servers": attr("group", "refs_map"), "input_values": {"fails": fails}}
    resources = {
        "host": host,
        "group": {
            "type": "OS::Heat::ResourceGroup",
            "properties": {"count": count + fails, "resource_def": host},
        },
        "data": {"type": "OS::Cinder::Volume", "properties": {"size": size}},
        "attached": {
            "type": "OS::Cinder::VolumeAttachment",
            "properties": {"volume_id": ref("data"), "instance_uuid": ref("host")},
        },
        "script": {"type": "OS::Heat::SoftwareConfig", "properties": {"config": "true"}},
        "run": {"type": "OS::Heat::SoftwareDeploymentGroup", "properties": run},
    }
    document = {
        "heat_template_version": "2021-04-16",
        "resources": resources,
        "outputs": {"version": {"value": version}},
    }
    return StackFiles("main", {"main": json.dumps(document)})


def tick(world):
    """The cloud and the agents do a round of their work, and the stack takes its next pass."""
    for held in world.records.all(Storage):
        if held.location:
            world.run(storage.record_cloud, held.id, volume=held.creation, source="/source")
        elif held.machine:
            world.run(storage.record_cloud, held.id, machine="", source="")
        elif held.fate:
            world.records.drop(Storage, held.id)
    world.provision_machines()
    for task in [task for task in world.records.all(Task) if task.open_on]:
        script = scripts.script_for(world.records, VAULT, task.id, task.machine)
        world.run(tasks.report_task, task.id, "completed", "", 0)
        world.run(
            scripts.note_result,
            VAULT,
            task,
            {"return-code": int(script.get("env", {}).get("fails") == "true")},
        )
    world.now += 1
    if (stack := world.records.get(Stack, "s")) and stack.phase:
        world.run(lambda tx: Stacks(tx, VAULT).advance("s"))
    return (stack := world.records.get(Stack, "s")) and stack.phase


@settings(max_examples=60)
@given(st.lists(st.tuples(VERSIONS, st.sampled_from([0, 1, 2, 3, 30])), min_size=1, max_size=5))
def test_changes_end_in_a_goal_with_nothing_over(changes):
    world = World()
    records = world.records

    def proven():
        return {one.id for one in records.all(StackResource) if one.proven and one.state != "deleting"}

    for version, ticks in changes:
        before, spec = proven(), StackDeployment("s", files_of(version), fate="destroy")
        world.run(lambda tx, spec=spec: Stacks(tx, VAULT).deploy(spec, Goal()))
        for _ in range(ticks):
            tick(world)
    for _ in range(40):
        tick(world)

    stack, results = records.need(Stack, "s"), load(records, VAULT, "s", "results", Results)
    assert not stack.phase and not stack.stuck and bool(stack.failure) == version[3]
    reached = results.levels[""].outputs["version"] if results.levels else None
    assert proven() == before if stack.failure else reached == list(version)
    assert records.count(Machine) == (reached[0] + 1 if reached else 0)
    assert [(one.size, bool(one.source)) for one in records.all(Storage)] == (
        [(reached[2] * 1024, True)] if reached else []
    )

    world.run(lambda tx: Stacks(tx, VAULT).remove("s", "destroy", force=False))
    for _ in range(20):
        tick(world)
    assert {record.kind for record in records} <= {"model", "counter", "task"}
