"""Finds a controller again, by its tags, when its machine has a new address."""

from contextlib import suppress

from covey.client.clouds import access_to
from covey.client.home import Account, Home
from covey_core.cloud import CONTROLLER_PORTS, CONTROLLER_TAG, HOST_TAG
from covey_core.errors import CoveyError
from covey_core.routes import Door, Endpoints, endpoints_of
from covey_providers.contract import open_provider


async def present_endpoints(account: Account, home: Home) -> Endpoints | None:
    """Only a guess, until TLS has shown the controller's own CA there. None if the cloud does not say."""
    if not account.site:
        return None
    with suppress(CoveyError):
        async with open_provider(access_to(home, account.site)) as provider:
            found = await provider.resources({CONTROLLER_TAG: account.uuid, HOST_TAG: "true"})
            machines = [await provider.describe(one.id) for one in found if one.kind == "machine"]
        if hosts := [machine.reachable_at for machine in machines if machine.address]:
            return endpoints_of([Door(CONTROLLER_PORTS[0], CONTROLLER_PORTS[1])], hosts)
    return None
