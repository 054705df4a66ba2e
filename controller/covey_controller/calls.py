"""A call in progress, and who made it."""

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING

from covey_controller.hosted import HostedModel
from covey_controller.pki import Caller
from covey_core.errors import CoveyError, Denied, NotFound
from covey_core.records import User

if TYPE_CHECKING:
    from covey_controller.runtime import Runtime


class Call:
    """Rules look the caller up each time, and are asked again when access changes."""

    def __init__(
        self, runtime: "Runtime", caller: Caller | None, method: str, rule: Callable[["Call"], bool]
    ) -> None:
        self.runtime = runtime
        self.method = method
        self.rule = rule
        self.subject = ""
        """The model that the request names."""
        self.ending: CoveyError | None = None
        self._caller = caller
        self._task = asyncio.current_task()

    @property
    def caller(self) -> Caller:
        if not self._caller:
            raise Denied("permission denied")
        return self._caller

    @property
    def is_by_user(self) -> bool:
        return self._caller is not None and self._caller.kind == "user"

    @property
    def agents_model(self) -> str:
        return self._caller.model if self._caller and self._caller.kind == "machine" else ""

    @property
    def user(self) -> User:
        user = self.runtime.directory.committed.get(User, self.caller.name)
        if self.caller.kind != "user" or not user or user.public_key != self.caller.public_key:
            raise Denied("permission denied")
        if not user.is_active:
            raise Denied(f'permission denied: user "{user.id}" is disabled')
        return user

    @property
    def own_model(self) -> HostedModel:
        """The model of the calling machine. Agents never name a model, so they cannot name another's."""
        return self.runtime.model(self.caller.model)

    def check(self) -> None:
        if not self.rule(self):
            raise Denied("permission denied")

    def check_again(self) -> None:
        """Ends the call if its rule no longer lets it in. It finds out by itself that its model is gone."""
        try:
            self.check()
        except NotFound:
            pass
        except CoveyError as error:
            if self._task and not self.ending:
                self.ending = error
                self._task.cancel()
