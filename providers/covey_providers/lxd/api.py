"""LXD's REST API, over its socket or HTTPS."""

import ssl
import tempfile
from typing import Any
from urllib.parse import urlsplit

import httpx

from covey_core.cloud import CloudAccess
from covey_core.errors import AlreadyExists, CoveyError, Denied, Invalid, NotFound

SOCKET_SCHEME = "unix:"
_CALL_SECONDS = 120
_WAIT_SECONDS = 30
_SUCCESS, _FIRST_FINAL = 200, 200
_ERRORS = {404: NotFound, 409: AlreadyExists}


class Api:
    def __init__(self, access: CloudAccess) -> None:
        self._access = access
        self._project = {"project": access.cloud.config.get("project", "default")}
        self._http: httpx.AsyncClient | None = None

    async def close(self) -> None:
        if self._http:
            await self._http.aclose()

    async def get(self, path: str, **query: str | int) -> Any:
        return (await self.request("GET", path, query=query)).json()["metadata"]

    async def change(self, method: str, path: str, **options: Any) -> Any:
        """Waits for the operation, if it starts one, and returns what that reports."""
        reply = (await self.request(method, path, **options)).json()
        return await self.finish(reply["metadata"]["id"]) if reply["type"] == "async" else reply["metadata"]

    async def finish(self, operation: str) -> Any:
        while (state := await self.get(f"/operations/{operation}/wait", timeout=_WAIT_SECONDS))[
            "status_code"
        ] < _FIRST_FINAL:
            pass
        if state["status_code"] != _SUCCESS:
            raise CoveyError(f"LXD: {state['err']}")
        return state["metadata"]

    async def request(
        self, method: str, path: str, query: dict[str, Any] | None = None, **options: Any
    ) -> httpx.Response:
        self._http = self._http or self._connect()
        try:
            response = await self._http.request(
                method, f"/1.0{path}", params=self._project | (query or {}), **options
            )
        except httpx.HTTPError as error:
            cause = str(error) or type(error).__name__
            raise CoveyError(f"cannot reach LXD at {self._access.endpoint}: {cause}") from None
        if response.is_success:
            return response
        is_json = "json" in response.headers.get("content-type", "")
        message = f"LXD: {response.json().get('error') if is_json else response.reason_phrase}"
        # LXD also says 403 to a request that a project's limits forbid, which is no fault of the credential.
        if response.status_code == httpx.codes.FORBIDDEN and "not authorized" in message:
            raise Denied("LXD does not trust the credential's certificate")
        raise _ERRORS.get(response.status_code, CoveyError)(message)

    def _connect(self) -> httpx.AsyncClient:
        endpoint, limits = self._access.endpoint, httpx.Limits(max_connections=None)
        if endpoint.startswith(SOCKET_SCHEME):
            transport = httpx.AsyncHTTPTransport(
                uds=endpoint.removeprefix(SOCKET_SCHEME), verify=False, limits=limits
            )
            return httpx.AsyncClient(transport=transport, base_url="http://lxd", timeout=_CALL_SECONDS)
        url = urlsplit(endpoint if "://" in endpoint else f"https://{endpoint}")
        if url.scheme != "https" or not url.hostname or not self._access.credential:
            raise Invalid(f'LXD needs unix:PATH, or https://HOST:8443 with a credential, not "{endpoint}"')
        base = f"https://{url.netloc}" + ":8443" * (url.port is None)
        return httpx.AsyncClient(
            base_url=base,
            verify=_tls(self._access.credential.attributes),
            timeout=_CALL_SECONDS,
            limits=limits,
            trust_env=False,  # a proxy that is meant for the web seldom reaches LXD
        )


def _tls(attributes: dict[str, str]) -> ssl.SSLContext:
    """The server is known by its own certificate, whose names seldom include the address that we use."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    try:
        context.load_verify_locations(cadata=attributes["server-cert"])
        with tempfile.TemporaryFile("w", dir="/dev/shm") as file:  # so that the key reaches no disk
            print(attributes["client-cert"], attributes["client-key"], sep="\n", file=file, flush=True)
            context.load_cert_chain(f"/proc/self/fd/{file.fileno()}")
    except (KeyError, ssl.SSLError, TypeError):
        raise Invalid(
            "an LXD credential needs client-cert, client-key and server-cert, each in PEM"
        ) from None
    return context
