import pytest
from tests.openstack.faults import lose_reply, twice
from tests.openstack.project import model_of, spec

from covey_core.errors import Refused, Unavailable
from covey_providers.conformance import creation


async def test_lost_replies_end_in_one_volume_whose_data_can_be_kept(member, provider, tags, wire):
    machine, own = await provider.start_machine(spec(tags)), creation(tags)
    wire("POST", "/volumes", lambda send: lose_reply(lambda: twice(send)))
    wire("POST", "/os-volume_attachments", lose_reply)
    with pytest.raises(Unavailable):
        await provider.create_volume(own, "cinder", 1025, machine)
    id = await provider.create_volume(own, "cinder", 1025, machine)
    with pytest.raises(Unavailable):
        await provider.attach_volume(id, machine.id)
    assert await provider.attach_volume(id, machine.id) == f"/dev/disk/by-id/virtio-{id[:20]}"
    (volume,) = member.all("cinder/volumes/detail")
    assert (volume["id"], volume["size"], volume["status"]) == (id, 2, "in-use")
    assert await provider.zone_of(id) == machine.zone != ""

    member("POST", f"cinder/volumes/{id}/metadata", {"metadata": {"owner": "me"}})
    await provider.detach_volume(id)
    await provider.sweep(own, keep_data=True)
    await provider.sweep(model_of(tags))
    (volume,) = member.all("cinder/volumes/detail")
    assert (volume["status"], volume["metadata"]) == ("available", {"owner": "me"})


async def test_a_volume_that_cannot_be_had_leaves_nothing(member, provider, tags):
    machine = await provider.start_machine(spec(tags))
    for gib, problem in (5000, "Cinder says: .*quota"), (900, "Cinder could not make"):
        with pytest.raises(Refused, match=problem):
            await provider.create_volume(creation(tags), "cinder", gib * 1024, machine)
    assert not member.all("cinder/volumes/detail")


async def test_a_cloud_without_cinder_still_has_machines(operator, provider, tags):
    (service,) = operator("GET", "keystone/services?type=volumev3")["services"]
    operator("PATCH", f"keystone/services/{service['id']}", {"service": {"enabled": False}})
    try:
        machine = await provider.start_machine(spec(tags))
        with pytest.raises(Refused, match="block-storage"):
            await provider.create_volume(creation(tags), "cinder", 1024, machine)
        await provider.sweep(tags)
        assert not await provider.resources(tags)
    finally:
        operator("PATCH", f"keystone/services/{service['id']}", {"service": {"enabled": True}})
