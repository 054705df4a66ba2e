import asyncio
import re
import uuid

import pytest
from msgspec.structs import replace
from tests.support.moto import CREDENTIAL, REGION, behave, lose_reply, refuse, running_moto, see_nothing

from covey_core.charm import Base
from covey_core.cloud import (
    CONTROLLER_TAG,
    CREATION_TAG,
    MODEL_TAG,
    MOVE_TAG,
    Cloud,
    CloudAccess,
    Ingress,
)
from covey_core.constraints import parse_constraints
from covey_core.errors import CoveyError, Denied, Invalid, NotFound, Refused
from covey_core.ports import PortRange
from covey_providers.conformance import ProviderConformance, creation, ids, spec_for
from covey_providers.contract import open_provider
from covey_providers.ec2 import api
from covey_providers.ec2.tags import all_tags, own_tags

A, B, C = (REGION + letter for letter in "abc")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with running_moto(tmp_path_factory.mktemp("moto")) as moto:
        yield moto


@pytest.fixture
def moto(server):
    server.requests.clear()
    yield server
    unused = {action for action, faults in server.faults.items() if faults}
    server.faults.clear()
    assert not unused


def access_to(moto, **config):
    cloud = Cloud("aws", "ec2", moto.url, {REGION: ""}, config={"controller-address": "127.0.0.1", **config})
    return CloudAccess(cloud, REGION, CREDENTIAL)


@pytest.fixture
async def provider(moto):
    async with open_provider(access_to(moto)) as provider:
        yield provider


@pytest.fixture
def tags():
    """A model's."""
    return {CONTROLLER_TAG: str(uuid.uuid4()), MODEL_TAG: str(uuid.uuid4())}


async def start(provider, tags, constraints="", base=""):
    spec = spec_for(tags if CREATION_TAG in tags else creation(tags))
    spec = replace(spec, constraints=parse_constraints(constraints), base=Base.parse(base) if base else None)
    return await provider.start_machine(spec)


def instance_of(moto, machine):
    return moto.ec2.describe_instances(InstanceIds=[machine.id])["Reservations"][0]["Instances"][0]


def groups_of(moto, machine):
    """The model's, and the machine's own."""
    held = [group["GroupId"] for group in instance_of(moto, machine)["NetworkInterfaces"][0]["Groups"]]
    found = moto.ec2.describe_security_groups(GroupIds=held)["SecurityGroups"]
    return sorted(found, key=lambda group: len(group["Tags"]))


def openings(group):
    return {
        (rule["IpProtocol"], rule.get("FromPort"), rule.get("ToPort"), source[key])
        for rule in group["IpPermissions"]
        for kind, key in {
            "IpRanges": "CidrIp",
            "Ipv6Ranges": "CidrIpv6",
            "UserIdGroupPairs": "GroupId",
        }.items()
        for source in rule[kind]
    }


class TestEc2(ProviderConformance):
    @pytest.fixture
    def access(self, moto):
        """A VPC in one zone, since the suite moves a volume between machines."""
        vpc = moto.ec2.create_vpc(CidrBlock="10.9.0.0/16")["Vpc"]["VpcId"]
        moto.ec2.create_subnet(VpcId=vpc, CidrBlock="10.9.1.0/24", AvailabilityZone=B)
        return access_to(moto, **{"vpc-id": vpc})

    async def test_a_machine_is_in_the_named_vpc(self, provider, model):
        machine = await start(provider, model)
        assert (machine.cidr, machine.zone, machine.public_address) == ("10.9.1.0/24", B, "")
        assert (await start(provider, model, "allocate-public-ip=true")).public_address


async def test_all_is_tagged_as_it_is_made(moto, provider, tags):
    machine = await start(provider, own := creation(tags), "root-disk=20500M spaces=db")
    (sent,) = moto.requests["RunInstances"]
    for index, kind in enumerate(("instance", "volume", "network-interface"), 1):
        spec = {key: value for key, value in sent.items() if key.startswith(f"TagSpecification.{index}.")}
        assert {kind, "covey-abcdef-0", *own, *own.values()} <= set(spec.values())
    assert not moto.requests["CreateTags"]
    assert sent["ClientToken"].startswith(own[CREATION_TAG]) and len(sent["ClientToken"]) <= 64
    assert sent["MetadataOptions.HttpTokens"] == "required"
    assert sent["BlockDeviceMapping.1.Ebs.VolumeSize"] == "21"
    assert machine.remark.endswith("do not apply: spaces=db") and machine.mac
    assert [(one.kind, one.tags) for one in await provider.resources(own)] == [
        ("machine", own),
        ("security-group", own),
    ]
    assert not await provider.resources({CONTROLLER_TAG: "*"})
    await provider.sweep(tags, keep_data=True)
    assert not await provider.resources(tags)


async def test_a_retag_that_was_cut_short_is_finished_and_covers_an_instances_parts(moto, provider, tags):
    machine, target = await start(provider, own := creation(tags)), str(uuid.uuid4())
    await provider.amend(tags, {MOVE_TAG: target})
    moto.faults["DeleteTags"] += [refuse("UnauthorizedOperation", status=403)] * 3
    chosen, changes = {MOVE_TAG: target}, {CONTROLLER_TAG: target, MOVE_TAG: None}
    with pytest.raises(CoveyError, match="allow ec2:DeleteTags"):
        await provider.amend(chosen, changes)
    await provider.amend(chosen, changes)
    made = instance_of(moto, machine)
    parts = (
        made["BlockDeviceMappings"][0]["Ebs"]["VolumeId"],
        made["NetworkInterfaces"][0]["NetworkInterfaceId"],
    )
    for id in (machine.id, *parts):
        found = moto.ec2.describe_tags(Filters=[{"Name": "resource-id", "Values": [id]}])
        assert own_tags(found) == own | {CONTROLLER_TAG: target}
    assert all_tags(made)["Name"]
    sibling = await start(provider, tags | {CONTROLLER_TAG: target})
    assert groups_of(moto, sibling)[0] == groups_of(moto, machine)[0]
    with pytest.raises(Invalid, match="must keep"):
        await provider.amend(tags, {CONTROLLER_TAG: None})
    with pytest.raises(Refused, match=r"log in to it, set addresses to 127.0.0.1:9 .*agent.json"):
        await provider.redirect(machine, spec_for(own).agent)


async def test_images_and_types_follow_base_and_constraints(moto, provider, tags):
    for constraints, base, image, kind, found in [
        ("", "", "b0", "t3a.small", "ubuntu@24.04"),
        ("arch=arm64 mem=3G", "ubuntu@22.04", "d1", "t4g.medium", "ubuntu@22.04"),
        ("cores=12", "debian@12", "e0", "c5a.4xlarge", "debian@12"),
        ("image-id=ami-0000000e0 instance-type=m5.large", "", "e0", "m5.large", "debian@12"),
    ]:
        machine = await start(provider, tags, constraints, base)
        made = instance_of(moto, machine)
        assert (made["ImageId"][-2:], made["InstanceType"], str(machine.base)) == (image, kind, found)


async def test_what_cannot_be_met_is_refused_before_anything_is_made(provider, tags):
    for constraints, base, reason in [
        ("", "centos@9", "no official image of centos@9"),
        ("image-id=ami-404", "", 'no image "ami-404"'),
        ("image-id=ami-0000000e1 arch=amd64", "", "is for arm64"),
        ("instance-type=t3.huge", "", 'no instance type "t3.huge"'),
        ("instance-type=t3.nano mem=4G", "", "meets .*mem=4096M"),
        ("instance-type=t4g.nano", "", "meets arch=amd64"),
        ("zones=eu-west-1z", "", 'zone "eu-west-1z"; did you mean'),
    ]:
        with pytest.raises((NotFound, Refused), match=reason):
            await start(provider, tags, constraints, base)
    assert not await provider.resources(tags)


async def test_machines_that_start_together_spread_over_zones(provider, tags):
    machines = await asyncio.gather(*(start(provider, tags) for _ in range(3)))
    assert {machine.zone for machine in machines} == {A, B, C}


async def test_a_full_zone_is_passed_over(moto, provider, tags):
    full = refuse("InsufficientInstanceCapacity", "Sold out.", 500)
    moto.faults["RunInstances"] += [full] * 3
    with pytest.raises(Refused, match=f"no room .* {A}, {C}: .*Sold out"):
        await start(provider, own := creation(tags), f"zones={A},{C}")
    assert (await start(provider, own, f"zones={A},{C}")).zone in (A, C)
    subnets = [sent["NetworkInterface.1.SubnetId"] for sent in moto.requests["RunInstances"]]
    assert subnets[0] != subnets[1] and subnets[:2] == subnets[2:]


async def test_groups_hold_exactly_the_rules(moto, provider, tags):
    machine, sibling = await start(provider, own := creation(tags)), await start(provider, tags)
    shared, group = groups_of(moto, machine)
    assert openings(shared) == {("-1", None, None, shared["GroupId"])} and not openings(group)
    stray = {"IpProtocol": "tcp", "FromPort": 22, "ToPort": 22, "IpRanges": [{"CidrIp": "0.0.0.0/0"}]}
    moto.ec2.authorize_security_group_ingress(GroupId=group["GroupId"], IpPermissions=[stray])
    web, ping = PortRange("tcp", 80, 81), PortRange("icmp")
    rules = [Ingress(web, "10.1.2.3/8"), Ingress(web, "::/0"), Ingress(ping, "::/0")]
    await provider.set_ingress(own, machine.id, rules)
    assert openings(groups_of(moto, machine)[1]) == {
        ("tcp", 80, 81, "10.0.0.0/8"),
        ("tcp", 80, 81, "::/0"),
        ("icmpv6", -1, -1, "::/0"),
    }
    assert groups_of(moto, sibling)[0] == shared and not openings(groups_of(moto, sibling)[1])
    await provider.set_ingress(own, machine.id, rules[1:2])
    assert openings(groups_of(moto, machine)[1]) == {("tcp", 80, 81, "::/0")}


async def test_a_volume_is_named_as_its_machine_will_see_it(moto, provider, tags):
    nitro, xen = [await start(provider, tags, f"zones={A} instance-type={t}.micro") for t in ("t3", "t2")]
    first, second = [await provider.create_volume(creation(tags), "ebs", 1500, nitro) for _ in range(2)]
    assert moto.requests["CreateVolume"][0]["Size"] == "2"
    path = await provider.attach_volume(first, nitro.id)
    assert path == f"/dev/disk/by-id/nvme-Amazon_Elastic_Block_Store_vol{first[4:]}"
    with pytest.raises(Refused, match=f"still attached to {nitro.id}"):
        await provider.attach_volume(first, xen.id)
    await provider.detach_volume(first)
    with pytest.raises(Refused, match=f"use a machine with zones={A}"):
        await provider.attach_volume(first, (await start(provider, tags, f"zones={B}")).id)
    assert await provider.attach_volume(first, xen.id) == "/dev/xvdf"
    moto.faults["AttachVolume"] += [refuse("InvalidParameterValue", "/dev/sdg is already in use")]
    assert await provider.attach_volume(second, xen.id) == "/dev/xvdh"


async def test_a_lost_reply_to_each_creation_doubles_nothing(moto, provider, tags):
    for action in ("RunInstances", "CreateVolume", "AttachVolume", "AuthorizeSecurityGroupIngress"):
        moto.faults[action] += [lose_reply]
    moto.faults["CreateSecurityGroup"] += [lose_reply, behave, lose_reply]
    machine = await start(provider, tags)
    volume = await provider.create_volume(creation(tags), "ebs", 1024, machine)
    await provider.attach_volume(volume, machine.id)
    groups = [group["GroupId"] for group in groups_of(moto, machine)]
    assert await ids(provider, tags) == {machine.id, volume, *groups}
    for action in ("RunInstances", "CreateVolume"):
        assert len({sent["ClientToken"] for sent in moto.requests[action]}) == 1


async def test_stale_reads_double_and_lose_nothing(moto, provider, tags):
    moto.faults["DescribeInstances"] += [see_nothing] * 4
    moto.faults["RunInstances"] += [refuse("InvalidGroup.NotFound")]
    await start(provider, own := creation(tags))
    moto.faults["DescribeInstances"] += [see_nothing] * 2
    moto.faults["DescribeSecurityGroups"] += [see_nothing] * 2
    machine = await start(provider, own)
    assert await ids(provider, tags, "machine") == {machine.id}
    assert len({sent["ClientToken"] for sent in moto.requests["RunInstances"]}) == 1
    moto.faults["DescribeInstances"] += [see_nothing]
    assert (await provider.describe(machine.id)).id == machine.id
    moto.faults["DescribeVolumes"] += [see_nothing] * 3
    volume = await provider.create_volume(creation(tags), "ebs", 1024, machine)
    assert await ids(provider, tags, "volume") == {volume}


async def test_an_instance_that_dies_as_it_starts_is_replaced_under_a_new_token(moto, provider, tags):
    def die(request, forward):
        status, body = forward()
        moto.ec2.terminate_instances(InstanceIds=[re.search(r"<instanceId>(.*?)<", body.decode())[1]])
        return status, body

    moto.faults["RunInstances"] += [die]
    with pytest.raises(CoveyError, match="as it started: Client"):
        await start(provider, own := creation(tags))
    machine = await start(provider, own)
    assert await ids(provider, tags, "machine") == {machine.id}
    assert len({sent["ClientToken"] for sent in moto.requests["RunInstances"]}) == 2


async def test_throttling_pages_and_a_group_still_in_use_are_waited_out(moto, provider, tags):
    def empty_page(request, forward):
        return 200, b"<Response><reservationSet/><nextToken>more</nextToken></Response>"

    def last_page(request, forward):
        assert request.pop("NextToken") == "more"
        return forward()

    moto.faults["RunInstances"] += [refuse("RequestLimitExceeded", status=503)] * 2
    machine = await start(provider, tags)
    moto.faults["DescribeInstances"] += [empty_page, last_page]
    assert await ids(provider, tags, "machine") == {machine.id}
    moto.faults["DeleteSecurityGroup"] += [refuse("DependencyViolation")] * 2
    await provider.sweep(tags)
    assert not await provider.resources(tags)


async def test_only_a_rejected_credential_is_denied(moto, provider, tags):
    for fault, denied, reason in [
        (refuse("VcpuLimitExceeded", "The limit is 32."), False, "The limit is 32 .*higher quota"),
        (refuse("UnauthorizedOperation", status=403), False, "allow ec2:RunInstances"),
        (refuse("AuthFailure", "Not authorized for images"), False, "for images"),
        (refuse("InvalidParameterValue", "Not hunter2"), False, r"Not \*\*\*"),
        (refuse("AuthFailure", status=401), True, 'rejects credential "mine"'),
    ]:
        moto.faults["RunInstances"] += [fault]
        with pytest.raises(CoveyError, match=reason) as raised:
            await start(provider, tags)
        assert isinstance(raised.value, Denied) == denied
    moto.faults["DescribeVpcs"] += [refuse("AuthFailure", status=401)]
    with pytest.raises(Denied):
        await provider.attach(tags[CONTROLLER_TAG])


async def test_the_hosts_own_aws_settings_are_not_read(moto, provider, tmp_path, monkeypatch):
    (tmp_path / "config").write_text("[not a config file")
    for name in ("CONFIG_FILE", "SHARED_CREDENTIALS_FILE", "PROFILE", "ACCESS_KEY_ID", "DEFAULTS_MODE"):
        monkeypatch.setenv(f"AWS_{name}", str(tmp_path / "config"))
    api._session.cache_clear()
    assert await provider.attach("") == "127.0.0.1"
    assert "Credential=AKIAMINE/" in moto.requests["DescribeVpcs"][0]["Authorization"]
    with pytest.raises(Invalid, match="needs a credential"):
        open_provider(replace(provider.access, credential=None))


async def test_a_cloud_that_is_set_up_wrongly_says_how(moto):
    for access, reason in [
        (access_to(moto, **{"vpc-id": "vpc-404"}), 'no VPC "vpc-404"'),
        (replace(access_to(moto), region=""), "has no region"),
        (replace(access_to(moto), region="a b"), "bad region or endpoint"),
    ]:
        async with open_provider(access) as provider:
            with pytest.raises(CoveyError, match=reason):
                await provider.attach("")


async def test_a_volume_tells_its_zone(provider, tags):
    machine = await start(provider, tags, f"zones={C}")
    assert await provider.zone_of(await provider.create_volume(creation(tags), "ebs", 1024, machine)) == C
