"""Joining and parting applications."""

from collections.abc import Collection, Iterable, Sequence
from ipaddress import ip_network

from msgspec.structs import replace

from covey_core.charm import IMPLICIT_ENDPOINTS, Endpoint
from covey_core.commands import removal
from covey_core.commands.counters import take_number
from covey_core.errors import AlreadyExists, Invalid, NotFound, Refused, abridge, suggest
from covey_core.lookups import charm_of, endpoints_of
from covey_core.names import ambiguous
from covey_core.offer_urls import OfferUrl, is_offer_url
from covey_core.records import Application, Relation, RelationEnd
from covey_core.records.offers import Outbound, Saas
from covey_core.state import Records, Transaction

Ends = tuple[RelationEnd, ...]


def integrate(tx: Transaction, first: str, second: str, via: Sequence[str] = ()) -> str:
    """Each side is APPLICATION or APPLICATION:ENDPOINT. Returns the relation as `provider requirer`."""
    ends = infer(tx, first, second)
    for end in ends:
        if same := next((r for r in _relations_at(tx, end) if r.ends == ends), None):
            state = "is still being removed; wait for that" if same.dying else "already exists"
            raise AlreadyExists(f"relation {_spell(ends)} {state}")
        check_room(tx, end)
    endpoints = [endpoints_of(tx, end.application)[end.endpoint] for end in ends]
    contained = any(endpoint.scope == "container" for endpoint in endpoints)
    offers = [saas for end in ends for saas in tx.find(Saas, "id", end.application)]
    if offers and (contained or len(offers) == 2):
        cause = "has container scope" if contained else "joins two offers"
        raise Refused(f"relation {_spell(ends)} {cause}, so it cannot be made between models")
    if via and not offers:
        raise Invalid("--via is only for a relation with an offer")
    relation = new_relation(tx, endpoints[0].interface, ends, contained)
    if offers:
        _reach_out(tx, replace(relation, via=parse_cidrs(via)), offers[0])
    elif contained:
        principals = [end.application for end in ends if not charm_of(tx, end.application).meta.subordinate]
        if len(principals) == 2:
            raise Refused(f"relation {_spell(ends)} has container scope, so one side must be a subordinate")
        tx.put(replace(relation, principal="".join(principals)))
    return _spell(ends)


def check_room(records: Records, end: RelationEnd) -> None:
    holder = records.get(Saas, end.application) or records.need(Application, end.application)
    if holder.dying:
        raise Refused(f'cannot integrate: {holder.kind} "{holder.id}" is being removed')
    limit = endpoints_of(records, end.application)[end.endpoint].limit
    if limit and sum(not relation.dying for relation in _relations_at(records, end)) >= limit:
        raise Refused(f"{end} already has its limit of {limit} relation(s); remove one first")


def parse_cidrs(cidrs: Sequence[str]) -> tuple[str, ...]:
    try:
        return tuple(str(ip_network(cidr)) for cidr in cidrs)
    except ValueError as error:
        raise Invalid(f"{error}; write a CIDR like 10.0.0.0/24") from None


def _reach_out(tx: Transaction, relation: Relation, saas: Saas) -> None:
    if not saas.admission and saas.state == "terminated":
        raise Refused(f"the offer {saas.url} has been removed; consume it anew, or `remove-saas {saas.id}`")
    tx.put(replace(relation, remote=saas.id, remote_model=saas.model))
    tx.put(Outbound(id=relation.id, saas=saas.id, nonce=tx.new_id()))


def _relations_at(records: Records, end: RelationEnd) -> list[Relation]:
    return [r for r in records.find(Relation, "applications", end.application) if end in r.ends]


def add_peer_relations(tx: Transaction, application: str) -> None:
    present = {r.ends for r in tx.find(Relation, "applications", application) if not r.dying}
    for name, endpoint in charm_of(tx, application).meta.endpoints.items():
        ends = (RelationEnd(application, name, "peer"),)
        if endpoint.role == "peer" and ends not in present:
            new_relation(tx, endpoint.interface, ends, endpoint.scope == "container")


def new_relation(tx: Transaction, interface: str, ends: Ends, contained: bool = False) -> Relation:
    id = str(take_number(tx, "relation"))
    tx.put(relation := Relation(id=id, ends=ends, interface=interface, contained=contained))
    return relation


def remove_relation(tx: Transaction, first: str, second: str, force: bool) -> None:
    """A side may also be an offer's URL. With no second, the first is the relation's number."""
    if not second:
        if len(tx.need(Relation, first).ends) == 1:
            raise Refused(f"relation {first} is a peer relation, which lasts as long as its application")
        removal.end_relation(tx, first, force)
        return
    first, second = _by_alias(tx, first), _by_alias(tx, second)
    left, right = _named_ends(tx, first), _named_ends(tx, second)
    found = [
        relation
        for relation in tx.find(Relation, "applications", first.partition(":")[0])
        if any(a in left and b in right and a != b for a in relation.ends for b in relation.ends)
    ]
    if not found:
        raise NotFound(f'relation between "{first}" and "{second}" not found')
    if len(found) > 1:
        raise _ambiguous(first, second, (relation.ends for relation in found))
    removal.end_relation(tx, found[0].id, force)


def _by_alias(records: Records, reference: str) -> str:
    if not is_offer_url(reference):
        return reference
    url = OfferUrl.parse(reference)
    names = [saas.id for saas in records.all(Saas) if saas.answers_to(url)]
    if len(names) > 1:
        raise ambiguous(reference, [f"saas {name}" for name in names])
    if not names:
        raise NotFound(f"this model does not consume {url}; `status` lists what it does")
    return f"{names[0]}:{url.endpoint}".rstrip(":")


def _named_ends(records: Records, reference: str) -> Collection[RelationEnd]:
    name = reference.partition(":")[0]
    remote = [r.near(name) for r in records.find(Relation, "applications", name) if r.remote == name]
    return [end for end in remote if reference in (name, str(end))] or _candidates(records, reference)


def infer(records: Records, first: str, second: str) -> Ends:
    left, right = _candidates(records, first), _candidates(records, second)
    if first.partition(":")[0] == second.partition(":")[0]:
        raise Invalid("cannot integrate an application with itself; its units share peer relations")
    pairs = _fitting(left, right)
    if not pairs:
        offers = (
            abridge(f"{end} ({end.role} of {e.interface})" for end, e in s.items()) for s in (left, right)
        )
        raise Invalid(
            f'no relations found between "{first}" and "{second}": one must provide an interface that '
            "the other requires. They have:\n  " + "\n  ".join(offers)
        )
    if len(pairs) > 1:
        raise _ambiguous(first, second, pairs)
    return pairs[0]


def possible(records: Records, name: str) -> list[list[str]]:
    """The relations that an application could yet have, each as its provider and requirer."""
    own, found = _candidates(records, name), []
    for other in (*records.all(Application), *records.all(Saas)):
        for ends in _fitting(own, _candidates(records, other.id)) if other.id != name else ():
            if all(one.ends != ends for one in _relations_at(records, ends[0])):
                found.append(list(map(str, ends)))
    return sorted(found)


def _fitting(left: dict[RelationEnd, Endpoint], right: dict[RelationEnd, Endpoint]) -> Sequence[Ends]:
    by_need: dict[tuple[str, str], list[RelationEnd]] = {}
    for end, endpoint in right.items():
        by_need.setdefault((end.role, endpoint.interface), []).append(end)
    opposite = {"provider": "requirer", "requirer": "provider", "peer": ""}
    pairs = [
        (a, b) if a.role == "provider" else (b, a)
        for a, endpoint in left.items()
        for b in by_need.get((opposite[a.role], endpoint.interface), ())
    ]
    return [pair for pair in pairs if pair[0].endpoint not in IMPLICIT_ENDPOINTS] or pairs


def _candidates(records: Records, reference: str) -> dict[RelationEnd, Endpoint]:
    application, colon, name = reference.partition(":")
    endpoints = endpoints_of(records, application)
    if colon and name not in endpoints:
        raise NotFound(f'application "{application}" has no endpoint "{name}"{suggest(name, endpoints)}')
    return {RelationEnd(application, n, e.role): e for n, e in endpoints.items() if n == name or not colon}


def _ambiguous(first: str, second: str, choices: Iterable[Ends]) -> Invalid:
    listed = abridge(sorted(map(_spell, choices)), separator="\n  ")
    return Invalid(f'ambiguous relation: "{first} {second}" could be any of these; name one:\n  {listed}')


def _spell(ends: Ends) -> str:
    return " ".join(map(str, ends))
