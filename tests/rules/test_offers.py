"""Two models in memory, joined by the real outboxes, over a line that is cut at random."""

import uuid
from collections import deque
from contextlib import suppress

import msgspec
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule
from msgspec.structs import replace
from tests.rules import test_hook_order
from tests.support.world import CHARMS, VAULT, stored

from covey_core import crossing, outbox
from covey_core.commands import crossings, hooks, models, offers, refresh, relations, removal, secrets, units
from covey_core.crossing import FarBag, Loan, News, Ticket
from covey_core.errors import CoveyError, Denied, Invalid, NotFound, Refused
from covey_core.hook_commit import HookCommit, Writes
from covey_core.lookups import addresses_in
from covey_core.offer_urls import OfferUrl
from covey_core.outbox import Outbox, Scales, relations_touched
from covey_core.records import Bag, Grant, Machine, Model, Offer, Relation, Secret, Tracker, Unit, User
from covey_core.records.offers import Admission, Inbound, Outbound
from covey_core.reports.offers import listing_of
from covey_core.routes import Route
from covey_core.secrets import SecretEdit, SecretQuery
from covey_core.specs import Refresh
from covey_core.state import Records

ROUTE = Route("c", "ca", ("192.0.2.1:1",), ("192.0.2.1:2",))
DIRECTORY = Records()
DIRECTORY.put(User(id="admin", level="superuser"))
IDS = SECRET, _ = "s" * 20, "t" * 20


class Side(test_hook_order.Model):
    """One model, whose units run their hooks under the eyes of observers."""

    def __init__(self, number, charm):
        super().__init__()
        self.uuid, self.application, self.run = str(uuid.UUID(int=number)), charm, self.world.run
        self.records.put(replace(self.records.only(Model), id=self.uuid))
        self.records.drop(Model, "uuid")
        self.world.deploy(charm, units=2)
        self.world.listener = self.notice
        self.outbox, self.relation, self.sent = None, "", deque()

    def notice(self, change):
        if self.outbox is not None and self.relation in relations_touched(change):
            self.outbox.notice(change)

    @property
    def crossing(self):
        return next((one for one in self.records.all(Relation) if one.remote and not one.dying), None)

    @property
    def is_connected(self):
        return self.outbox is not None and self.crossing and self.crossing.id == self.relation

    def edit_secret(self, unit, edit, id=SECRET):
        self.run(secrets.edit_as_unit, VAULT, unit, True, id, edit)

    def read(self, unit, id=SECRET, mode="tracked"):
        return self.run(secrets.read, VAULT, self.records.need(Unit, unit), SecretQuery(id, mode=mode))


class Pair:
    def __init__(self):
        self.offering, self.consuming = Side(1, "db"), Side(2, "web")
        self.sides = self.offering, self.consuming
        run, records = self.offering.run, self.offering.records
        run(offers.offer, "db", ["db"], "shared")
        admission = records.need(Admission, run(offers.admit, VAULT, "shared", "admin", b"seed"))
        listing = listing_of(records, records.need(Offer, "shared"))
        secret = offers.ticket_secret(VAULT, admission, self.consuming.uuid)
        ticket = Ticket(self.offering.uuid, "shared", listing, ROUTE, admission.id, secret)
        self.consuming.run(offers.consume, VAULT, "c", "key", ticket)
        self.consuming.run(relations.integrate, "web", "shared")

    def cut(self):
        for side in self.sides:
            side.outbox = None
            side.sent.clear()

    def plea(self, outbound):
        return crossings.plea_for(self.consuming.records, VAULT, outbound, ROUTE)

    def connect(self):
        self.cut()
        for outbound in self.consuming.records.all(Outbound):
            inbound = self.offering.run(crossings.hear_plea, DIRECTORY, VAULT, self.plea(outbound), "key")
            self.consuming.run(crossings.note_joined if inbound else removal.forget_outbound, outbound.id)
            for side, end in zip(self.sides, (inbound, outbound), strict=True) if inbound else ():
                side.relation = end.id
                side.outbox = Outbox(side.records, VAULT, side.records.need(Relation, end.id), ROUTE)

    def deliver(self, which):
        """One message, which may be older than what the sender now has."""
        sender, receiver = self.sides[which], self.sides[1 - which]
        if sender.outbox:
            sender.sent.append(msgspec.json.encode(sender.outbox.take()))
        if sender.sent:
            news = msgspec.json.decode(sender.sent.popleft(), type=News)
            receiver.run(crossings.receive, VAULT, "c", receiver.relation, news)

    def settle(self):
        if not all(side.is_connected for side in self.sides):
            self.connect()
        while True:
            for side in self.sides:
                side.settle()
            if not any(side.outbox or side.sent for side in self.sides):
                return self
            self.deliver(0)
            self.deliver(1)


which = st.integers(0, 1)
picks = st.integers(0, 9)


class Crossing(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.pair = Pair()
        self.sides = self.pair.sides

    @rule(which=which, turns=st.lists(picks, max_size=15), value=st.sampled_from(["", "a", "b"]))
    def run_hooks(self, which, turns, value):
        self.sides[which].run_hooks([(turn, "") for turn in turns], value)

    @rule(which=which)
    def add_unit(self, which):
        self.sides[which].run(units.add_units, self.sides[which].application, 1)

    @rule(which=which, number=picks, force=st.booleans())
    def remove_unit(self, which, number, force):
        self.sides[which].remove_unit(number, force, False)

    @rule(which=which, force=st.booleans())
    def remove_relation_and_perhaps_make_another(self, which, force):
        if relation := self.sides[which].crossing:
            self.sides[which].run(relations.remove_relation, relation.id, "", force)
        self.pair.consuming.attempt(relations.integrate, "web", "shared")

    @rule(
        which=which,
        what=st.sampled_from(["grant", "grant", "revoke", "prune"]),
        value=st.sampled_from("abc"),
    )
    def change_secret(self, which, what, value):
        side = self.sides[which]
        if (unit := side.pick(0)) and (relation := side.crossing):
            grants = frozenset({Grant(relation.remote, relation.id)})
            edit = SecretEdit(side.application, {"key": value.encode()})
            if what == "prune":
                held = [one for old in side.records.find(Secret, "id", IDS[which]) for one in old.revisions]
                edit = replace(edit, drop_revisions=tuple(one.number for one in held[:-1]))
            edit = replace(edit, **{"revoked" if what == "revoke" else "granted": grants})
            side.edit_secret(unit, edit, IDS[which])

    @rule(which=which, number=picks, mode=st.sampled_from(["tracked", "refresh"]))
    def read_secret(self, which, number, mode):
        if unit := self.sides[which].pick(number):
            with suppress(NotFound):
                self.sides[which].read(unit.id, IDS[1 - which], mode)

    @rule(which=which, delayed=st.booleans())
    def deliver(self, which, delayed):
        if not delayed:
            self.pair.deliver(which)
        elif (side := self.sides[which]).outbox:
            side.sent.append(msgspec.json.encode(side.outbox.take()))

    @rule()
    def reconnect(self):
        self.pair.connect()

    @rule()
    def settle(self):
        self.pair.settle()

    def teardown(self):
        self.pair.settle()
        assert bool(self.sides[0].crossing) == bool(self.sides[1].crossing)
        for number, (near, far) in enumerate((self.sides, self.sides[::-1])):
            if near.crossing:
                self.check_mirror(near, far, IDS[number])
        before = [side.world.snapshot() for side in self.sides]
        self.pair.connect()
        self.pair.settle()
        assert [side.world.snapshot() for side in self.sides] == before  # so a new connection doubles no hook
        for side in self.sides[::-1]:
            side.run(models.destroy_model, False)
            self.pair.settle()
        for side in self.sides:
            assert {record.kind for record in side.records} <= {
                "model",
                "counter",
                "offer",
                "secret",
                "secret-content",
            }
            assert [secret.name for secret in side.records.all(Secret)] == ["key"]

    def check_mirror(self, near, far, id):
        def bags(side, application):
            found = side.records.find(Bag, "audience", f"{side.crossing.id}:{application}")
            return {crossings.member_of(bag.owner): (bag.values, bag.in_scope) for bag in found}

        mirror = bags(far, far.crossing.remote)
        assert mirror == bags(near, near.application)
        secret = near.records.get(Secret, id)
        granted = secret and near.crossing.id in secret.relations
        if granted:
            tracked = {one.revision for one in far.records.find(Tracker, "source", f"{id}@{far.crossing.id}")}
            assert tracked.isdisjoint(one.number for one in secret.revisions if one.use != "used")
        for unit in far.records.all(Unit):
            told = far.observers[unit.id].relations[far.crossing.id]
            assert {crossings.member_of(name): values for name, values in told.items() if "/" in name} == {
                member: values for member, (values, in_scope) in mirror.items() if in_scope
            }
        assert bool(far.records.has(Secret, "copy_of", id)) == bool(granted)
        if granted:
            copy = far.records.need(Secret, f"{id}@{far.crossing.id}")
            latest = secrets.content(near.records, VAULT, secret, secret.latest.number)
            assert secrets.content(far.records, VAULT, copy, copy.latest.number) == latest


TestCrossing = Crossing.TestCase
TestCrossing.settings = settings(max_examples=60, stateful_step_count=30)


@pytest.fixture
def pair():
    return Pair().settle()


def lend(pair, subject="", **edit):
    side = pair.offering
    grants = frozenset({Grant(side.crossing.remote + subject, side.crossing.id)})
    side.edit_secret(side.pick(0), SecretEdit("db", granted=grants, **edit))
    pair.settle()


def test_a_revision_is_kept_until_the_last_far_unit_moves_on(pair):
    def uses():
        return [revision.use for revision in pair.settle().offering.records.need(Secret, SECRET).revisions]

    lend(pair, content={"key": b"1"})
    assert pair.consuming.read("web/0") == {"key": b"1"}
    lend(pair, content={"key": b"2"})
    assert (pair.consuming.read("web/0"), pair.consuming.read("web/1")) == ({"key": b"1"}, {"key": b"2"})
    assert pair.consuming.observers["web/0"].history.count("secret-changed") == 1
    assert uses() == ["used", "used"]
    pair.consuming.read("web/0", mode="refresh")
    assert uses() == ["told", "used"]


def test_a_grant_to_one_far_unit_is_for_it_alone_and_ends_with_it(pair):
    lend(pair, "/1", content={"key": b"1"})
    assert pair.consuming.read("web/1") == {"key": b"1"}
    with pytest.raises(Denied):
        pair.consuming.read("web/0")
    pair.consuming.run(removal.remove_units, ["web/1"], False)
    assert not pair.settle().offering.records.need(Secret, SECRET).grants
    assert not pair.consuming.records.has(Secret, "copy_of", SECRET)


def test_only_what_changed_is_sent_and_no_name_of_the_sender(pair):
    side = pair.offering
    commit = HookCommit("db/1", "c", writes=Writes(bags={f"{side.relation}:db/1": {"new": "1"}}))
    side.run(hooks.commit_hook, VAULT, "1", commit)
    news = side.outbox.take()
    assert news == News(bags={"/1": FarBag(side.records.need(Bag, f"{side.relation}:db/1").values, True)})
    assert not side.outbox


def test_the_far_side_cannot_displace_a_secret_or_hold_one_that_it_was_not_granted(pair):
    side = pair.offering
    side.edit_secret(side.pick(0), SecretEdit("db", {"key": b"ours"}))
    before = side.records.need(Secret, SECRET)
    news = News(secrets={SECRET: Loan(("",), (9,), {"key": b"theirs"})}, holds={SECRET: (1,)})
    side.run(crossings.receive, VAULT, "c", side.relation, news)
    assert (side.records.need(Secret, SECRET), side.read("db/0")) == (before, {"key": b"ours"})
    assert "hold" not in {record.kind for record in side.records}


@pytest.mark.parametrize(
    "news",
    [
        {"bags": {"db/0": {}}},
        {"bags": {"/0\n": {}}},
        {"bags": {"/0": {"values": {"key": 1}}}},
        {"secrets": {f"{SECRET}@0": None}},
        {"secrets": {SECRET: {"readers": ["other"], "revisions": [1]}}},
        {"secrets": {SECRET: {"readers": [""], "revisions": []}}},
    ],
)
def test_news_can_name_nothing_outside_its_relation(news):
    with pytest.raises(msgspec.ValidationError):
        msgspec.convert(news, News)


def test_the_far_side_is_kept_within_its_limits(pair, monkeypatch):
    monkeypatch.setattr(outbox, "FAR_BYTES", 1000)
    scales = Scales(pair.offering.records, VAULT, pair.offering.crossing)
    for _ in range(5):  # what replaces a bag is not added to it
        scales.admit(News(bags={"/0": FarBag({"key": "x" * 600})}))
    with pytest.raises(Refused, match="is limited to"):
        scales.admit(News(bags={"/1": FarBag({"key": "x" * 600})}))


def test_a_plea_needs_its_own_models_ticket_and_an_offered_endpoint(pair):
    plea, side = pair.plea(pair.consuming.records.only(Outbound)), pair.offering
    fresh, before = replace(plea, nonce="new", joined=False), side.world.snapshot()
    for wrong in (
        replace(fresh, shown=replace(plea.shown, secret="guess")),
        replace(fresh, shown=replace(plea.shown, consumer=str(uuid.UUID(int=9)))),
        replace(fresh, ends=("admin", "db")),
        replace(fresh, route=replace(ROUTE, addresses=("example.invalid:1",))),
    ):
        with pytest.raises(CoveyError):
            side.run(crossings.hear_plea, DIRECTORY, VAULT, wrong, "key")
    with pytest.raises(Denied, match="suspended"):
        side.run(crossings.hear_plea, Records(), VAULT, plea, "key")
    side.run(crossings.hear_plea, DIRECTORY, VAULT, replace(plea, ends=None), "another key")
    assert side.world.snapshot() == before
    side.run(crossings.hear_plea, Records(), VAULT, replace(plea, ends=None), "key")
    assert not side.records.count(Inbound)


@pytest.mark.parametrize(
    "address", ["224.0.0.1:1", "0.0.0.0:1", "192.0.2.1", "192.0.2.1:1,192.0.2.2:1", "unix:/x"]
)
def test_a_route_holds_only_plain_addresses(address):
    with pytest.raises(Invalid):
        crossing.check_route(replace(ROUTE, enrolment_addresses=(address,)))


def test_an_offer_in_use_keeps_its_endpoint(pair):
    with pytest.raises(Refused, match="another model uses db:db"):
        pair.offering.run(offers.offer, "db", ["admin"], "shared")
    pair.offering.run(offers.offer, "db", ["admin", "db"], "shared")
    slim = replace(CHARMS["db"], endpoints={"db": CHARMS["db"].endpoints["db"]})
    with pytest.raises(Refused, match='would break the offer "shared"'):
        pair.offering.run(refresh.refresh, Refresh("db", stored("db", "2")), slim)


def test_another_model_is_given_the_public_address(pair):
    instance = replace(pair.offering.records.need(Machine, "0").instance, public_address="192.0.2.7")
    assert addresses_in(pair.offering.crossing, instance) == ("192.0.2.7", ["192.0.2.7/32"])
    assert addresses_in(None, instance) == ("at-0", ["at-0/32"])


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("prod.db", ("", "", "prod", "db", "")),
        ("prod.db:admin", ("", "", "prod", "db", "admin")),
        ("eu.west:j.doe@1a2b/prod.db:admin", ("eu.west", "j.doe@1a2b", "prod", "db", "admin")),
    ],
)
def test_urls(text, parts):
    assert OfferUrl.parse(text) == parts
