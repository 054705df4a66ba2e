"""How to reach a controller, and the error that sends a caller on to another."""

from msgspec import Struct

from covey_core.errors import Unavailable


class Route(Struct, frozen=True):
    """It holds no secret. The CA, not an address, is what identifies the controller."""

    controller: str
    ca_certificate: str
    addresses: tuple[str, ...]
    enrolment_addresses: tuple[str, ...]
    name: str = ""
    """What to call it, since only clients name controllers."""


class Moved(Unavailable):
    """Another controller now serves the model."""

    def __init__(self, model: str, route: Route) -> None:
        super().__init__(f'model {model} has moved to controller "{route.name or route.controller}"')
        self.model = model
        self.route = route
