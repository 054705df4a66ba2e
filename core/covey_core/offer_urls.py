"""How people name an offer."""

import re
from typing import NamedTuple, Self

from covey_core.errors import Invalid

_URL = re.compile(
    r"(?:(?P<controller>[\w.-]+):)?(?:(?P<owner>[\w.+@-]+)/)?(?P<model>[a-z0-9-]+)"
    r"\.(?P<offer>[a-z0-9-]+)(?::(?P<endpoint>[\w,-]+))?",
    re.ASCII,
)
_PATTERN = re.compile(r"(?:([\w.-]+):)?(?:([\w.+@-]+)/)?([a-z0-9-]*)(?:\.([a-z0-9-]+))?", re.ASCII)


class OfferUrl(NamedTuple):
    """[CONTROLLER:][OWNER/]MODEL.OFFER[:ENDPOINT]. The model may be a UUID."""

    controller: str = ""
    owner: str = ""
    model: str = ""
    offer: str = ""
    endpoint: str = ""

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (match := _URL.fullmatch(text)):
            raise Invalid(f'"{text:.200}" is not an offer\'s URL: write [CONTROLLER:][OWNER/]MODEL.OFFER')
        return cls(*match.groups(""))

    @classmethod
    def pattern(cls, text: str) -> Self:
        """For a search, where any part may be missing."""
        if not (match := _PATTERN.fullmatch(text)):
            raise Invalid(f'cannot search by "{text:.200}": write [CONTROLLER:][OWNER/][MODEL][.OFFER]')
        return cls(*match.groups(""))

    @property
    def path(self) -> str:
        return f"{self.owner}/{self.model}" if self.owner else self.model

    def __str__(self) -> str:
        return f"{self.controller}{':' * bool(self.controller)}{self.path}.{self.offer}"


def is_offer_url(reference: str) -> bool:
    """No application or endpoint has a dot in its name."""
    return "." in reference


def check_offer_url(text: str) -> str:
    if OfferUrl.parse(text).endpoint:
        raise Invalid(f'"{text}" names an endpoint; leave that out here')
    return text
