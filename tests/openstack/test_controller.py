"""Whole controllers. Nothing boots on this OpenStack, so LXD containers run what its servers were sent."""

import subprocess
from base64 import b64decode

import pytest
from tests.support.lxd import two_users
from tests.support.stand_ins import PRIVATE, PUBLIC, standing_in, two_users_share

users = pytest.fixture(two_users)

_JOIN = """
ip -n {stack} link add lxd0 type veth peer name stack0 netns {lxd}
ip -n {stack} address add {gateway}/24 dev lxd0; ip -n {stack} link set lxd0 up
ip -n {lxd} link set stack0 master lxdbr0 up
"""


@pytest.fixture
def route(operator, lxd):
    """The command that lets a container reach OpenStack's services."""
    shown = subprocess.check_output(["ip", "route", "get", operator.host], text=True).split()
    stack, gateway = shown[shown.index("dev") + 1], f"{lxd.net}.253"  # its link is named as its namespace
    subprocess.run(["sh", "-ec", _JOIN.format(stack=stack, lxd=lxd.name, gateway=gateway)], check=True)
    return f"ip route add {operator.host} via {gateway}"


def test_two_users_share_one_project(operator, member, route, users, lxd, tmp_path):
    member.add_image("debian", "12")
    _, subnet = member.add_network("lab", PRIVATE.format(lxd.net))
    outside, _ = operator.add_network("doorstep", PUBLIC.format(lxd.net))
    only_theirs = {"action": "access_as_external", "target_tenant": member.project}
    operator(
        "POST",
        "neutron/rbac-policies",
        {"rbac_policy": {"object_type": "network", "object_id": outside, **only_theirs}},
    )
    router = member.make("neutron/routers", external_gateway_info={"network_id": outside})["id"]
    member("PUT", f"neutron/routers/{router}/add_router_interface", {"subnet_id": subnet})
    member.make("neutron/security-groups", name="covey-staging-default")
    member.make("neutron/floatingips", floating_network_id=outside)

    def addresses():
        floating = member.all("neutron/floatingips")
        return {
            port["device_id"]: {
                port["fixed_ips"][0]["ip_address"],
                *(one["floating_ip_address"] for one in floating if one["port_id"] == port["id"]),
            }
            for port in member.all("neutron/ports")
            if port["device_owner"].startswith("compute:")
        }

    def user_data(id):
        return b64decode(
            operator("GET", f"nova/servers/{id}")["server"]["OS-EXT-SRV-ATTR:user_data"]
        ).decode()

    with standing_in(lxd, addresses, user_data, route):
        access = member.access(network="lab", external_network="doorstep")
        two_users_share(users, lxd, access, tmp_path, member.holdings, member.openings)
