"""A controller's users, and what they may do."""

from collections.abc import Sequence

from covey.client.connection import Connection, request_id
from covey_core.documents.users import AuditEntry, UserInfo
from covey_proto import client_pb2 as pb


class Users:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._stub = connection.stub

    async def add(self, name: str, display_name: str = "", *, reset: bool = False) -> str:
        """Returns the token with which the user registers, once. `reset` replaces a lost key or token."""
        from covey.client.joining import Invitation

        route, account = await self._connection.route(), self._connection.account
        request = pb.UserRequest(request_id=request_id(), name=name, display_name=display_name, reset=reset)
        (secret,) = (await self._connection.call(self._stub.AddUser, request)).names
        return Invitation(route, account.cloud, name, secret).token()

    async def disable(self, name: str, disabled: bool = True) -> None:
        request = pb.UserRequest(request_id=request_id(), name=name, reset=not disabled)
        await self._connection.call(self._stub.DisableUser, request)

    async def remove(self, name: str) -> None:
        await self._connection.call(self._stub.RemoveUser, pb.UserRequest(request_id=request_id(), name=name))

    async def grant(
        self, name: str, level: str, subjects: Sequence[str] = (), *, revoke: bool = False
    ) -> None:
        """Each subject is a model's UUID, or UUID/OFFER. With none, the level is the controller's."""
        request = pb.AccessRequest(
            request_id=request_id(), user=name, level=level, subjects=subjects, revoke=revoke
        )
        await self._connection.call(self._stub.SetAccess, request)

    async def audit_log(self, *, last: int = 100, model: str = "", user: str = "") -> list[AuditEntry]:
        """Oldest first. `model` is a UUID."""
        request = pb.AuditRequest(model=model, user=user, last=last)
        return await self._connection.read(self._stub.AuditLog, request, list[AuditEntry])

    async def all(self) -> list[UserInfo]:
        """Those who are no superusers see only themselves."""
        return await self._connection.read(self._stub.ListUsers, pb.ModelRequest(), list[UserInfo])
