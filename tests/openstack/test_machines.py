import pytest
from tests.openstack.project import model_of, spec

from covey_core.charm import Base
from covey_core.cloud import CONTROLLER_TAG, Ingress
from covey_core.errors import NotFound, Refused
from covey_core.ports import PortRange
from covey_providers.conformance import creation


async def test_an_image_of_the_base_and_the_smallest_flavor_are_chosen(member, provider, tags):
    member.add_image("debian", "12", architecture="x86_64")
    fitting = member.add_image("debian", "13", architecture="x86_64", min_disk=30)
    for _ in range(2):
        member.add_image("debian", "13", architecture="s390x")
    made = await provider.start_machine(spec(tags, "arch=amd64 mem=1G zones=x,nova spaces=a", "debian@13"))

    (server,) = member.servers()
    assert (server["image"]["id"], server["flavor"]["original_name"]) == (fitting, "roomy")
    assert server["name"] == "covey-abcdef-0"
    assert set(server["tags"]) == {f"{key}={value}" for key, value in tags.items()}
    assert (made.base, made.arch, made.cores, made.zone) == (Base("debian", "13"), "amd64", 1, "nova")
    assert (made.address, made.cidr) == (server["addresses"]["inside"][0]["addr"], "192.0.2.0/24")
    assert made.remark.endswith(": spaces=a") and not made.public_address


async def test_an_image_and_a_flavor_can_be_named(member, provider, tags):
    image = member.add_image("debian", "12")
    made = await provider.start_machine(spec(tags, f"image-id={image} instance-type=large"))
    member("DELETE", f"glance/images/{image}")
    assert (made.base, made.cores) == (Base("debian", "12"), 4)
    assert await provider.describe(made.id) == made


async def test_what_cannot_be_had_is_explained_and_leaves_nothing(member, provider, tags):
    foreign = member.add_image("debian", "12", architecture="s390x")
    for constraints, base, problem in [
        ("", "centos@7", "os_distro=centos and os_version=7"),
        ("image-id=../nope", None, "no image with the id"),
        (f"image-id={foreign} arch=amd64", None, "is for s390x"),
        ("cores=99", None, "cores=99"),
        ("instance-type=smal", None, 'did you mean "small"'),
        ("zones=novo", None, 'did you mean "nova"'),
    ]:
        with pytest.raises((NotFound, Refused), match=problem):
            await provider.start_machine(spec(tags, constraints, base))
    assert not member.servers() and not member.groups()


async def test_among_several_networks_one_must_be_named(member, connect, tags):
    member.add_network("second", "198.51.100.0/24")
    member.add_network("open", "198.18.0.0/24", port_security_enabled=False)
    for config, problem in [
        ({}, "set network in the cloud's config to one of inside, second$"),
        ({"network": "secnd"}, 'did you mean "second"'),
        ({"network": "open"}, "port security"),
    ]:
        with pytest.raises((NotFound, Refused), match=problem):
            await connect(member.access(**config)).start_machine(spec(tags))
    made = await connect(member.access(network="second")).start_machine(spec(tags))
    assert made.cidr == "198.51.100.0/24"


@pytest.fixture
def outside(member):
    """The external network, with a router to it."""
    (outside,) = (one["id"] for one in member.all("neutron/networks") if one["name"] == "outside")
    router = member.make("neutron/routers", external_gateway_info={"network_id": outside})["id"]
    member("PUT", f"neutron/routers/{router}/add_router_interface", {"subnet_id": member.subnet})
    return outside


async def test_a_floating_address_comes_and_goes_with_its_machine(member, outside, connect, provider, tags):
    theirs = member.make("neutron/floatingips", floating_network_id=outside)
    first = await provider.start_machine(spec(tags, "allocate-public-ip=true"))
    assert first.public_address.startswith("203.0.113.")

    await provider.delete(next(one for one in await provider.resources(tags) if one.kind == "machine"))
    by_config = connect(member.access(allocate_public_ip="true", external_network="outside"))
    second = await by_config.start_machine(spec(tags))
    assert second.public_address == first.public_address and second.id != first.id
    await provider.sweep(tags)
    assert member.all("neutron/floatingips") == [theirs]


async def test_the_rules_are_really_in_the_groups(member, provider, tags):
    def groups_of(machine):
        (port,) = member("GET", f"neutron/ports?device_id={machine.id}")["ports"]
        return set(port["security_groups"])

    def rules(group, direction="ingress"):
        fields = "protocol", "port_range_min", "port_range_max", "remote_ip_prefix", "remote_group_id"
        found = member("GET", f"neutron/security-groups/{group}")["security_group"]["security_group_rules"]
        return {one["id"]: tuple(map(one.get, fields)) for one in found if one["direction"] == direction}

    machine = await provider.start_machine(spec(tags))
    sibling = await provider.start_machine(spec(creation(tags)))
    (shared,) = groups_of(machine) & groups_of(sibling)
    (own,), (siblings,) = (groups_of(one) - {shared} for one in (machine, sibling))
    assert list(rules(shared).values()) == [(None, None, None, None, shared)] * 2

    openings = [("80-81", "0.0.0.0/0"), ("icmp", "::/0"), ("1-65535/udp", "192.0.2.7/24")]
    wanted = [Ingress(PortRange.parse(ports), cidr) for ports, cidr in openings]
    await provider.set_ingress(tags, machine.id, wanted)
    before = rules(own)
    assert set(before.values()) == {
        ("tcp", 80, 81, "0.0.0.0/0", None),
        ("ipv6-icmp", None, None, "::/0", None),
        ("udp", None, None, "192.0.2.0/24", None),
    }
    await provider.set_ingress(tags, machine.id, wanted)
    assert rules(own) == before and not rules(siblings)
    await provider.set_ingress(tags, machine.id, [])
    assert not rules(own) and rules(own, "egress")


async def test_a_bystanders_server_and_groups_are_left_alone(member, provider, tags):
    """They have our names, and mention our tags."""
    mention = "not " + " ".join(f"{key}={value}" for key, value in tags.items())
    groups = [
        member.make("neutron/security-groups", name=name, description=mention)["id"]
        for name in ("covey-abcdef", "covey-abcdef-0")
    ]
    (image,) = member.all("glance/images")
    theirs = member.make(
        "nova/servers",
        name="covey-abcdef-0",
        imageRef=image["id"],
        flavorRef="small",
        networks=[{"uuid": member.network}],
    )["id"]
    assert (await provider.start_machine(spec(tags))).id != theirs
    await provider.sweep(model_of(tags))
    assert [server["id"] for server in member.servers()] == [theirs]
    assert {group["id"] for group in member.groups()} == set(groups)
    assert {port["device_id"] for port in member.all("neutron/ports")} <= {theirs}


async def test_a_retagged_server_keeps_its_address_and_its_owners_marks(member, outside, provider, tags):
    machine = await provider.start_machine(spec(tags, "allocate-public-ip=true"))
    member("PUT", f"nova/servers/{machine.id}/tags/mine")
    before, moved = member.servers()[0]["metadata"], {CONTROLLER_TAG: "other"}
    await provider.amend(model_of(tags), moved)
    (server,) = member.servers()
    assert server["metadata"] == before | moved
    assert set(server["tags"]) == {"mine", *(f"{key}={value}" for key, value in (tags | moved).items())}
    assert (await provider.describe(machine.id)).public_address == machine.public_address != ""
    await provider.sweep(moved)
    assert not member.servers() and not member.groups() and not member.all("neutron/floatingips")
