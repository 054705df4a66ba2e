"""Stacks, through the command line. Nothing boots, so their servers are never more than made."""

import pytest
from tests.support.cli import eventually
from tests.support.networks import neutron, reachable, routed
from tests.support.stacks import attr, ref, server, template
from tests.support.stand_ins import QUIET, a_stack_comes_and_goes, tell

pytestmark = pytest.mark.timeout(600)


def test_a_stacks_cloud_resources_are_made_and_removed(member, covey):
    member.add_image("debian", "12")
    a_stack_comes_and_goes(covey, member.access(), member.holdings, member.openings)


@pytest.fixture
def deploy(member, covey, tmp_path):
    """Gives the stack once its change is over."""
    tell(covey, member.access(external_network="outside"), {})
    covey("bootstrap", "local", "a", *QUIET)
    covey("add-model", "shop", "stack", "--config", "network-map=public: outside; office: inside")

    def deploy(resources, **outputs):
        covey("deploy", template(tmp_path, resources, outputs=outputs), "s")
        eventually(lambda: "PROGRESS" not in covey.json("show-stack", "s")["status"], 200)
        return covey.json("show-stack", "s")

    return deploy


def test_networks_are_made_changed_and_removed(member, covey, deploy):
    bystanders = member.holdings()
    resources = (
        routed()
        | reachable()
        | {
            "open": neutron(
                "SecurityGroup", rules=[{"protocol": "tcp", "port_range_min": 80, "port_range_max": 80}]
            ),
            "db": server(
                networks=[{"network": "office", "fixed_ip": "192.0.2.77"}, {"subnet": ref("subnet")}],
                security_groups=[ref("open")],
            ),
            "plain": server(),
            "lone": neutron("Net"),
            "v4": neutron("Subnet", network=ref("lone"), cidr="10.9.0.0/24", gateway_ip=""),
            "v6": neutron("Subnet", network=ref("lone"), cidr="fd00:9::/64", ip_version=6),
            "both": neutron("Port", network=ref("lone")),
        }
    )
    shown = deploy(
        resources,
        port=attr("port", "fixed_ips", 0, "ip_address"),
        floating=attr("address", "floating_ip_address"),
        web=attr("web", "accessIPv4"),
        db=attr("db", "networks"),
        first=attr("db", "first_address"),
        both=attr("both", "fixed_ips"),
        plain=attr("plain", "first_address"),
    )
    assert shown["status"] == "CREATE_COMPLETE", shown
    outputs, ids = shown["outputs"], {name: one.get("physical") for name, one in shown["resources"].items()}
    machines = covey.json("status")["machines"]
    web, db = (machines[ids[name]]["instance-id"] for name in ("web", "db"))
    (floating,) = member.all("neutron/floatingips")
    ports = {one["fixed_ips"][0]["ip_address"]: one for one in member.all("neutron/ports")}
    assert (outputs["port"], outputs["first"]) == ("10.8.0.9", "192.0.2.77")
    assert outputs["floating"] == outputs["web"] == floating["floating_ip_address"]
    assert floating["port_id"] == ports["10.8.0.9"]["id"] and ports["10.8.0.9"]["device_id"] == web
    assert ports["10.8.0.1"]["device_id"] == ids["router"] == floating["router_id"]
    assert outputs["db"]["office"] == ["192.0.2.77"] and ports[outputs["db"]["inside"][0]]["device_id"] == db
    assert ports[outputs["plain"]]["network_id"] == member.network  # and not its namesake in the stack
    assert sorted(one["ip_address"][:7] for one in outputs["both"]) == ["10.9.0.", "fd00:9:"]
    assert (member.openings(web), member.openings(db)) == (set(), {80})
    assert covey.json("cloud-resources", "--orphans") == []

    # The port outlives its server, and the address its association.
    kept = {name: one for name, one in resources.items() if name not in ("web", "tie", "plain")}
    changed = routed(dns_nameservers=["10.8.0.53"]) | {"router": neutron("Router")}
    assert deploy(kept)["status"] == deploy(kept | changed)["status"] == "UPDATE_COMPLETE"
    assert member("GET", f"neutron/subnets/{ids['subnet']}")["subnet"]["dns_nameservers"] == ["10.8.0.53"]
    assert not member("GET", f"neutron/routers/{ids['router']}")["router"]["external_gateway_info"]
    assert len(member("GET", f"neutron/ports/{ids['port']}")["port"]["security_groups"]) == 1  # the model's
    assert [(one["id"], one["port_id"]) for one in member.all("neutron/floatingips")] == [
        (floating["id"], None)
    ]

    covey("remove-stack", "s", "--no-prompt")
    covey("wait", "--timeout", "3m")
    assert [one["kind"] for one in covey.json("cloud-resources")] == ["security-group"]  # the model's
    covey("destroy-model", "shop", "--no-prompt")
    assert member.holdings() == bystanders


def test_networks_move_with_their_model_and_go_with_it(member, covey, deploy):
    bystanders = member.holdings()
    assert deploy(routed() | reachable())["status"] == "CREATE_COMPLETE"
    made = member.holdings()
    covey("bootstrap", "local", "b", *QUIET)
    covey("migrate", "a:shop", "b")
    covey("kill-controller", "a", "--no-prompt")
    covey("switch", "b:shop")
    eventually(lambda: {one["id"] for one in covey.json("cloud-resources")} == made - bystanders)
    assert deploy(routed() | reachable())["status"] == "UPDATE_COMPLETE"
    assert member.holdings() == made and covey.json("cloud-resources", "--orphans") == []
    covey("destroy-model", "shop", "--force", "--no-prompt")
    assert member.holdings() == bystanders
