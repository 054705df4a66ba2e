"""Who may call what. Every RPC names one of these rules, and one that names none is refused."""

from collections.abc import Callable
from typing import Any, TypeVar

from covey_controller.calls import Call
from covey_core.errors import Denied
from covey_core.permissions import may
from covey_core.records import Machine

Rule = Callable[[Call], bool]


def anyone(call: Call) -> bool:
    return True


def on_controller(level: str) -> Rule:
    def rule(call: Call) -> bool:
        require(call, level)
        return True

    return rule


def on_model(level: str) -> Rule:
    """A request that names no model is about the whole controller, and so is for superusers."""

    def rule(call: Call) -> bool:
        if call.user and call.subject:
            call.runtime.model(call.subject)  # only its UUID would tell anybody that it is gone
        require(call, *((level, call.subject) if call.subject else ("superuser",)))
        return True

    return rule


def require(call: Call, level: str, subject: str = "") -> None:
    if not may(call.runtime.directory.committed, call.user, level, subject):
        what = "the controller" if not subject else "the offer" if "/" in subject else "the model"
        raise Denied(f'permission denied: "{call.user.id}" needs {level} access to {what}; see `covey grant`')


logged_in, model_maker, superuser = map(on_controller, ("login", "add-model", "superuser"))
reader, writer, model_admin = map(on_model, ("read", "write", "admin"))


def machine_agent(call: Call) -> bool:
    model = call.runtime.models.get(call.caller.model) if call.caller.kind == "machine" else None
    machine = model.records.get(Machine, call.caller.name) if model else None
    return machine is not None and machine.public_key == call.caller.public_key


Handler = TypeVar("Handler", bound=Callable[[Call, Any], Any])
HANDLERS: dict[str, tuple[Rule, Callable[[Call, Any], Any]]] = {}


def rpc(method: str, rule: Rule) -> Callable[[Handler], Handler]:
    """Registers the handler of `Service.Method`."""

    def register(handler: Handler) -> Handler:
        HANDLERS[method] = rule, handler
        return handler

    return register
