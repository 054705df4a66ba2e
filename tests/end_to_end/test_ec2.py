"""Whole controllers on moto, with LXD containers for its instances."""

from base64 import b64decode
from ipaddress import ip_network

import pytest
from tests.support.cli import page
from tests.support.images import serving_images
from tests.support.lxd import two_users
from tests.support.moto import CREDENTIAL, REGION, running_moto
from tests.support.stand_ins import (
    PRIVATE,
    PUBLIC,
    QUIET,
    a_stack_comes_and_goes,
    model_of,
    site,
    standing_in,
    tell,
    two_users_share,
)

from covey_core.cloud import Cloud, CloudAccess

users = pytest.fixture(two_users)


@pytest.fixture
def moto(lxd, tmp_path):
    with running_moto(tmp_path, f"{lxd.net}.254") as moto:
        moto.public_network = ip_network(PUBLIC.format(lxd.net))
        yield moto


@pytest.fixture
def account(bare_account, lxd):
    access, holdings, openings, *what_boots = bare_account
    with standing_in(lxd, *what_boots):
        yield access, holdings, openings


@pytest.fixture
def bare_account(moto, lxd):
    """With a bystander's instance in it."""

    def ask(action, **request):
        with moto.lock:
            return getattr(moto.ec2, action)(**request)

    def running():
        found = ask("describe_instances", Filters=[{"Name": "instance-state-name", "Values": ["running"]}])
        return {one["InstanceId"]: one for group in found["Reservations"] for one in group["Instances"]}

    def addresses():
        return {
            id: {one["PrivateIpAddress"], *map(moto.public, filter(None, [one.get("PublicIpAddress")]))}
            for id, one in running().items()
            if one["VpcId"] == vpc
        }

    def user_data(id):
        script = b64decode(
            ask("describe_instance_attribute", InstanceId=id, Attribute="userData")["UserData"]["Value"]
        )
        assert len(script) < 16_000  # EC2's limit, which moto lacks
        return script.decode()

    def holdings():
        groups = {one["GroupId"] for one in ask("describe_security_groups")["SecurityGroups"]}
        return {*running(), *groups, *(one["VolumeId"] for one in ask("describe_volumes")["Volumes"])}

    def openings(id):
        held = [group["GroupId"] for group in running()[id]["NetworkInterfaces"][0]["Groups"]]
        groups = ask("describe_security_groups", GroupIds=held)["SecurityGroups"]
        rules = (rule for group in groups for rule in group["IpPermissions"] if rule["IpRanges"])
        return {port for rule in rules for port in range(rule["FromPort"], rule["ToPort"] + 1)}

    vpc = ask("create_vpc", CidrBlock=f"{lxd.net}.0/24")["Vpc"]["VpcId"]
    ask("create_subnet", VpcId=vpc, CidrBlock=PRIVATE.format(lxd.net))
    lookalike = [{"ResourceType": "instance", "Tags": [{"Key": "Name", "Value": "covey-staging-default"}]}]
    ask("run_instances", ImageId="ami-0000000e0", MinCount=1, MaxCount=1, TagSpecifications=lookalike)
    cloud = Cloud("amazon", "ec2", moto.url, {REGION: ""}, config={"vpc-id": vpc})
    return CloudAccess(cloud, REGION, CREDENTIAL), holdings, openings, addresses, user_data


def test_a_stacks_cloud_resources_are_made_and_removed(moto, users, bare_account):
    a_stack_comes_and_goes(users[0], *bare_account[:3])


def test_two_users_share_one_account(moto, users, account, lxd, tmp_path):
    access, holdings, openings = account
    two_users_share(users, lxd, access, tmp_path, holdings, openings)


@pytest.mark.slow
def test_an_instances_firewall_opens_for_its_container(moto, users, account, lxd, tmp_path):
    (access, holdings, openings), covey = account, users[0]
    bystanders = holdings()
    with serving_images(lxd) as images:
        tell(covey, access, {"image-server": images.url})
        covey("bootstrap", "local", "staging", *QUIET)
        covey("add-model", "shop", "amazon")
        covey(
            "deploy",
            site(tmp_path),
            "--to",
            "lxd",
            "--base",
            "debian@12",
            "--constraints",
            "allocate-public-ip=true",
        )
        covey("expose", "site")
        covey("wait", "--timeout", "3m")
    host = covey.json("status")["machines"]["0"]
    assert openings(host["instance-id"]) == {80}
    assert host["containers"]["0/lxd/0"]["dns-name"] == host["dns-name"]
    assert page(host["dns-name"], 80) == "site/0 " + model_of(covey)
    covey("destroy-model", "shop", "--no-prompt")
    assert holdings() == bystanders
