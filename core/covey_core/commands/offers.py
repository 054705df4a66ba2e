"""Making offers, and consuming those of other models."""

import hmac
from collections.abc import Sequence

from msgspec.structs import replace

from covey_core.commands import relations, removal, users
from covey_core.commands.models import check_accepts_workloads
from covey_core.crossing import Listing, Ticket, check_route, rerouted
from covey_core.errors import AlreadyExists, Invalid, NotFound, Refused, suggest
from covey_core.lookups import check_name_free, endpoints_of, in_order
from covey_core.names import check_name
from covey_core.permissions import offer_subject
from covey_core.records import Application, Model, Relation
from covey_core.records.offers import Admission, Inbound, Offer, Saas
from covey_core.routes import Route
from covey_core.secrets import Vault
from covey_core.specs import Integration
from covey_core.state import Records, Transaction


def offer(tx: Transaction, application: str, endpoints: Sequence[str], name: str = "") -> str:
    """Offering again changes the endpoints. Returns the offer's name."""
    name = check_name("application", name or application)
    if tx.need(Application, application).dying:
        raise Refused(f'cannot offer "{application}": it is being removed')
    declared = endpoints_of(tx, application)
    for wanted in endpoints or [""]:
        if not (endpoint := declared.get(wanted)):
            raise NotFound(f'"{application}" has no endpoint "{wanted}"{suggest(wanted, declared)}')
        if endpoint.role == "peer" or endpoint.scope == "container":
            cause = "is a peer" if endpoint.role == "peer" else "has container scope"
            raise Invalid(f"cannot offer {application}:{wanted}: it {cause}, so no other model can use it")
    old = tx.get(Offer, name)
    if old and (old.dying or old.application != application):
        advice = "wait until its removal ends" if old.dying else "give another name"
        raise AlreadyExists(f'offer "{name}" already exists, for {old.application}; {advice}')
    for inbound in tx.find(Inbound, "offer", name):
        if (end := tx.need(Relation, inbound.id).near(application)).endpoint not in endpoints:
            raise Refused(
                f"another model uses {end}; keep it in the offer, or `remove-relation {inbound.id}`"
            )
    tx.put(Offer(id=name, application=application, endpoints=tuple(sorted(set(endpoints)))))
    return name


def live_offer(records: Records, name: str) -> Offer:
    if (found := records.need(Offer, name)).dying:
        raise NotFound(f'offer "{name}" is being removed')
    return found


def remove_offer(tx: Transaction, directory: Transaction, name: str, force: bool) -> None:
    removal.end_offer(tx, tx.need(Offer, name), force)
    forget_offer(tx, directory, name)


def forget_offer(tx: Transaction, directory: Transaction, name: str) -> None:
    if (found := tx.get(Offer, name)) and found.dying:
        users.drop_permits(directory, "subject", offer_subject(tx.only(Model).id, name))
        tx.drop(Offer, name)


def admit(tx: Transaction, vault: Vault, name: str, user: str, seed: bytes) -> str:
    """Returns the id of the user's admission. `seed` is random, for a new one."""
    for known in tx.find(Admission, "offer", live_offer(tx, name).id):
        if known.user == user:
            return known.id
    admission = Admission(id=tx.new_id(), offer=name, user=user, sealed=b"")
    tx.put(replace(admission, sealed=vault.seal(admission.sealed_as, {"seed": seed})))
    return admission.id


def ticket_secret(vault: Vault, admission: Admission, consumer: str) -> str:
    seed = vault.open(admission.sealed_as, admission.sealed)["seed"]
    return hmac.new(seed, consumer.encode(), "sha256").hexdigest()


def consume(tx: Transaction, vault: Vault, here: str, key: str, ticket: Ticket, alias: str = "") -> str:
    """`here` is this controller, and `key` a new one. Consuming again renews the ticket and the route."""
    check_accepts_workloads(tx, force=True)
    name, route = check_name("application", alias or ticket.offer), check_route(ticket.route)
    if ticket.model == tx.only(Model).id:
        raise Invalid(f'offer "{ticket.offer}" is this model\'s own; integrate with its application instead')
    old = tx.get(Saas, name)
    if old and _stands_for(old, ticket):
        key, route = key_of(vault, old), rerouted(old.route, route)
    else:
        check_name_free(tx, name, "give the offer another name here, as in `consume URL NAME`")
    saas = Saas(
        id=name,
        model=ticket.model,
        offer=ticket.offer,
        route=route,
        path="",
        endpoints={},
        state="",
        admission=ticket.admission,
        sealed=b"",
    )
    sealed = vault.seal(saas.sealed_as, {"key": key.encode(), "secret": ticket.secret.encode()})
    tx.put(replace(listed(located(saas, route, here), ticket.listing), sealed=sealed))
    return name


def integrate(tx: Transaction, vault: Vault, here: str, key: str, spec: Integration) -> str:
    """An offer that is named by its URL is consumed first, unless it has been."""
    second, ticket = spec.second, spec.ticket
    if ticket:
        alias = next((saas.id for saas in in_order(tx.all(Saas)) if _stands_for(saas, ticket)), "")
        second = f"{consume(tx, vault, here, key, ticket, alias)}:{second}".rstrip(":")
    return relations.integrate(tx, spec.first, second, spec.via)


def key_of(vault: Vault, saas: Saas) -> str:
    return vault.open(saas.sealed_as, saas.sealed)["key"].decode()


def located(saas: Saas, route: Route, here: str) -> Saas:
    route = rerouted(saas.route, route)
    return replace(
        saas, route=route, store="" if route.controller == here else route.name or route.controller
    )


def listed(saas: Saas, listing: Listing) -> Saas:
    if not all(
        one.interface.isprintable() and len(one.interface) <= 200 for one in listing.endpoints.values()
    ):
        raise Invalid("the offer names an interface that is not valid")
    return replace(saas, path=listing.path, endpoints=listing.endpoints, state=listing.state, problem="")


def _stands_for(saas: Saas, ticket: Ticket) -> bool:
    return (saas.model, saas.offer) == (ticket.model, ticket.offer) and not saas.dying
