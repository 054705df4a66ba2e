import pytest
from msgspec.structs import replace
from tests.support.world import World

from covey_core.commands import applications
from covey_core.ingress import wanted_ingress
from covey_core.ports import OpenPort, PortRange
from covey_core.records import Model, UnitStatus

OFFICE, LAB = "10.1.0.0/16", "10.2.0.0/16"


@pytest.mark.parametrize(
    ("exposure", "expected"),
    [
        ({}, []),
        ({"": OFFICE}, [(1, OFFICE), (2, OFFICE), (3, OFFICE)]),
        ({"admin": LAB}, [(1, LAB), (3, LAB)]),
        ({"": OFFICE, "admin": LAB}, [(1, OFFICE), (1, LAB), (2, OFFICE), (3, LAB)]),
    ],
)
def test_ports_are_open_to_the_cidrs_of_their_endpoints(exposure, expected):
    world = World()
    world.deploy("db")
    ports = tuple(OpenPort(PortRange("tcp", n, n), name) for n, name in enumerate(("*", "db", "admin"), 1))
    world.records.put(replace(world.records.need(UnitStatus, "db/0"), ports=ports))
    for endpoint, cidr in exposure.items():
        world.run(applications.expose, "db", [endpoint], [cidr])
    assert [(rule.ports.first, rule.cidr) for rule in wanted_ingress(world.records, "0")] == expected


@pytest.mark.parametrize("by_cloud", [False, True])
def test_a_host_lets_in_what_its_containers_in_lxd_do(by_cloud):
    world = World()
    world.records.put(replace(world.records.only(Model), makes_containers=by_cloud))
    world.deploy("db", to=("lxd",))
    ports = (OpenPort(PortRange("tcp", 80, 80)),)
    world.records.put(replace(world.records.need(UnitStatus, "db/0"), ports=ports))
    world.run(applications.expose, "db", [], [OFFICE])
    (rule,) = wanted_ingress(world.records, "0/lxd/0")
    assert wanted_ingress(world.records, "0") == (() if by_cloud else (rule,))
