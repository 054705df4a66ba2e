"""Whole controllers on moto, with LXD containers for its instances."""

from base64 import b64decode
from ipaddress import ip_network

import pytest
from tests.support.lxd import two_users
from tests.support.moto import CREDENTIAL, REGION, running_moto
from tests.support.stand_ins import PRIVATE, PUBLIC, standing_in, two_users_share

from covey_core.cloud import Cloud, CloudAccess

users = pytest.fixture(two_users)


@pytest.fixture
def moto(lxd, tmp_path):
    with running_moto(tmp_path, f"{lxd.net}.254") as moto:
        moto.public_network = ip_network(PUBLIC.format(lxd.net))
        yield moto


def test_two_users_share_one_account(moto, users, lxd, tmp_path):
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
    with standing_in(lxd, addresses, user_data):
        two_users_share(users, lxd, CloudAccess(cloud, REGION, CREDENTIAL), tmp_path, holdings, openings)
