"""Finds a controller again, by its tags, when its machine has a new address."""

from contextlib import suppress

from covey.client.clouds import access_to
from covey.client.home import Account, Home
from covey_core.cloud import CONTROLLER_TAG, HOST_TAG
from covey_core.errors import CoveyError
from covey_providers.contract import open_provider


async def present_endpoints(account: Account, home: Home) -> tuple[str, ...]:
    """Only a guess, until TLS has shown the controller's own CA there. Empty if the cloud does not say."""
    if not account.site:
        return ()
    port = account.api_endpoints[0].rpartition(":")[2]
    with suppress(CoveyError):
        async with open_provider(access_to(home, account.site)) as provider:
            found = await provider.resources({CONTROLLER_TAG: account.uuid, HOST_TAG: "true"})
            machines = [await provider.describe(one.id) for one in found if one.kind == "machine"]
        return tuple(f"{machine.reachable_at}:{port}" for machine in machines if machine.address)
    return ()
