"""What an operator sets up, and a view of the cloud that does not go through the provider."""

import secrets

from keystoneauth1.identity import v3
from keystoneauth1.session import Session
from msgspec.structs import replace

from covey_core.charm import Base
from covey_core.cloud import CREATION_TAG, Cloud, CloudAccess, Credential
from covey_core.constraints import parse_constraints
from covey_providers.conformance import spec_for

_PORTS = {
    "keystone": "5000/v3",
    "nova": "8774/v2.1",
    "neutron": "9696/v2.0",
    "glance": "9292/v2",
    "cinder": "8776/v3",
}
# Name: cores, MiB of memory, GiB of disk. No host has room for the last.
_FLAVORS = {
    "diskless": (1, 256, 0),
    "large": (4, 4096, 40),
    "roomy": (1, 2048, 80),
    "small": (1, 512, 5),
    "medium": (2, 2048, 20),
    "vast": (1, 100_000_000, 5),
}


class User:
    def __init__(self, host, name, password):
        self.host, self.name, self.password = host, name, password
        self.keystone = f"http://{host}:{_PORTS['keystone']}"
        domains = {"user_domain_id": "default", "project_domain_id": "default"}
        self.session = Session(
            v3.Password(self.keystone, username=name, password=password, project_name=name, **domains)
        )

    def __call__(self, method, path, body=None, **options):
        """The path starts with the service's name."""
        service, _, rest = path.partition("/")
        headers = {"X-OpenStack-Nova-API-Version": "2.52", **options.pop("headers", {})}
        url = f"http://{self.host}:{_PORTS[service]}/{rest}"
        response = self.session.request(url, method, body, headers=headers, raise_exc=False, **options)
        assert response.ok, response.text
        return response.json() if response.content else None

    def make(self, path, **fields):
        key = path.rpartition("/")[2].replace("-", "_").removesuffix("s")
        return self("POST", path, {key: fields})[key]

    def all(self, path):
        key, found = path.split("/")[1].replace("-", "_"), []
        while page := self("GET", path, params={"marker": found[-1]["id"]} if found else {})[key]:
            found += page
        return found

    def servers(self):
        return self.all("nova/servers/detail")

    def groups(self):
        return [group for group in self.all("neutron/security-groups") if group["name"] != "default"]

    def holdings(self):
        kinds = "floatingips", "ports", "networks", "subnets", "routers"
        found = [one for kind in kinds for one in self.all(f"neutron/{kind}")]
        volumes = self("GET", f"cinder/{self.project}/volumes")["volumes"]
        return {one["id"] for one in (*self.servers(), *self.groups(), *found, *volumes)}

    def openings(self, server):
        """The TCP ports that are open on every one of its interfaces."""
        groups = {group["id"]: group["security_group_rules"] for group in self.groups()}

        def of(port):
            rules = (rule for id in port["security_groups"] for rule in groups[id] if rule["port_range_min"])
            return {
                one for rule in rules for one in range(rule["port_range_min"], rule["port_range_max"] + 1)
            }

        return set.intersection(*map(of, self("GET", f"neutron/ports?device_id={server}")["ports"]))

    def add_network(self, name, cidr, **fields):
        network = self.make("neutron/networks", name=name, **fields)["id"]
        return network, self.make("neutron/subnets", network_id=network, cidr=cidr, ip_version=4)["id"]

    def add_image(self, distro, version, **fields):
        about = {"os_distro": distro, "os_version": version, "disk_format": "raw", "container_format": "bare"}
        id = self("POST", "glance/images", about | fields)["id"]
        self(
            "PUT", f"glance/images/{id}/file", headers={"Content-Type": "application/octet-stream"}, data="0"
        )
        return id

    def access(self, credential=None, **config):
        attributes = {"username": self.name, "password": self.password, "tenant-name": self.name}
        config = {key.replace("_", "-"): value for key, value in config.items()}
        cloud = Cloud("stack", "openstack", self.keystone, {"RegionOne": ""}, config=config)
        return CloudAccess(cloud, "RegionOne", credential or Credential("mine", "userpass", attributes))


class Operator(User):
    def __init__(self, host):
        super().__init__(host, "admin", "test")

    def stock(self):
        for name, (cores, mem, disk) in _FLAVORS.items():
            self.make("nova/flavors", id=name, name=name, vcpus=cores, ram=mem, disk=disk)
        self.add_image("ubuntu", "24.04", visibility="public")
        self.add_network("outside", "203.0.113.0/24", **{"router:external": True})

    def add_member(self):
        """An ordinary user, in a new project with one network."""
        user = User(self.host, f"p{secrets.token_hex(4)}", secrets.token_hex(8))
        user.project = self.make("keystone/projects", name=user.name, domain_id="default")["id"]
        user.id = self.make("keystone/users", name=user.name, password=user.password, domain_id="default")[
            "id"
        ]
        (role,) = self("GET", "keystone/roles?name=member")["roles"]
        self("PUT", f"keystone/projects/{user.project}/users/{user.id}/roles/{role['id']}")
        user.network, user.subnet = user.add_network("inside", "192.0.2.0/24")
        return user


def spec(tags, constraints="", base=None):
    return replace(spec_for(tags), constraints=parse_constraints(constraints), base=base and Base.parse(base))


def model_of(tags):
    return {key: value for key, value in tags.items() if key != CREATION_TAG}
