"""What a stack asks of a cloud that has networks, what it refuses, and the order in which all of it goes."""

import pytest
from msgspec.structs import replace
from tests.support.networks import neutron, reachable, routed
from tests.support.stacks import ref, server, template
from tests.support.world import VAULT, World

from covey_controller.stacks.changes import Stacks
from covey_core.cloud import NetworkFacts
from covey_core.commands import models, networks, removal
from covey_core.errors import CoveyError
from covey_core.plan import plan
from covey_core.records import Machine, Model, NetworkObject, Stack
from covey_core.stacks.files import StackFiles
from covey_core.stacks.specs import Goal


class Cloud(World):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.deleted = folder, []
        self.amend(has_networks=True, config={"network-map": "public: outside"})

    def amend(self, **fields):
        self.records.put(replace(self.records.only(Model), **fields))

    def command(self, resources, private=False):
        goal = Goal(StackFiles("main", {"main": template(self.folder, resources).read_text()}))

        def begin(tx):
            stacks = Stacks(tx, VAULT)
            stacks.begin(tx.get(Stack, "s") or stacks.new("s", private), goal)

        return begin

    def change(self, resources, private=False):
        self.run(self.command(resources, private))
        return self.finish()

    def finish(self):
        """It never makes what is named "refused"."""
        for _ in range(25):
            for one in self.records.all(NetworkObject):
                if one.dying and not networks.holders_of(self.records, one):
                    self.records.drop(NetworkObject, one.id)
                    self.deleted.append(one.type)
                elif one.fields.get("name") == "refused":
                    self.run(networks.record_problem, one.id, "no")
                elif not one.settled:
                    self.run(networks.record_facts, one, NetworkFacts(f"id-{one.id}", {"10.8.0.9": ""}))
            self.provision_machines()
            self.now += 10
            if self.records.need(Stack, "s").phase:
                self.run(lambda tx: Stacks(tx, VAULT).advance("s"))
        return self.records.need(Stack, "s").status

    def objects(self):
        return {one.id: (one.type, one.fields) for one in self.records.all(NetworkObject)}


@pytest.fixture
def cloud(tmp_path):
    return Cloud(tmp_path)


def test_the_plan_names_a_server_with_no_route(cloud):
    def warned(resources):
        changes = cloud.run(plan, cloud.command(resources)).changes
        return [one.name for one in changes if any("no route" in detail for detail in one.details)]

    servers = {"host": server(networks=[{"network": ref("net")}]), "plain": server()} | reachable()
    assert warned(routed() | servers) == []
    assert warned(routed() | servers | {"router": neutron("Router")}) == ["s/host", "s/web"]


def test_a_failed_change_puts_the_networks_back(cloud):
    good = routed() | reachable()
    assert cloud.change(good) == "CREATE_COMPLETE"
    before = cloud.objects()
    bad = (
        good
        | routed(dns_nameservers=["10.8.0.53"])
        | {
            "other": neutron("FloatingIP", floating_network="public"),
            "tie": neutron("FloatingIPAssociation", floatingip_id=ref("other"), port_id=ref("port")),
            "last": (*neutron("Net", name="refused"), {"depends_on": "tie"}),
        }
    )
    assert cloud.change(bad) == "ROLLBACK_COMPLETE"
    assert cloud.objects() == before and sorted(cloud.deleted) == ["floating-ip", "network"]


@pytest.mark.parametrize("with_model", [False, True])
def test_the_route_goes_only_after_the_servers(cloud, with_model):
    cloud.change(routed() | reachable() | {"a": server(networks=[{"network": ref("net")}])})
    if with_model:
        cloud.run(models.destroy_model, force=False)
        assert not models.is_empty(cloud.records)
        cloud.finish()
    else:
        cloud.change({})
    assert cloud.deleted.index("router-interface") == 3 and cloud.deleted.count("port") == 2
    assert len(cloud.deleted) == 7 and models.is_empty(cloud.records)


def test_a_retained_server_keeps_its_network_until_it_goes(cloud):
    cloud.change(
        routed() | {"a": (*server(networks=[{"network": ref("net")}]), {"deletion_policy": "Retain"})}
    )
    assert cloud.change({}) == "UPDATE_COMPLETE" and not cloud.deleted
    cloud.run(removal.remove_machines, [cloud.records.only(Machine).id], force=True)
    cloud.finish()
    assert len(cloud.deleted) == 5 and not cloud.objects()


def test_a_new_subnet_takes_the_servers_that_name_it(cloud):
    host = {"a": server(networks=[{"subnet": ref("subnet")}])}
    cloud.change(routed() | host)
    assert cloud.change(routed("10.9.0.0/24") | host) == "UPDATE_COMPLETE"
    assert cloud.deleted == ["port", "router-interface", "subnet"] and cloud.records.only(Machine).id == "1"


def test_a_lost_server_is_made_again_once_its_port_is_free(cloud):
    cloud.change(routed() | reachable())
    cloud.run(removal.remove_machines, ["0"], force=True)
    cloud.run(cloud.command(routed() | reachable()))
    lost = cloud.records.only(Machine)
    assert cloud.records.count(Machine) == 1 and cloud.finish() == "UPDATE_COMPLETE"
    assert [(one.id, one.interfaces) for one in cloud.records.all(Machine)] == [("1", lost.interfaces)]


def test_an_abandoned_model_names_its_networks(cloud):
    cloud.change({"net": neutron("Net")})
    (id,) = cloud.objects()
    assert cloud.run(models.abandon_model) == [f"network: id-{id}"] and models.is_empty(cloud.records)


@pytest.mark.parametrize(
    ("reason", "more"),
    [
        (
            "port is held by machine 0",
            {"web": server(networks=[{"port": ref("port")}], user_data="#!/bin/sh")},
        ),
        (
            'address is held by "port"',
            {"b": server(networks=[{"subnet": ref("subnet"), "fixed_ip": "10.8.0.9"}])},
        ),
        (
            "does not hold its address",
            {"b": server(networks=[{"subnet": ref("subnet"), "fixed_ip": "10.7.0.9"}])},
        ),
        ('no network "secret"', {"b": server(networks=[{"network": "secret"}])}),
        ('no network "secret"', {"b": neutron("FloatingIP", floating_network="secret")}),
        ("not a network of this stack", {"b": neutron("Subnet", network="public", cidr="10.7.0.0/24")}),
        ("not a router of this stack", {"b": neutron("RouterInterface", router="r", subnet=ref("subnet"))}),
        ("the same port", {"b": neutron("FloatingIP", floating_network="public", port_id=ref("port"))}),
        ('addresses is held by "subnet"', routed("10.8.0.0/23")),
        ('gateway is held by "joint"', {"b": routed()["joint"]}),
        ('"cidr" is required', {"b": neutron("Subnet", network=ref("net"))}),
    ],
)
def test_what_cannot_work_is_refused_at_once(cloud, reason, more):
    cloud.change(routed() | reachable())
    with pytest.raises(CoveyError, match=reason):
        cloud.run(cloud.command(routed() | reachable() | more))


@pytest.mark.parametrize(
    ("reason", "resources"),
    [
        ("networks=2", {name: neutron("Net") for name in "abc"}),
        ("ports=20", {"a": server(networks=[{"network": "public"}] * 21)}),
        ('no network "default"', {"a": neutron("FloatingIP", floating_network="default")}),
        ("cannot retain", {"a": (*neutron("Net"), {"deletion_policy": "Retain"})}),
    ],
)
def test_a_charm_is_bounded(cloud, reason, resources):
    with pytest.raises(CoveyError, match=reason):
        cloud.run(cloud.command(resources, private=True))


def test_elsewhere_ports_and_addresses_stand_for_the_servers_own(cloud):
    cloud.amend(has_networks=False)
    with pytest.raises(CoveyError, match="has only its own network"):
        cloud.change({"a": server(networks=[{"network": "public"}])})
    assert cloud.change(reachable() | {"port": neutron("Port", network="default")}) == "CREATE_COMPLETE"
    assert not cloud.objects() and not cloud.records.only(Machine).interfaces
