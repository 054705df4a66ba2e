"""Charms, in the same template as their infrastructure."""

from covey_core.stacks.constraints import Constraint
from covey_core.stacks.schema import Attribute, Property, ResourceType
from covey_core.stacks.schemas import (
    REQUIRED,
    TEXT,
    fixed,
    whole,
)

TYPES = (
    ResourceType(
        "Covey::Application",
        "A charm, deployed",
        {
            "charm": REQUIRED,
            **fixed(name=TEXT),
            "channel": TEXT,
            "revision": whole(0),
            "num_units": whole(0),
            "config": Property("map", default={}),
            "constraints": TEXT,
            "to": Property("list", default=[]),
            "expose": Property("boolean", default=False),
            "trust": Property("boolean", default=False),
        },
        {"name": Attribute(), "units": Attribute("list"), "addresses": Attribute("list")},
    ),
    ResourceType(
        "Covey::Relation",
        "Relates two applications, each given as APPLICATION[:ENDPOINT]",
        fixed(endpoints=Property("list", required=True, constraints=(Constraint("length", 2, 2),))),
    ),
)
