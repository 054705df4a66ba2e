"""Charms and their relations, as resources beside a template's infrastructure."""

from typing import Any

from msgspec.structs import replace

from covey_core.commands import applications, refresh, relations, removal, units
from covey_core.constraints import parse_constraints
from covey_core.errors import Denied, Refused
from covey_core.lookups import units_in_order
from covey_core.records import Application, Machine, Relation, Storage, Unit
from covey_core.specs import CharmQuery, Deployment, Refresh
from covey_core.stacks.behaviours.servers import SERVERS, wait_for
from covey_core.stacks.parts import Behaviour, Part, Pending, behaviour

APPLICATION, RELATION = "Covey::Application", "Covey::Relation"


class CharmNeeded(Refused):
    """The controller fetches it, and asks again."""

    def __init__(self, key: str, query: CharmQuery) -> None:
        super().__init__(
            f'the charm "{query.name}" must be known when the stack is deployed, and not only later'
        )
        self.key, self.query = key, query


def charm_key(properties: dict[str, Any]) -> str:
    return " ".join(
        str(properties[name])
        for name in ("charm", "channel", "revision")
        if properties.get(name) not in (None, "")
    )


def _own(part: Part) -> Application | None:
    """Another may have taken its name."""
    application = part.tx.get(Application, part.record.physical)
    return application if application and application.part == part.id else None


@behaviour(APPLICATION)
class Charm(Behaviour):
    replaced_by = ("name",)
    is_for_charms = False

    def is_lost(self, part: Part) -> bool:
        return bool(part.record.physical) and (not (application := _own(part)) or application.dying)

    def step(self, part: Part) -> None:
        tx, given, key = part.tx, part.properties, charm_key(part.properties)
        if key not in part.run.goal.charms:
            raise CharmNeeded(
                key, CharmQuery(given["charm"], given.get("channel") or "", given.get("revision"))
            )
        charm, meta = part.run.goal.charms[key]
        is_trusted = any(one.trust for one in tx.find(Application, "id", part.record.physical))
        if given["trust"] and not is_trusted and not part.run.goal.may_trust:
            raise Denied("permission denied: trust needs admin access to the model")
        if not (name := part.record.physical):
            name = given.get("name") or part.path.replace("/", "-n").lower().replace("_", "-")
            applications.deploy(tx, Deployment(charm, name, units=0), meta)
            tx.put(replace(tx.need(Application, name), part=part.id))
            part.amend(physical=name)
        if part.data.get("applied") != (
            wanted := [given, charm.sha256]
        ):  # so that users' own changes stay until then
            config, former = given.get("config") or {}, part.data.get("applied", [{}])[0].get("config") or {}
            applications.configure(tx, name, {}, [option for option in former if option not in config])
            refresh.refresh(
                tx, Refresh(name, charm, switch=True, config=config, trust=bool(given.get("trust"))), meta
            )
            self._fit(part, name, meta.subordinate)
            part.data["applied"] = wanted
        for machine in (tx.need(Machine, unit.machine) for unit in tx.find(Unit, "application", name)):
            if not machine.instance:
                raise wait_for(part, f"machine {machine.id}", machine.problem)

    def _fit(self, part: Part, name: str, is_subordinate: bool) -> None:
        tx, given = part.tx, part.properties
        applications.expose(tx, name, (), ()) if given.get("expose") else applications.unexpose(tx, name, ())
        if is_subordinate:
            return
        applications.set_constraints(tx, name, parse_constraints(given.get("constraints") or ""))
        servers = [
            part.run.claim(part, one, "server", SERVERS).record.physical for one in given.get("to") or ()
        ]
        count = max(len(servers), 1) if given.get("num_units") is None else given["num_units"]
        spare, kept = [unit for unit in units_in_order(tx, name) if not unit.dying], []
        for machine in [*servers, *[""] * count][:count]:
            fits = (
                u for u in spare if u.machine == machine or not (machine or tx.need(Machine, u.machine).stack)
            )
            if unit := next(fits, None):
                spare.remove(unit)
            kept += [unit.id] if unit else units.add_units(tx, name, 1, [machine] if machine else [])
        part.data["spare"] = [unit.id for unit in spare]

    def succeed(self, part: Part) -> None:
        """Not sooner, so that a rollback finds its units."""
        removal.remove_units(
            part.tx, [name for name in part.data.pop("spare", ()) if part.tx.get(Unit, name)], False
        )

    def delete(self, part: Part) -> None:
        tx, name, stack = part.tx, part.record.physical, part.run.stack
        if not (application := _own(part)):
            return
        if part.is_kept:
            tx.put(replace(application, part=""))
            return
        fate, force = "destroy" if part.is_disposable else stack.fate, stack.forced or part.is_disposable
        if force or not application.dying:
            for held in (
                held
                for unit in tx.find(Unit, "application", name)
                for held in tx.find(Storage, "unit", unit.id)
            ):
                tx.put(replace(held, fate=held.fate or fate))
            removal.remove_applications(tx, [name], force, fate == "destroy")
        if _own(part):
            raise Pending(f"{part.path} waits for application {name} to be removed")

    def reference(self, part: Part) -> str:
        return part.record.physical

    def attribute(self, part: Part, name: str) -> Any:
        members = [
            u
            for u in units_in_order(part.tx, part.record.physical)
            if not u.dying and u.id not in part.data.get("spare", ())
        ]
        if name != "addresses":
            return part.record.physical if name == "name" else [unit.id for unit in members]
        instances = (part.tx.need(Machine, unit.machine).instance for unit in members)
        return [instance.address if instance else part.later("its machines") for instance in instances]


@behaviour(RELATION)
class Integration(Behaviour):
    replaced_by = ("endpoints",)
    is_for_charms = False

    def is_lost(self, part: Part) -> bool:
        relation = part.tx.get(Relation, part.record.physical)
        return bool(part.record.physical) and (not relation or relation.dying)

    def step(self, part: Part) -> None:
        if not part.record.physical:
            first, second = map(str, part.properties["endpoints"])
            spelt = relations.integrate(part.tx, first, second)
            found = part.tx.find(Relation, "applications", first.partition(":")[0])
            part.amend(physical=next(one.id for one in found if str(one) == spelt))

    def delete(self, part: Part) -> None:
        if part.tx.get(Relation, part.record.physical) and not part.is_kept:
            removal.end_relation(part.tx, part.record.physical, part.run.stack.forced)
