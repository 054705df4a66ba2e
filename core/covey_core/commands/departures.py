"""The source's side of a move. All of it acts on the directory."""

from msgspec.structs import replace

from covey_core.commands.users import drop_permits
from covey_core.errors import Refused
from covey_core.records import Controller, Departure, Errand, ModelEntry, Permit, User
from covey_core.records.moves import News, Visitor
from covey_core.routes import Route
from covey_core.state import Records, Transaction


def latest(directory: Records, model: str) -> Departure | None:
    return max(directory.find(Departure, "model", model), key=lambda one: one.started, default=None)


def redirect(directory: Records, model: str) -> Departure | None:
    """The move by which the model has left for good."""
    departure = latest(directory, model)
    return departure if departure and departure.decision == "commit" and departure.delivered else None


def unsettled(directory: Records) -> list[str]:
    """The models of which it is not yet certain, on both sides, whose they are."""
    leaving = {one.model for one in directory.all(Departure) if not one.decision}
    entries = (entry for entry in directory.all(ModelEntry) if entry.dormant or entry.id in leaving)
    return sorted(f"{entry.owner}/{entry.name}" for entry in entries)


def visitors(directory: Records, model: str) -> tuple[Visitor, ...]:
    levels: dict[str, dict[str, str]] = {}
    for permit in directory.find(Permit, "model", model):
        levels.setdefault(permit.user, {})[permit.subject] = permit.level
    users = (directory.need(User, name) for name in sorted(levels))
    return tuple(Visitor(u.id, u.display_name, u.public_key, u.is_active, levels[u.id]) for u in users)


def begin(directory: Transaction, departure: Departure) -> None:
    earlier = directory.find(Departure, "model", departure.model)
    if directory.need(ModelEntry, departure.model).dormant or not all(one.decision for one in earlier):
        raise Refused(f'model "{departure.name}" is moving already; see `covey show-migration`')
    if directory.only(Controller).dying:
        raise Refused("the controller is being destroyed")
    for one in earlier:
        if one.delivered:
            directory.drop(Departure, one.id)
    directory.put(departure)


def commit(directory: Transaction, id: str, agent_route: Route) -> None:
    """The one decision. From here on the model is the target's."""
    departure = directory.need(Departure, id)
    if departure.decision:
        raise Refused(departure.reason)
    if directory.has(Errand, "model", departure.model):
        raise Refused("a change to the controller has yet to reach the model; try again")
    directory.put(replace(departure, decision="commit", agent_route=agent_route))
    directory.put(replace(directory.need(ModelEntry, departure.model), dormant="leaving"))


def abort(directory: Transaction, id: str, reason: str) -> None:
    """It does nothing once the move is decided."""
    if not (departure := directory.need(Departure, id)).decision:
        directory.put(replace(departure, decision="abort", reason=reason))


def hear(directory: Transaction, id: str, news: News, pause: float = 0) -> None:
    """Acts on the target's answer to the decision. Only a target that has the model lets this copy go."""
    departure = directory.get(Departure, id)
    if not departure:
        return
    if departure.delivered:
        directory.put(replace(departure, news=news))
    elif news.state == "active":
        directory.put(replace(departure, decision="commit", delivered=True, news=news, pause=pause))
        forget(directory, departure.model)
    elif departure.decision == "abort":
        directory.put(replace(departure, delivered=True, news=News()))
    elif news.state == "dropped":
        take_back(directory, departure.model, "the target dropped its copy")
    else:
        problem = (
            "the target knows nothing of the model; if it has truly lost it, run `covey claim-model` here"
        )
        directory.put(replace(departure, news=News(problem=problem)))


def take_back(directory: Transaction, model: str, reason: str) -> None:
    """For a target that is known not to serve the model."""
    for departure in directory.find(Departure, "model", model):
        if departure.decision == "commit":
            directory.put(replace(departure, decision="abort", reason=reason))
    directory.put(replace(directory.need(ModelEntry, model), dormant=""))


def forget(directory: Transaction, model: str) -> None:
    """Gives up this controller's copy. Nothing calls a cloud for that."""
    directory.drop(ModelEntry, model)
    drop_permits(directory, "model", model)
    for errand in directory.find(Errand, "model", model):
        directory.drop(Errand, errand.id)
