import pytest
from msgspec.structs import replace
from tests.openstack.faults import lose_reply, twice
from tests.openstack.project import model_of, spec

from covey_core.errors import NotFound, Unavailable
from covey_providers.conformance import creation


async def test_lost_replies_double_nothing_and_a_sweep_takes_all(member, provider, tags, wire):
    bystanders = member.holdings()

    async def make(kind, path, **fields):
        own = creation(tags)
        wire("POST", path, lose_reply)
        with pytest.raises(Unavailable):
            await provider.set_network_object(own, kind, fields)
        made = await provider.set_network_object(own, kind, fields)
        assert await provider.set_network_object(own, kind, fields) == made
        return made.id

    net = await make("network", "/networks", name="n")
    subnet = await make("subnet", "/subnets", network_id=net, cidr="10.8.0.0/24", ip_version=4)
    router = await make("router", "/routers", name="r", network="outside")
    joint = await make("router-interface", "/ports", name="j", router_id=router, subnet_id=subnet)
    port = await make("port", "/ports", name="p", network_id=net, fixed_ips=[])
    address = await make("floating-ip", "/floatingips", network="outside", port_id=port)
    assert member.holdings() - bystanders == {net, subnet, router, joint, port, address}

    instance = await provider.start_machine(replace(spec(tags), ports=(port,)))
    assert instance.cidr == "10.8.0.0/24" and instance.public_address.startswith("203.0.113.")
    await provider.sweep(model_of(tags))
    assert member.holdings() == bystanders


async def test_a_network_that_was_made_twice_is_there_once(member, provider, tags, wire):
    bystanders = member.holdings()
    wire("POST", "/networks", twice)
    made = await provider.set_network_object(tags, "network", {"name": "n"})
    assert member.holdings() - bystanders == {made.id}


async def test_a_port_on_a_named_network_stays_within_it(member, provider, tags):
    _, elsewhere = member.add_network("other", "10.9.0.0/24")
    private = await provider.set_network_object(creation(tags), "network", {"name": "private"})

    async def port(network, subnet):
        fixed = [{"subnet": subnet, "ip_address": ""}]
        return await provider.set_network_object(
            tags, "port", {"name": "p", "network": network, "fixed_ips": fixed}
        )

    for network, subnet in (("inside", elsewhere), ("private", ""), (private.id, "")):
        with pytest.raises(NotFound):
            await port(network, subnet)
    assert list((await port("inside", member.subnet)).addresses.values()) == [member.subnet]
