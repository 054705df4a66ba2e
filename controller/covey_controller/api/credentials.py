"""The certificate that the listeners show. The first handshake that finds it due gets it replaced."""

import time

import grpc
import structlog

from covey_controller import metrics
from covey_controller.pki import Authority
from covey_controller.settings import Settings
from covey_core.certificates import CLOCK_SKEW_SECONDS, term_of

_CLEARING_SECONDS = 0.2

log = structlog.get_logger()


class Credentials:
    def __init__(self, settings: Settings) -> None:
        self._authority = Authority(settings.ca_key, settings.ca_certificate)
        self._ca = settings.ca_certificate.encode()
        metrics.AUTHORITY_EXPIRY.set(term_of(settings.ca_certificate).expires)
        self._issue()

    def for_listener(self, mutual: bool) -> grpc.ServerCredentials:
        shown = self._pair

        def configuration() -> grpc.ServerCertificateConfiguration:
            pems = shown.key.encode(), shown.certificate.encode()
            return grpc.ssl_server_certificate_configuration([pems], self._ca if mutual else None)

        def replacement() -> grpc.ServerCertificateConfiguration | None:
            """gRPC's own threads call it. Two at once would each issue one, which does no harm."""
            nonlocal shown
            earliest = self._term.issued - CLOCK_SKEW_SECONDS / 2  # a clock may also go back
            if not earliest <= time.time() < self._term.renewal:
                self._issue()
                log.info("renewed the server's certificate")
            if shown is self._pair:
                return None
            # gRPC frees the old one at once, though a handshake that has just asked may be about to use it.
            # It holds later handshakes back during this call, so a pause lets the earlier ones get clear.
            time.sleep(_CLEARING_SECONDS)
            shown = self._pair
            return configuration()

        return grpc.dynamic_ssl_server_credentials(configuration(), replacement, mutual)  # type: ignore[arg-type]

    def _issue(self) -> None:
        self._pair = self._authority.issue_server()
        self._term = term_of(self._pair.certificate)
