"""Getting an account on a controller: by a token, or by following a model that has moved there.

Renewing its certificate is the same call.
"""

import asyncio
import base64
import time
import zlib
from contextlib import suppress

import grpc
import msgspec
from msgspec import Struct

from covey.client.connection import CALL_SECONDS, Connection, request_id
from covey.client.home import Account, Home
from covey_controller import pki
from covey_core.certificates import term_of
from covey_core.errors import AlreadyExists, CoveyError, Denied, Invalid, Unavailable
from covey_core.routes import Moved, Route
from covey_proto import agent_pb2
from covey_proto import client_pb2 as pb
from covey_proto.agent_pb2_grpc import EnrolmentStub
from covey_proto.wire import error_from, open_channel

_TOKEN_BYTES = 65_536
_EARLY_RENEWAL_SECONDS = 3
_RETRY_SECONDS = 60


class Invitation(Struct, frozen=True):
    route: Route
    cloud: str
    user: str
    secret: str

    def token(self) -> str:
        return base64.urlsafe_b64encode(zlib.compress(msgspec.msgpack.encode(self))).decode().rstrip("=")

    @classmethod
    def from_token(cls, token: str) -> "Invitation":
        """Mail may have broken it into lines."""
        try:
            packed = base64.urlsafe_b64decode("".join(token.split()) + "==")
            return msgspec.msgpack.decode(zlib.decompressobj().decompress(packed, _TOKEN_BYTES), type=cls)
        except (ValueError, zlib.error, msgspec.DecodeError):
            raise Invalid("that is not a whole token; copy all that `covey add-user` printed") from None


async def register(token: str, name: str = "", *, replace: bool = False, home: Home | None = None) -> Account:
    """Makes a key that never leaves this client, binds it to the token's user, and switches there."""
    home, invitation = home or Home(), Invitation.from_token(token)
    route, known = invitation.route, home.read()
    if (old := known.accounts.get(route.controller)) and not replace:
        raise AlreadyExists(
            f'this client already knows that controller as "{old.name}", with user "{old.user}"; '
            "use another COVEY_HOME, or add --replace to give that user up"
        )
    name = name or (old.name if old else route.name)
    if not old or name != old.name:
        known.check_free(name)
    account = await _certified(
        route, name, invitation.cloud, pki.new_key(), invitation.user, invitation.secret
    )
    if old:
        account.site, account.sites, account.registered = old.site, old.sites, old.registered
    with home.edit() as known:
        known.accounts[account.uuid] = account
        known.switch(account.uuid)
    return account


async def follow(home: Home, former: Account, moved: Moved) -> Account:
    """The target knows the user by the key that the source did, until it is shown that another is theirs."""
    route, known = moved.route, home.read()
    if account := known.accounts.get(route.controller):
        if account.key != former.key:
            await _absorb_guest(account, former.key)
    else:
        try:
            account = await _certified(route, known.free_name(route.name, route.controller), "", former.key)
        except Denied:
            raise Denied(f"{moved}, where you have no access to it") from None
    with home.edit() as known:
        account = known.accounts.setdefault(account.uuid, account)
        if (source := known.accounts.get(former.uuid)) and source.model == moved.model:
            source.model, account.model = "", moved.model
            known.current = account.uuid if known.current == source.uuid else known.current
    return account


async def renew(home: Home, account: Account) -> float:
    """Its key is proof enough, however long ago the certificate expired. Returns when to renew next."""
    held = term_of(account.certificate)
    if time.time() < held.renewal:  # another connection has just done it
        return held.renewal
    is_valid = time.time() < held.expires
    route = Route(account.uuid, account.ca_certificate, *account.endpoints)
    try:
        if not route.enrolment_addresses:
            raise Unavailable("this client does not know where to ask")
        async with asyncio.timeout(_EARLY_RENEWAL_SECONDS if is_valid else None):
            account.certificate = (await _certified(route, account.name, "", account.key)).certificate
    except (CoveyError, TimeoutError) as error:
        if is_valid:
            return min(time.time() + _RETRY_SECONDS, held.expires)
        if isinstance(error, Denied):
            raise Denied(
                f'permission denied: controller "{account.name}" has disabled, removed or reset '
                f'user "{account.user}"; ask an administrator'
            ) from None
        return 0  # the call that follows says that the controller is away, and what to do
    with suppress(OSError), home.edit() as known:  # a home may be read-only
        if (saved := known.accounts.get(account.uuid)) and saved.key == account.key:
            saved.certificate = account.certificate
    return term_of(account.certificate).renewal


async def _absorb_guest(account: Account, guest_key: str) -> None:
    connection, own = Connection(account), pki.identify(account.certificate.encode()).public_key
    request = pb.ProofRequest(request_id=request_id(), signing_request=pki.signing_request(guest_key, own))
    try:
        await connection.call(connection.stub.AbsorbGuest, request)
    finally:
        await connection.close()


async def _certified(
    route: Route, name: str, cloud: str, key: str, user: str = "", secret: str = ""
) -> Account:
    request = agent_pb2.RegisterRequest(user=user, secret=secret, signing_request=pki.signing_request(key))
    async with open_channel(route.enrolment_addresses, route.ca_certificate.encode()) as channel:
        try:
            certificate = (await EnrolmentStub(channel).Register(request, timeout=CALL_SECONDS)).certificate
        except grpc.aio.AioRpcError as failure:
            if isinstance(error := error_from(failure), Unavailable):
                where = ", ".join(route.enrolment_addresses)
                error = Unavailable(f'controller "{name}" cannot be reached at {where}')
            raise error from None
    user = pki.identify(certificate).name
    credentials = route.ca_certificate, certificate.decode(), key
    account = Account(route.controller, name, cloud, user, route.addresses, *credentials, registered=True)
    account.enrolment_endpoints = route.enrolment_addresses
    return account
