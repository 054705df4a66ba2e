"""Updating stacks: in place, by replacement, in batches, and rolling back."""

import asyncio
import json

import pytest
from tests.support.charms import output, shell_charm, until
from tests.support.stacks import attr, deployment, ref, script, server, template

from covey.client import Denied, Home, Invalid, NotFound, Refused, open_model
from covey_system.processes import Process

VOLUME = "OS::Cinder::Volume", {"size": 1}


def attachment(on="host", volume=None):
    given = {"volume_id": volume or ref("data"), "instance_uuid": ref(on), "mountpoint": "/srv/data"}
    return "OS::Cinder::VolumeAttachment", given


async def machines(model):
    return {one.display_name: id for id, one in (await model.status()).machines.items()}


async def test_a_failed_update_rolls_back_whole_across_nested_stacks_and_a_crash(covey, tmp_path):
    covey("bootstrap", "local", "c")

    def version(number, check="true"):
        inner = {
            "host": server(user_data=f"#!/bin/sh\necho {number} >/var/born"),
            "data": VOLUME,
            "attached": attachment(),
            "log": script(f"echo {number} >>/srv/data/log"),
            "write": (*deployment("log", "host"), {"depends_on": "attached"}),
        }
        template(tmp_path, inner, "inner.yaml", outputs={"host": ref("host")})
        last = {"config": ref("check"), "server": attr("app", "host")}
        resources = {
            "app": ("inner.yaml", {}),
            "check": script(check),
            "last": ("OS::Heat::SoftwareDeployment", last),
        }
        return template(
            tmp_path,
            resources | {"number": ("OS::Heat::Value", {"value": number})},
            outputs={"n": attr("number", "value")},
        )

    async with open_model(home=Home(covey.home)) as model:
        await model.stacks.deploy(version(1), "s")
        await model.wait()
        before, resources = await model.stacks.show("s"), await model.cloud_resources()
        plan = await model.plan(lambda m: m.stacks.deploy(version(2), "s"))
        actions = {change.name: change.action for change in plan.changes}
        assert [actions.get(f"s/{name}") for name in ("app/host", "app/attached", "app/data", "number")] == [
            "replace",
            "change",
            None,
            "change",
        ]

        await model.stacks.deploy(version(2, "echo no good >&2; exit 3"), "s")
        await until(lambda: _has(model, "1"))
        Process.running(model._connection.home.controller_folder(model.account.uuid) / "controller.pid").end()
        await asyncio.to_thread(covey, "start-controller")
        with pytest.raises(Refused, match="ROLLBACK_COMPLETE: last: its script ended with status 3: no good"):
            await model.wait()
        after = await model.stacks.show("s")
        assert after.outputs == {"n": 1} and await model.cloud_resources() == resources
        assert {k: v.id for k, v in after.resources.items()} == {k: v.id for k, v in before.resources.items()}
        assert await output(model, "0", "cat /var/born /srv/data/log") == "1\n1\n2"

        await model.stacks.deploy(version(3), "s")
        await model.wait()
        assert await machines(model) == {"s/app/host": "2"}
        assert await output(model, "2", "cat /var/born /srv/data/log") == "3\n1\n2\n3"
        assert "ROLLBACK_IN_PROGRESS" in [event.status for event in await model.stacks.events("s")]


async def _has(model, machine):
    return machine in (await model.status()).machines


async def test_a_group_rolls_in_batches_and_a_wait_condition_hears_from_user_data(model, tmp_path):
    def version(word):
        config = {
            "write_files": [{"path": "/var/é", "content": "it's $here"}],
            "runcmd": [["touch", "/var/ran"]],
        }
        signal = {
            "str_replace": {
                "template": '#!/bin/sh\nS --data-binary \'{"data": "up"}\'',
                "params": {"S": attr("handle", "curl_cli")},
            }
        }
        step = script(f"echo +{word} >>/var/steps; sleep 0.2; echo -{word} >>/var/steps")
        run = "OS::Heat::SoftwareDeployment", {"server": {"get_param": "on"}, "config": ref("step")}
        template(tmp_path, {"step": step, "run": run}, "member.yaml", parameters={"on": {"type": "string"}})
        members = {"type": "member.yaml", "properties": {"on": ref("host")}}
        rolling = {"update_policy": {"rolling_update": {"max_batch_size": 2, "pause_time": 0.3}}}
        resources = {
            "handle": ("OS::Heat::WaitConditionHandle", {}),
            "ready": ("OS::Heat::WaitCondition", {"handle": ref("handle"), "timeout": 60}),
            "cloud": ("OS::Heat::CloudConfig", {"cloud_config": config}),
            "both": ("OS::Heat::MultipartMime", {"parts": [{"config": signal}, {"config": ref("cloud")}]}),
            "key": ("OS::Nova::KeyPair", {"name": "key"}),
            "host": server(user_data=ref("both"), user_data_format="RAW", key_name=ref("key")),
            "steps": ("OS::Heat::ResourceGroup", {"count": 4, "resource_def": members}, rolling),
        }
        return template(
            tmp_path, resources, outputs={"data": attr("ready", "data"), "key": attr("key", "public_key")}
        )

    for word in "ab":
        await model.stacks.deploy(version(word), "s")
        await model.wait()
    outputs = (await model.stacks.show("s")).outputs
    assert json.loads(outputs["data"]) == {"1": "up"}
    assert await output(model, "0", "ls /var/ran && cat /var/é") == "/var/ran\nit's $here"
    assert outputs["key"] in await output(model, "0", "cat /root/.ssh/authorized_keys")
    assert "".join((await output(model, "0", "cat /var/steps")).split()[8:]) == "+b+b-b-b" * 2


async def test_what_cannot_work_is_refused_before_anything_is_made(model, tmp_path):
    hidden = {"parameters": {"word": {"type": "string", "hidden": True, "default": "hunter2"}}}
    template(tmp_path, {"data": VOLUME}, "owner.yaml", outputs={"id": ref("data")})
    thief = {"host": server(), "attached": attachment(volume={"get_param": "id"})}
    template(tmp_path, thief, "thief.yaml", parameters={"id": {"type": "string"}})
    late = {"depends_on": "first"}
    cases = [
        (Invalid, "networks", {"net": ("OS::Neutron::Net", {})}),
        (Refused, "image-map=cirros", {"b": (*server(image="cirros"), late)}),
        (Refused, '"apt" in cloud-config', {"b": (*server(user_data="#cloud-config\napt: {}"), late)}),
        (NotFound, "not a volume of this stack", {"b": attachment("first", volume="vol-123")}),
        (Denied, 'belongs to "a"', {"a": ("owner.yaml", {}), "b": ("thief.yaml", {"id": attr("a", "id")})}),
        (Refused, r'flavor "\*+"', {"b": (*server(flavor={"get_param": "word"}), late)}),
    ]
    for kind, message, resources in cases:
        with pytest.raises(kind, match=message):
            await model.stacks.deploy(template(tmp_path, {"first": server(), **resources}, **hidden), "s")
    assert await model.stacks.all() == [] and await machines(model) == {}


async def test_a_nested_stack_is_updated_by_its_path(model, tmp_path):
    def child(name, value):
        return template(
            tmp_path, {"v": ("OS::Heat::Value", {"value": value})}, name, outputs={"v": attr("v", "value")}
        )

    child("child.yaml", 1)
    parent = template(
        tmp_path,
        {"a": ("child.yaml", {}), "b": ("child.yaml", {})},
        outputs={"all": [attr("a", "v"), attr("b", "v")]},
    )
    await model.stacks.deploy(parent, "s")
    await model.stacks.deploy(child("other.yaml", 2), "s/b")
    assert (await model.stacks.show("s")).outputs == {"all": [1, 2]}
    assert (await model.stacks.export("s/b")).main == "other.yaml"
    with pytest.raises(Invalid, match="not a nested stack"):
        await model.stacks.deploy(parent, "s/b/v")
    await model.stacks.deploy(parent, "s")
    assert (await model.stacks.show("s")).outputs == {"all": [1, 1]}


async def test_charms_and_servers_share_a_template(model, tmp_path):
    shell_charm(tmp_path, "db", provides={"db": "sql"})
    shell_charm(tmp_path, "web", requires={"db": "sql"}, options={"word": {"type": "string"}})

    def version(units, word):
        resources = {
            "host": server(),
            "db": ("Covey::Application", {"charm": "./db", "to": [ref("host")]}),
            "web": ("Covey::Application", {"charm": "./web", "num_units": units, "config": {"word": word}}),
            "link": ("Covey::Relation", {"endpoints": [ref("web"), ref("db")]}),
        }
        return template(tmp_path, resources, outputs={"units": attr("web", "units")})

    for units, word in ((2, "a"), (1, "b")):
        await model.stacks.deploy(version(units, word), "s")
        await model.wait()
        status = await model.status()
        assert (
            list(status.applications["web"].units)
            == (await model.stacks.show("s")).outputs["units"]
            == [f"web/{n}" for n in range(units)]
        )
        assert await output(model, "web/0", "config-get word; relation-ids db") == f"{word}\ndb:0"
    assert status.applications["db"].units["db/0"].machine == (await machines(model))["s/host"]
    await model.stacks.remove("s")
    await model.wait()
    assert not (await model.status()).applications and await model.cloud_resources() == []


async def test_a_charms_stack_is_its_own_and_within_its_quota(model, tmp_path):
    group = {"count": {"get_param": "count"}, "resource_def": {"type": VOLUME[0], "properties": VOLUME[1]}}
    resources = {"data": VOLUME, "more": ("OS::Heat::ResourceGroup", group)}
    shipped = template(
        tmp_path,
        resources,
        outputs={"id": ref("data")},
        parameters={"count": {"type": "number", "default": 0}},
    )
    charm = shell_charm(tmp_path, "app", files={"stack.yaml": shipped.read_text()})
    await model.deploy(charm, "one")
    await model.deploy(charm, "two", units=2, to=["0", "0"])
    await model.wait()
    theirs = await output(model, "one/0", "stack-output id")
    assert theirs != await output(model, "two/0", "stack-output id")

    async def refusal(unit, command):
        result = (await model.exec(command, units=[unit]))[unit]
        assert not result.succeeded
        return result.stderr + result.message

    async def with_template(resources):
        return await refusal(
            "two/0", f"stack-set --template - <<'END'\n{template(tmp_path, resources).read_text()}\nEND"
        )

    assert "not the leader" in await refusal("two/1", "stack-get")
    assert "only volumes=10" in await refusal("two/0", "stack-set count=10")
    assert "not a volume of this stack" in await with_template(
        {"host": server(), "a": attachment(volume=theirs)}
    )
    assert "not a server of this stack" in await with_template(
        {"s": script("true"), "d": ("OS::Heat::SoftwareDeployment", {"config": ref("s"), "server": "0"})}
    )
    assert "cannot have a Covey::Application" in await with_template(
        {"a": ("Covey::Application", {"charm": "x"})}
    )
    await output(model, "two/0", "stack-set count=2")
    await model.wait()
    assert await output(model, "two/0", "stack-get count; grep -c stack-changed /var/log/hooks-two") == "2\n2"
    await model.remove_applications("one", "two")
    await model.wait()
    assert not (await model.storage.list()).storage


async def test_an_application_that_took_a_parts_name_is_not_the_stacks(model, tmp_path):
    charm = shell_charm(tmp_path, "db", options={"word": {"type": "string"}})
    given = {"charm": "./db", "num_units": 0, "config": {"word": {"get_param": "word"}}}
    hidden = {"word": {"type": "string", "hidden": True, "default": "hunter2"}}
    file = template(tmp_path, {"db": ("Covey::Application", given)}, parameters=hidden)
    assert "hunter2" not in repr(await model.plan(lambda m: m.stacks.deploy(file, "s")))
    for _ in range(2):
        await model.stacks.deploy(file, "s")
        await model.wait()
        await model.remove_applications("db")
    await model.deploy(charm, units=0)
    await model.stacks.remove("s")
    await model.wait()
    assert list((await model.status()).applications) == ["db"]


async def test_a_private_stack_keeps_its_data_and_its_own_template(model, tmp_path):
    def with_volume(size):
        resources = {"host": server(), "data": (VOLUME[0], {"size": size}), "attached": attachment()}
        return template(tmp_path, resources).read_text()

    def charm(release):
        return shell_charm(tmp_path, "app", files={"stack.yaml": with_volume(1), "release": release})

    await model.deploy(charm("1"))
    await model.wait()
    await output(model, "app/0", f"stack-set --destroy-storage --template - <<'END'\n{with_volume(2)}\nEND")
    await model.wait()
    kept = template(tmp_path, {"host": (*server(), {"deletion_policy": "Retain"})}).read_text()
    result = await model.exec(f"stack-set --template - <<'END'\n{kept}\nEND", units=["app/0"])
    assert "cannot retain" in result["app/0"].message
    await model.refresh("app", charm("2"))
    await model.wait()
    await model.remove_applications("app")
    await model.wait()
    assert [one.size for one in (await model.storage.list()).filesystems.values()] == [2048]


async def test_groups_lose_only_the_members_that_are_meant(model, tmp_path):
    value = "OS::Heat::Value", {"value": 1}
    template(tmp_path, {"v": value}, "member.yaml", outputs={"OS::stack_id": ref("v")})

    async def deploy(count, desired, removed=()):
        member, policy = (
            {"type": "member.yaml"},
            {"adjustment_type": "exact_capacity", "scaling_adjustment": 0},
        )
        fixed = {
            "count": count,
            "resource_def": member,
            "removal_policies": [{"resource_list": list(removed)}],
        }
        scaling = {"min_size": 0, "max_size": 9, "desired_capacity": desired, "resource": member}
        resources = {
            "fixed": ("OS::Heat::ResourceGroup", fixed),
            "scaling": ("OS::Heat::AutoScalingGroup", scaling),
            "empty": ("OS::Heat::ScalingPolicy", policy | {"auto_scaling_group_id": ref("scaling")}),
        }
        outputs = {"refs": attr("fixed", "refs"), "size": attr("scaling", "current_size")}
        await model.stacks.deploy(template(tmp_path, resources, outputs=outputs), "s")
        return (await model.stacks.show("s")).outputs

    first, second = (await deploy(2, 2))["refs"]
    await model.stacks.signal("s/empty")
    assert await deploy(1, 2, [first]) == {"refs": [second], "size": 0}
    assert [(await deploy(1, desired))["size"] for desired in (3, 2)] == [3, 2]


async def test_a_failure_shows_no_part_of_a_hidden_value_and_an_unfinished_volume_needs_the_word(
    model, tmp_path
):
    hidden = {"p": {"type": "json", "hidden": True, "default": {"db": "hunter2"}}}
    resources = {
        "host": server(),
        "tell": script("echo $word >&2; exit 1"),
        "run": deployment("tell", "host", input_values={"word": {"get_param": ["p", "db"]}}),
    }
    await model.stacks.deploy(template(tmp_path, resources, parameters=hidden), "s")
    with pytest.raises(Refused, match=r"status 1: \*+$"):
        await model.wait()

    waits = {"handle": ref("handle"), "timeout": 600}
    resources = {"host": server(), "data": VOLUME, "attached": attachment()}
    resources |= {
        "handle": ("OS::Heat::WaitConditionHandle", {}),
        "never": ("OS::Heat::WaitCondition", waits),
    }
    await model.stacks.deploy(template(tmp_path, resources), "s")

    async def is_attached():
        return "attached" in [one.status.current for one in (await model.storage.list()).storage.values()]

    await until(is_attached)
    with pytest.raises(Refused, match="--destroy-storage"):
        await model.stacks.remove("s")


async def test_a_name_means_the_nearest_resource_and_never_a_siblings(model, tmp_path):
    inner = {
        "key": ("OS::Nova::KeyPair", {"name": "key"}),
        "group": ("OS::Neutron::SecurityGroup", {"name": "web"}),
        "host": (*server(key_name="key", security_groups=["web"]), {"depends_on": ["key", "group"]}),
    }
    template(tmp_path, inner, "inner.yaml", outputs={"key": attr("key", "public_key")})
    outer = {"key": inner["key"]} | {name: ("inner.yaml", {}, {"depends_on": "key"}) for name in "ab"}
    keys = {"a": attr("a", "key"), "b": attr("b", "key"), "outer": attr("key", "public_key")}
    await model.stacks.deploy(template(tmp_path, outer, outputs=keys), "s")
    await model.wait()
    keys, hosts = (await model.stacks.show("s")).outputs, await machines(model)
    for name in "ab":
        authorised = await output(model, hosts[f"s/{name}/host"], "cat /root/.ssh/authorized_keys")
        assert [owner for owner, key in keys.items() if key in authorised] == [name]


async def test_the_port_among_a_servers_addresses_is_usable_or_refused(model, tmp_path):
    def stack(network):
        port = attr("host", "addresses", "default", 0, "port")
        resources = {
            "port": ("OS::Neutron::Port", {"network": "default"}),
            "host": server(networks=[network]),
            "ip": ("OS::Neutron::FloatingIP", {"floating_network": "default", "port_id": port}),
        }
        return template(tmp_path, resources, outputs={"ip": attr("ip", "floating_ip_address")})

    with pytest.raises(NotFound, match="is not a port of this stack; give one by get_resource"):
        await model.stacks.deploy(stack({"network": "default"}), "s")
    await model.stacks.deploy(stack({"port": ref("port")}), "s")
    await model.wait()
    (machine,) = (await model.status()).machines.values()
    assert (await model.stacks.show("s")).outputs["ip"] == machine.dns_name


async def test_a_ports_address_can_be_read_by_all_but_its_server(model, tmp_path):
    address = attr("port", "fixed_ips", 0, "ip_address")
    echo = {"str_replace": {"template": "#!/bin/sh\necho IP", "params": {"IP": address}}}
    shared = {"port": ("OS::Neutron::Port", {"network": "default"}), "echo": script(echo)}
    for given in ({"user_data": echo}, {"user_data": ref("echo")}, {"metadata": {"ip": address}}):
        resources = shared | {"host": server(networks=[{"port": ref("port")}], **given)}
        with pytest.raises(Refused, match='host: it is given the address of its own port "port"'):
            await model.stacks.deploy(template(tmp_path, resources), "s")
    resources = shared | {
        "a": ("OS::Heat::Value", {"value": attr("ip", "floating_ip_address")}),
        "host": server(networks=[{"port": ref("port")}]),
        "ip": ("OS::Neutron::FloatingIP", {"floating_network": "default"}),
        "run": deployment("echo", "host"),
        "tie": ("OS::Neutron::FloatingIPAssociation", {"floatingip_id": ref("ip"), "port_id": ref("port")}),
    }
    outputs = {"echoed": attr("run", "deploy_stdout"), "floating": attr("a", "value")}
    await model.stacks.deploy(template(tmp_path, resources, outputs=outputs), "s")
    await model.wait(60)
    (machine,) = (await model.status()).machines.values()
    assert {one.strip() for one in (await model.stacks.show("s")).outputs.values()} == {machine.dns_name}
