"""Wait conditions, which a server's scripts satisfy through its agent."""

from typing import Any

import msgspec
from msgspec.structs import replace

from covey_core import limits
from covey_core.errors import CoveyError, Denied, Invalid, TimedOut
from covey_core.records import Machine, StackResource
from covey_core.secrets import Vault
from covey_core.stacks.parts import Behaviour, Part, Pending, behaviour, seal, unseal
from covey_core.state import Transaction

_HANDLE = "OS::Heat::WaitConditionHandle"
_SIGNALS = 1_000


class Signal(msgspec.Struct):
    status: str = "SUCCESS"
    reason: str = ""
    data: Any = None
    id: str | int | None = None


@behaviour(_HANDLE)
class Handle(Behaviour):
    def attribute(self, part: Part, name: str) -> Any:
        return f"covey-signal {part.id}" if name == "curl_cli" else part.id


@behaviour("OS::Heat::WaitCondition")
class WaitCondition(Behaviour):
    replaced_by = ("handle",)

    def step(self, part: Part) -> None:
        if part.record.state == "ready":  # whatever is signalled afterwards
            return
        given, signals = part.properties, self._signals(part)
        for failed in (one for one in signals.values() if one["status"] == "FAILURE"):
            raise CoveyError(f"it was signalled a failure: {part.run.scrub(failed['reason']):.200}")
        if len(signals) < given["count"]:
            if part.tx.now >= (deadline := part.record.since + given["timeout"]):
                raise TimedOut(f"{len(signals)} of {given['count']} signals came in {given['timeout']:g} s")
            part.run.wake_at(deadline)
            raise Pending(f"{part.path} has {len(signals)} of {given['count']} signals")

    def attribute(self, part: Part, name: str) -> str:
        if len(signals := self._signals(part)) < part.properties["count"]:
            return part.later("its signals")
        return msgspec.json.encode({id: one["data"] for id, one in signals.items()}).decode()

    def _signals(self, part: Part) -> dict[str, Any]:
        return dict(part.run.claim(part, part.properties["handle"], "handle", [_HANDLE]).data)


def signal(tx: Transaction, vault: Vault, machine: str, id: str, request: str, body: bytes) -> None:
    """Only a server of the handle's own stack may. `request` makes a signal that is sent twice count once."""
    handle, stack = tx.get(StackResource, id), tx.need(Machine, machine).stack.partition("/")[0]
    if not handle or handle.type != _HANDLE or handle.stack != stack:
        raise Denied("this machine's stack has no such handle")
    try:
        sent = msgspec.json.decode(body or b"{}", type=Signal)
    except msgspec.DecodeError as error:
        raise Invalid(f"a signal is JSON, with any of status, reason, data and id: {error}") from None
    properties, signals = unseal(vault, handle.sealed_as, handle.sealed, list[dict[str, Any]])
    if sent.status not in ("SUCCESS", "FAILURE"):
        raise Invalid("a signal's status is SUCCESS or FAILURE")
    if len(body) > limits.SCRIPT_OUTPUT_BYTES or len(signals) >= _SIGNALS:
        raise Invalid(f"a handle takes {_SIGNALS} signals of {limits.SCRIPT_OUTPUT_BYTES} bytes at most")
    if all(one["request"] != request for one in signals.values()):
        signals[str(sent.id or len(signals) + 1)] = msgspec.structs.asdict(sent) | {"request": request}
        tx.put(replace(handle, sealed=seal(vault, handle.sealed_as, (properties, signals))))
