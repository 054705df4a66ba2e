"""What one connection between models has yet to send, and how much it has taken in.

A commit only marks keys, and the records are read when they can be sent. A new connection starts with every
key marked, so nothing about delivery need be stored.
"""

from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from covey_core import limits
from covey_core.commands.crossings import member_of
from covey_core.commands.secrets import content
from covey_core.crossing import FAR_BYTES, FAR_ITEMS, FarBag, Greeting, Loan, News
from covey_core.errors import Refused
from covey_core.records import Bag, Relation, Secret, bag_id
from covey_core.records.secrets import copy_id
from covey_core.routes import Route
from covey_core.secrets import Vault
from covey_core.state import Change, Records


def relations_touched(change: Change) -> set[str]:
    """Those whose outboxes must notice it."""
    match change:
        case Change(new=Bag() as bag):
            return {bag.relation}
        case Change(old=Secret() as old, new=Secret() as new) if _numbers(old) == _numbers(new):
            return set() if new.lent_by else {grant.relation for grant in {*old.grants} ^ {*new.grants}}
    secrets = (one for one in (change.old, change.new) if isinstance(one, Secret))
    return {id for secret in secrets for id in (secret.lent_by, *secret.relations)}


def _numbers(secret: Secret) -> tuple[int, ...]:
    return tuple(revision.number for revision in secret.revisions)


class Outbox:
    def __init__(self, records: Records, vault: Vault, relation: Relation, route: Route) -> None:
        self._records = records
        self._vault = vault
        self._id = relation.id
        self._side = bag_id(relation.id, relation.far(relation.remote).application)
        self._bags = {member_of(bag.owner) for bag in records.find(Bag, "audience", self._side)}
        self._secrets = {one.id for one in records.find(Secret, "relations", self._id) if not one.lent_by}
        self._holds = {copy.copy_of for copy in records.find(Secret, "lent_by", self._id)}
        self._greeting: Greeting | None = Greeting(route, frozenset(self._bags), frozenset(self._secrets))
        self._lent: dict[str, Loan] = {}

    def __bool__(self) -> bool:
        return bool(self._greeting or self._bags or self._secrets or self._holds)

    def notice(self, change: Change) -> None:
        match change.new or change.old:
            case Bag() as bag:
                if bag.audience == self._side:
                    self._bags.add(member_of(bag.owner))
            case Secret() as secret if secret.lent_by:
                self._holds.add(secret.copy_of)
            case Secret() as secret:
                self._secrets.add(secret.id)

    def take(self) -> News:
        """About a chunk. A secret goes no later than the bag that tells of it, so a hook finds it there."""
        news = News(self._greeting, {}, {}, {})
        self._greeting, size = None, 0
        for item in self._fill(news):
            if (size := size + _weight(item)) > limits.CHUNK_BYTES:
                break
        return news

    def _fill(self, news: News) -> Iterator[object]:
        records = self._records
        while self._secrets:
            id = self._secrets.pop()
            secret = records.get(Secret, id)
            grants = secret.grants if secret else ()
            readers = tuple(member_of(grant.subject) for grant in grants if grant.relation == self._id)
            if not secret or not readers:
                self._lent.pop(id, None)
                news.secrets[id] = None
            elif (loan := Loan(readers, _numbers(secret))) != self._lent.get(id):
                self._lent[id] = loan
                latest = content(records, self._vault, secret, secret.latest.number)
                news.secrets[id] = replace(loan, content=latest)
                yield news.secrets[id]
        while self._bags:
            member = "" if "" in self._bags else self._bags.pop()  # the application's is read first
            self._bags.discard(member)
            if bag := records.get(Bag, self._side + member):
                news.bags[member] = FarBag(bag.values, bag.in_scope)
                yield news.bags[member]
        while self._holds:
            if copy := records.get(Secret, copy_id(self._holds.pop(), self._id)):
                news.holds[copy.copy_of] = _numbers(copy)


class Scales:
    """Keeps the far side of one relation within its limits, without weighing all of it at each change."""

    def __init__(self, records: Records, vault: Vault, relation: Relation) -> None:
        bags = records.find(Bag, "audience", bag_id(relation.id, relation.remote))
        self._weights = {member_of(bag.owner): _weight(bag.values) for bag in bags} | {
            copy.copy_of: _weight((copy.subjects, content(records, vault, copy, copy.latest.number)))
            for copy in records.find(Secret, "lent_by", relation.id)
        }
        self._total = sum(self._weights.values())

    def admit(self, news: News) -> None:
        if greeting := news.greeting:
            for id in [key for key in self._weights if key[:1].isalnum() and key not in greeting.secrets]:
                self._total -= self._weights.pop(id)
        for key, item in (*news.secrets.items(), *news.bags.items()):
            self._total -= self._weights.pop(key, 0)
            if item is not None:
                self._weights[key] = _weight(item)
                self._total += self._weights[key]
        if len(self._weights) > FAR_ITEMS or self._total > FAR_BYTES:
            raise Refused(
                f"one side of a relation between models is limited to {FAR_ITEMS} units and secrets, "
                f"and {FAR_BYTES // limits.MIB} MiB of data"
            )


def _weight(item: object) -> int:
    return len(msgspec.json.encode(item))
