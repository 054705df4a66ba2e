"""What each type of resource does. Importing this registers them."""

from covey_core.stacks.behaviours import (  # noqa: F401
    applications,
    deployments,
    hosts,
    networks,
    nodes,
    servers,
    subnets,
    values,
    volumes,
    waits,
)
