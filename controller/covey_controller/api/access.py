"""Who may call what. Every RPC names one of these rules, and one that names none is refused."""

from collections.abc import Callable
from typing import Any, TypeVar

from covey_controller.calls import Call
from covey_controller.hosted import NotHere
from covey_core.errors import Denied
from covey_core.permissions import may
from covey_core.records import Machine
from covey_core.routes import Moved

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
    if not agent_or_standby(call):
        return False
    if call.caller.model not in call.runtime.models:
        raise call.runtime.moves.whereabouts(call.caller.model, for_agent=True)
    return True


def agent_or_standby(call: Call) -> bool:
    """Also for the machine of a dormant copy. One whose model is elsewhere is sent on."""
    if call.caller.kind != "machine":
        return False
    machine = find_machine(call, call.caller.model, call.caller.name)
    return machine is not None and machine.public_key == call.caller.public_key


def find_machine(call: Call, model: str, id: str) -> Machine | None:
    if copy := call.runtime.models.get(model) or call.runtime.moves.dormant.get(model):
        return copy.scope.committed.get(Machine, id)
    if isinstance(moved := call.runtime.moves.whereabouts(model, for_agent=True), Moved | NotHere):
        raise moved
    return None


Handler = TypeVar("Handler", bound=Callable[[Call, Any], Any])
HANDLERS: dict[str, tuple[Rule, Callable[[Call, Any], Any]]] = {}


def rpc(method: str, rule: Rule) -> Callable[[Handler], Handler]:
    """Registers the handler of `Service.Method`."""

    def register(handler: Handler) -> Handler:
        HANDLERS[method] = rule, handler
        return handler

    return register
