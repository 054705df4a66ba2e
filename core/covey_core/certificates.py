"""When a certificate is to be renewed.

It reads the two dates itself, since a library for that would add 10 MB to each agent and slow each command.
"""

import binascii
import re
from datetime import datetime
from typing import NamedTuple

CLOCK_SKEW_SECONDS = 86_400
"""Certificates are dated this far back, for holders whose clocks are slow."""

# DER of the validity: a sequence of two times, whose years have two digits until 2049.
_VALIDITY = rb"\x30[\x1e\x20\x22](?:\x17\x0d|\x18\x0f)(\d+)Z(?:\x17\x0d|\x18\x0f)(\d+)Z"


class Term(NamedTuple):
    issued: float
    expires: float

    @property
    def renewal(self) -> float:
        return self.expires - (self.expires - self.issued) / 3


def term_of(certificate: str) -> Term:
    """One that cannot be read counts as long expired, and so gets replaced."""
    try:
        (dates, *_) = re.findall(_VALIDITY, binascii.a2b_base64(re.sub("-----.*-----", "", certificate)))
        start, end = (_seconds(date.decode()) for date in dates)
    except ValueError:
        return Term(0, 0)
    return Term(start + CLOCK_SKEW_SECONDS, end)


def _seconds(date: str) -> float:
    return datetime.fromisoformat(f"{('20' + date)[-14:-6]}T{date[-6:]}Z").timestamp()
