"""Acting on what the far side of a relation says. It can reach nothing but its own part of that relation."""

import hashlib
import hmac

from msgspec.structs import replace

from covey_core.commands import offers, relations, removal, secrets
from covey_core.crossing import (
    CONNECTIONS_PER_USER,
    Beckoning,
    FarBag,
    Listing,
    News,
    Pass,
    Plea,
    check_route,
    rerouted,
)
from covey_core.errors import Denied, NotFound, Refused
from covey_core.lookups import check_name_free, endpoints_of
from covey_core.names import application_of
from covey_core.permissions import may, offer_subject
from covey_core.records import Bag, Grant, Model, Relation, RelationEnd, Secret, User, bag_id
from covey_core.records.offers import Admission, Inbound, Offer, Outbound, Saas
from covey_core.routes import Route
from covey_core.secrets import Vault
from covey_core.state import Records, Transaction


def pass_for(records: Records, vault: Vault, saas: Saas) -> Pass:
    secret = vault.open(saas.sealed_as, saas.sealed)["secret"].decode()
    return Pass(saas.model, records.only(Model).id, saas.admission, secret)


def check_pass(records: Records, vault: Vault, shown: Pass) -> Admission:
    if not (admission := records.get(Admission, shown.admission)):
        raise NotFound("the offer has been removed")
    _check_secret(shown.secret, offers.ticket_secret(vault, admission, shown.consumer))
    return admission


def plea_for(records: Records, vault: Vault, outbound: Outbound, route: Route) -> Plea:
    saas, ends = records.need(Saas, outbound.saas), None
    if not outbound.ended:
        relation = records.need(Relation, outbound.id)
        ends = relation.near(saas.id).endpoint, relation.far(saas.id).endpoint
    return Plea(pass_for(records, vault, saas), outbound.nonce, route, ends, outbound.joined)


def hear_plea(tx: Transaction, directory: Records, vault: Vault, plea: Plea, key: str) -> Inbound | None:
    """`key` signed the plea.

    Returns nothing if the relation has ended; raises `NotFound` if the offer has.
    """
    remote = "remote-" + hashlib.sha256(f"{key} {plea.shown.consumer} {plea.nonce}".encode()).hexdigest()[:32]
    inbound = next(iter(tx.find(Inbound, "remote", remote)), None)
    if not plea.ends:  # one who is shut out may still leave
        if inbound:
            removal.end_relation(tx, inbound.id, force=False)
        return None
    admission = check_pass(tx, vault, plea.shown)
    if not inbound and (plea.joined or tx.has(Relation, "applications", remote)):
        return None
    if inbound and inbound.offer != admission.offer:
        raise Denied("permission denied")
    check_access(tx, directory, admission)
    route = check_route(plea.route)
    inbound = inbound or Inbound(
        id=_relate(tx, admission, plea.shown.consumer, remote, *plea.ends),
        offer=admission.offer,
        admission=admission.id,
        remote=remote,
        public_key=key,
        nonce=plea.nonce,
        route=route,
        since=tx.now,
    )
    tx.put(inbound := replace(inbound, admission=admission.id, route=rerouted(inbound.route, route)))
    return inbound


def check_access(records: Records, directory: Records, admission: Admission) -> None:
    user = directory.get(User, admission.user)
    if not user or not may(
        directory, user, "consume", offer_subject(records.only(Model).id, admission.offer)
    ):
        who = f'"{admission.user}"' if admission.user else "the user who consumed the offer"
        raise Denied(f"suspended: {who} no longer has consume access; grant it, or consume the offer again")


def _relate(tx: Transaction, admission: Admission, model: str, remote: str, ours: str, theirs: str) -> str:
    offer = tx.need(Offer, admission.offer)
    if ours not in offer.endpoints:
        raise Refused(f'the offer no longer has the endpoint "{ours}"')
    if len(tx.find(Inbound, "admission", admission.id)) >= CONNECTIONS_PER_USER:
        raise Refused(f"one user may have at most {CONNECTIONS_PER_USER} relations with an offer")
    check_name_free(tx, remote, "integrate anew")
    endpoint = endpoints_of(tx, offer.application)[ours]
    near = RelationEnd(offer.application, ours, endpoint.role)
    try:
        relations.check_room(tx, near)
    except Refused:  # in words that do not name the application
        raise Refused(f'the offer\'s endpoint "{ours}" has no room for another relation') from None
    provides = endpoint.role == "provider"
    far = RelationEnd(remote, theirs, "requirer" if provides else "provider")
    relation = relations.new_relation(tx, endpoint.interface, (near, far) if provides else (far, near))
    tx.put(replace(relation, remote=remote, remote_model=model))
    return relation.id


def note_joined(tx: Transaction, id: str) -> None:
    if outbound := tx.get(Outbound, id):
        tx.put(replace(outbound, joined=True))


def note_offer(tx: Transaction, watched: Saas, heard: Listing | str | None) -> None:
    """How the offer now is; or why that is not known; or with nothing, that it has been removed."""
    saas = tx.get(Saas, watched.id)
    if not saas or saas.admission != watched.admission:
        return
    if isinstance(heard, Listing):
        tx.put(offers.listed(saas, heard))
    elif heard:
        tx.put(replace(saas, problem=_harmless(heard)))
    else:
        tx.put(replace(saas, state="terminated", admission="", problem=""))


def note_problem(tx: Transaction, id: str, problem: str, suspended: bool = False) -> None:
    problem = _harmless(problem)
    if inbound := tx.get(Inbound, id):
        tx.put(replace(inbound, problem=problem, suspended=suspended))
    if outbound := tx.get(Outbound, id):
        tx.put(replace(outbound, problem=problem))


def note_route(tx: Transaction, id: str, route: Route, here: str) -> None:
    if inbound := tx.get(Inbound, id):
        tx.put(replace(inbound, route=rerouted(inbound.route, route)))
    if outbound := tx.get(Outbound, id):
        tx.put(offers.located(tx.need(Saas, outbound.saas), route, here))


def beckoning_for(records: Records, vault: Vault, inbound: Inbound, route: Route) -> Beckoning:
    consumer = records.need(Relation, inbound.id).remote_model
    secret = offers.ticket_secret(vault, records.need(Admission, inbound.admission), consumer)
    return Beckoning(consumer, inbound.nonce, secret, route)


def hear_beckoning(tx: Transaction, vault: Vault, here: str, call: Beckoning) -> None:
    """Raises `NotFound` if the relation has gone from here."""
    outbound = next(iter(tx.find(Outbound, "nonce", call.nonce)), None)
    if not outbound:
        raise NotFound("the relation has been removed")
    _check_secret(call.secret, pass_for(tx, vault, tx.need(Saas, outbound.saas)).secret)
    note_route(tx, outbound.id, call.route, here)


def receive(tx: Transaction, vault: Vault, here: str, id: str, news: News) -> None:
    relation = tx.get(Relation, id)
    if not relation or relation.dying:
        return
    if greeting := news.greeting:
        note_problem(tx, id, "")
        note_route(tx, id, greeting.route, here)
        for bag in tx.find(Bag, "audience", bag_id(id, relation.remote)):
            if (member := member_of(bag.owner)) not in greeting.members:
                _put_bag(tx, relation, member, FarBag(bag.values))
        for copy in tx.find(Secret, "lent_by", id):
            if copy.copy_of not in greeting.secrets:
                secrets.keep_copy(tx, vault, relation, copy.copy_of, None)
    for secret, loan in news.secrets.items():
        secrets.keep_copy(tx, vault, relation, secret, loan)
    for member, far in news.bags.items():
        _put_bag(tx, relation, member, far)
    for secret, revisions in news.holds.items():
        secrets.hold(tx, id, secret, revisions)


def member_of(name: str) -> str:
    return name.removeprefix(application_of(name))


def _put_bag(tx: Transaction, relation: Relation, member: str, far: FarBag) -> None:
    id, in_scope = bag_id(relation.id, relation.remote + member), far.in_scope and bool(member)
    old = tx.get(Bag, id) or Bag(id=id)
    tx.put(
        replace(old, values=far.values, in_scope=in_scope, version=old.version + (far.values != old.values))
    )
    if old.in_scope and not in_scope:
        secrets.forget_grant(tx, Grant(old.owner, relation.id))


def _check_secret(given: str, right: str) -> None:
    if not right or not hmac.compare_digest(given.encode(), right.encode()):
        raise Denied("permission denied")


def _harmless(text: str) -> str:
    """It may be the far side's, and users will see it."""
    return "".join(filter(str.isprintable, text[:300]))
