"""Who may do what, whatever was granted, revoked and moved."""

from contextlib import suppress

from hypothesis import given
from hypothesis import strategies as st

from covey_controller.vault import SivVault
from covey_core.cloud import Cloud, Credential, Site
from covey_core.commands import arrivals, clouds, departures, users
from covey_core.errors import Refused
from covey_core.permissions import MODEL_LEVELS, credential_subject, level_of, may
from covey_core.records import Arrival, Model, ModelEntry, User
from covey_core.state import Records, Transaction

NAMES, KEYS = st.sampled_from(["ann", "bob", "cy"]), st.sampled_from(["k1", "k2", "k3", "k4"])
PEOPLE = st.lists(st.tuples(NAMES, KEYS, st.booleans()), unique_by=(lambda p: p[0], lambda p: p[1]))
CHANGES = st.lists(
    st.tuples(st.sampled_from([users.grant, users.revoke]), NAMES, st.sampled_from(MODEL_LEVELS))
)


def directory_of(root_key, people):
    directory = Transaction(Records(), 0, str)
    directory.put(User(id="root", public_key=root_key, level="superuser"))
    for name, key, disabled in people:
        directory.put(User(id=name, public_key=key, disabled=disabled))
    return directory


@given(CHANGES)
def test_a_grant_gives_its_level_and_a_revocation_takes_it_and_neither_does_more(changes):
    directory = directory_of("root", [(name, name, False) for name in ("ann", "bob", "cy")])
    for change, name, level in changes:
        user, others = directory.need(User, name), [one for one in directory.all(User) if one.id != name]
        before = [may(directory, user, one, "m") for one in MODEL_LEVELS]
        theirs = [level_of(directory, one, "m") for one in others]
        change(directory, name, level, "m")
        after, place = [may(directory, user, one, "m") for one in MODEL_LEVELS], MODEL_LEVELS.index(level)
        if change is users.grant:
            assert after == [True] * (place + 1) + before[place + 1 :]
        else:
            assert after == before[:place] + [False] * (len(after) - place)
        assert [level_of(directory, one, "m") for one in others] == theirs
        assert not level_of(directory, user, "another")


@given(PEOPLE, PEOPLE, CHANGES)
def test_no_key_gains_by_a_move_and_no_active_one_loses(here, there, changes):
    source, target = directory_of("root here", here), directory_of("root there", there)
    for change, name, level in changes:
        if source.get(User, name):
            change(source, name, level, "m")
    fields = {"model": "m", "name": "m", "started": 0, "source": "s", "public_key": "", "addresses": ("",)}
    visitors = departures.visitors(source, "m")
    target.put(
        Arrival(id="1", sponsor="root", sponsor_key="root here", visitors=visitors, state="whole", **fields)
    )
    target.put(ModelEntry(id="m", name="m", owner="root", dormant="arriving"))
    (tx := Transaction(Records(), 0, str)).put(Model(id="m", name="m", owner="root", cloud="c", created=0))
    arrivals.activate(target, tx, "1")

    def level(directory, key):
        return next((level_of(directory, user, "m") for user in directory.find(User, "public_key", key)), "")

    for key in ("k1", "k2", "k3", "k4"):
        is_disabled_there = any(one[1:] == (key, True) for one in there)
        assert level(target, key) == ("" if is_disabled_there else level(source, key))


@given(
    st.lists(st.tuples(st.sampled_from(["promote", "demote", "disable", "remove"]), NAMES | st.just("root")))
)
def test_some_superuser_always_remains(steps):
    records = directory_of("root", [(name, name, False) for name in ("ann", "bob", "cy")])
    for step, name in (step for step in steps if records.get(User, step[1])):
        tx = Transaction(records, 0, str)
        with suppress(Refused):
            {
                "promote": lambda tx, name: users.grant(tx, name, "superuser"),
                "demote": lambda tx, name: users.revoke(tx, name, "add-model"),
                "disable": lambda tx, name: users.set_disabled(tx, name, True),
                "remove": users.remove_user,
            }[step](tx, name)
            tx = Transaction(records, 0, str)
        tx.undo()
        assert any(may(records, user, "superuser") for user in records.all(User))


def test_a_removed_credential_leaves_no_permit_to_the_next_of_its_name():
    directory, site = directory_of("root", [("bob", "k1", False)]), Site("lab", "", "default")
    for remove in (
        lambda: clouds.remove_credential(directory, "lab", "default"),
        lambda: clouds.remove_cloud(directory, "lab"),
    ):
        clouds.put_cloud(directory, Cloud("lab", "ec2"))
        clouds.put_credential(directory, SivVault(bytes(64)), "lab", Credential("default", "empty"))
        users.grant(directory, "bob", "admin", credential_subject(site))
        remove()
        assert not may(directory, directory.need(User, "bob"), "admin", credential_subject(site))
