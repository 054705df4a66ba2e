"""Creating, changing, reading and removing secrets."""

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from covey_core import limits
from covey_core.crossing import HELD_REVISIONS, Loan
from covey_core.errors import AlreadyExists, Denied, Invalid, NotFound, suggest
from covey_core.names import application_of, check_name
from covey_core.records import (
    Application,
    Bag,
    Grant,
    Relation,
    Revision,
    Secret,
    SecretContent,
    Tracker,
    Unit,
    bag_id,
    content_id,
)
from covey_core.records.offers import Hold
from covey_core.records.secrets import copy_id
from covey_core.secrets import (
    ROTATIONS,
    Content,
    SecretEdit,
    SecretNotice,
    SecretQuery,
    Vault,
    bare_id,
    check_content,
)
from covey_core.state import Records, Transaction

_REMINDER_SECONDS = 300


def find_secret(records: Records, reference: str) -> Secret:
    """By URI, or by the name that a user gave it."""
    for secret in (*records.find(Secret, "id", bare_id(reference)), *records.find(Secret, "name", reference)):
        return secret
    names = [secret.name for secret in records.all(Secret) if secret.name]
    raise NotFound(f'secret "{reference}" not found{suggest(reference, names)}')


def edit_as_user(tx: Transaction, vault: Vault, reference: str, edit: SecretEdit) -> str:
    """With no reference, creates the secret. Returns its id."""
    id = _users_own(tx, reference).id if reference else tx.new_id()[:20]
    if edit.name is not None or not reference:
        name = check_name("secret", edit.name or "")
        if any(other.id != id for other in tx.find(Secret, "name", name)):
            raise AlreadyExists(f'secret "{name}" already exists; use update-secret, or another name')
    for number in set(edit.drop_revisions) - {
        r.number for s in tx.find(Secret, "id", id) for r in s.revisions
    }:
        raise NotFound(f'secret "{reference}" has no revision {number}')
    _apply(tx, vault, id, replace(edit, owner=None if reference else ""))
    return id


def grant_as_user(tx: Transaction, reference: str, applications: Iterable[str], granted: bool) -> None:
    secret = _users_own(tx, reference)
    named = {Grant(tx.need(Application, name).id) for name in applications}
    grants = {*secret.grants, *named} if granted else set(secret.grants) - named
    _store(tx, replace(secret, grants=tuple(sorted(grants))))


def edit_as_unit(tx: Transaction, vault: Vault, unit: Unit, leads: bool, id: str, edit: SecretEdit) -> None:
    existing = tx.get(Secret, id)
    if not existing and edit.owner is None:
        return  # it went while the hook ran
    owner = existing.owner if existing else edit.owner
    if bare_id(id) != id or not (owner == unit.id or (owner == unit.application and leads)):
        raise Denied("permission denied")
    granted = frozenset(grant for grant in edit.granted if _stands(tx, grant, unit))
    _apply(tx, vault, id, replace(edit, name=None, granted=granted))
    if edit.track_latest and tx.get(Secret, id):
        read(tx, vault, unit, SecretQuery(id, mode="refresh"))


def read(tx: Transaction, vault: Vault, unit: Unit, query: SecretQuery) -> Content:
    """A unit goes on reading the revision that it first read, until it refreshes."""
    labelled = _labelled(tx, unit, query.label) if query.label else ""
    wanted = bare_id(query.id) if query.id else labelled
    id = f"{wanted}:{unit.id}"
    old = tx.get(Tracker, id)
    secret = tx.get(Secret, old.source if old else wanted) or _copy_for(tx, wanted, unit.id)
    if not secret:
        raise NotFound(f'secret "{query.id or query.label}" not found')
    if not _may_read(secret, unit.id):
        raise Denied("permission denied")
    if labelled not in ("", wanted):
        raise AlreadyExists(f'secret with label "{query.label}" already exists')
    latest = secret.latest.number
    tracker = old or Tracker(id=id, revision=latest, latest=latest, told=latest, lent_by=secret.lent_by)
    if query.mode == "refresh" or not tx.get(SecretContent, tracker.content):
        tracker = replace(tracker, revision=latest, told=latest)
    tx.put(tracker if labelled else replace(tracker, label=query.label or tracker.label))
    if old and old.revision != tracker.revision:
        _sort_revisions(tx, secret)
    return content(tx, vault, secret, latest if query.mode == "peek" else tracker.revision)


def content(records: Records, vault: Vault, secret: Secret, revision: int) -> Content:
    stored = records.get(SecretContent, content_id(secret.id, revision))
    if not stored:
        raise NotFound(f'secret "{secret.name or secret.id}" has no revision {revision}')
    return vault.open(secret.id, stored.sealed)


def note(tx: Transaction, unit: Unit, notice: SecretNotice) -> None:
    secret, now = tx.get(Secret, notice.secret), max(tx.now, notice.time)  # the machine's clock may be ahead
    if notice.kind == "secret-changed":
        if tracker := tx.get(Tracker, f"{notice.secret}:{unit.id}"):
            tx.put(replace(tracker, told=notice.revision))
    elif not secret or secret.owner not in (unit.id, unit.application):
        return
    elif notice.kind == "secret-rotate":
        tx.put(replace(secret, rotates=_next_rotation(secret.rotation, now)))
    else:

        def noted(revision: Revision) -> Revision:
            if notice.kind == "secret-expired":
                return replace(revision, reminder=now + _REMINDER_SECONDS)
            return replace(revision, use="told") if revision.use == "unused" else revision

        revisions = (noted(one) if one.number == notice.revision else one for one in secret.revisions)
        tx.put(replace(secret, revisions=tuple(revisions)))


def forget_holder(tx: Transaction, name: str) -> None:
    """For a unit or an application that has gone."""
    for secret in tx.find(Secret, "owner", name):
        _store(tx, replace(secret, revisions=()))
    for tracker in tx.find(Tracker, "unit", name):
        tx.drop(Tracker, tracker.id)
        _sort_revisions(tx, tx.need(Secret, tracker.source))
    _end_grants(tx, tx.find(Secret, "subjects", name), lambda grant: grant.subject == name)


def forget_relation(tx: Transaction, id: str) -> None:
    for copy in tx.find(Secret, "lent_by", id):
        _store(tx, replace(copy, revisions=()))
    _end_grants(tx, tx.find(Secret, "relations", id), lambda grant: grant.relation == id)


def forget_grant(tx: Transaction, ended: Grant) -> None:
    _end_grants(tx, tx.find(Secret, "subjects", ended.subject), lambda grant: grant == ended)


def keep_copy(tx: Transaction, vault: Vault, relation: Relation, of: str, loan: Loan | None) -> None:
    """Of another model's secret. It has the latest revision, and those that units here still track."""
    id, near = copy_id(of, relation.id), relation.far(relation.remote).application
    old = tx.get(Secret, id) or Secret(
        id=id, owner=relation.remote, created=tx.now, updated=tx.now, auto_prune=True
    )
    if not loan:
        _store(tx, replace(old, revisions=()))
        return
    check_content(loan.content)
    *earlier, latest = loan.revisions
    known = {revision.number: revision for revision in old.revisions}
    kept = [known[number] for number in sorted((known.keys() & earlier) - {latest})]
    tx.put(SecretContent(id=content_id(id, latest), sealed=vault.seal(id, loan.content)))
    grants = tuple(Grant(near + member, relation.id) for member in sorted(set(loan.readers)))
    _store(tx, replace(old, revisions=(*kept, known.get(latest, Revision(latest, tx.now))), grants=grants))


def hold(tx: Transaction, relation: str, id: str, revisions: Iterable[int]) -> None:
    """Notes which revisions another model uses, so that the owner gets no `secret-remove` for them."""
    secret = tx.get(Secret, id)
    if secret and relation in secret.relations:
        held = sorted({one.number for one in secret.revisions}.intersection(revisions))
        tx.put(Hold(id=copy_id(id, relation), revisions=tuple(held[-HELD_REVISIONS:])))
        _sort_revisions(tx, secret)


def _end_grants(tx: Transaction, secrets: list[Secret], ends: Callable[[Grant], bool]) -> None:
    for secret in secrets:
        _store(tx, replace(secret, grants=tuple(grant for grant in secret.grants if not ends(grant))))


def _apply(tx: Transaction, vault: Vault, id: str, edit: SecretEdit) -> None:
    old = tx.get(Secret, id) or Secret(id=id, owner=edit.owner or "", created=tx.now, updated=tx.now)
    secret, revisions = edit.describe(old), list(old.revisions)
    if secret.rotation != old.rotation:
        if secret.rotation not in ROTATIONS:
            raise Invalid(f'rotate policy "{secret.rotation}" is not valid')
        secret = replace(secret, rotates=_next_rotation(secret.rotation, tx.now))
    if edit.content is not None or not revisions:
        check_content(edit.content or {})
        sealed = vault.seal(id, edit.content or {})
        if not revisions or sealed != tx.need(SecretContent, content_id(id, old.latest.number)).sealed:
            secret = replace(secret, issued=old.issued + 1)
            revisions.append(Revision(secret.issued, tx.now))
            if not edit.remove and secret.issued not in edit.drop_revisions:
                tx.put(SecretContent(id=content_id(id, secret.issued), sealed=sealed))
    if edit.expires is not None:
        revisions[-1] = replace(revisions[-1], expires=edit.expires, reminder=0)
    kept = () if edit.remove else tuple(one for one in revisions if one.number not in edit.drop_revisions)
    if (secret := replace(secret, revisions=kept)) != old:
        _store(tx, replace(secret, updated=tx.now))


def _store(tx: Transaction, secret: Secret) -> None:
    """Brings the trackers into line. A secret with no revisions is removed."""
    for tracker in tx.find(Tracker, "source", secret.id):
        if secret.revisions and _may_read(secret, tracker.unit):
            tx.put(replace(tracker, latest=secret.latest.number))
        else:
            tx.drop(Tracker, tracker.id)
    granted = set(secret.relations if secret.revisions else ())
    for held in tx.find(Hold, "secret", secret.id):
        if held.relation not in granted:
            tx.drop(Hold, held.id)
    _sort_revisions(tx, secret)


def _sort_revisions(tx: Transaction, secret: Secret) -> None:
    """Marks the revisions that nobody uses, and drops the oldest of them."""
    kept: list[Revision] = []
    room = 0 if secret.auto_prune else limits.UNUSED_SECRET_REVISIONS
    held = {number for one in tx.find(Hold, "secret", secret.id) for number in one.revisions}
    for revision in reversed(secret.revisions):
        if (
            not kept
            or revision.number in held
            or tx.has(Tracker, "content", content_id(secret.id, revision.number))
        ):
            kept.append(replace(revision, use="used"))
        elif (room := room - 1) >= 0:
            kept.append(replace(revision, use="unused") if revision.use == "used" else revision)
    before = [revision for old in tx.find(Secret, "id", secret.id) for revision in old.revisions]
    for number in {revision.number for revision in before} - {revision.number for revision in kept}:
        tx.drop(SecretContent, content_id(secret.id, number))
    tx.set((Secret, secret.id), replace(secret, revisions=tuple(reversed(kept))) if kept else None)


def _users_own(records: Records, reference: str) -> Secret:
    secret = find_secret(records, reference)
    if secret.owner:
        raise Denied(f'secret "{reference}" belongs to {secret.owner}, whose charm alone may change it')
    return secret


def _copy_for(records: Records, id: str, unit: str) -> Secret | None:
    """The first to arrive, so that one who merely learns a secret's id cannot stand in for its owner."""
    copies = records.find(Secret, "copy_of", id)
    return min(copies, key=lambda copy: (not _may_read(copy, unit), copy.created), default=None)


def _may_read(secret: Secret, unit: str) -> bool:
    return not {unit, application_of(unit)}.isdisjoint((secret.owner, *secret.subjects))


def _labelled(records: Records, unit: Unit, label: str) -> str:
    for owner in (unit.id, unit.application):
        for secret in records.find(Secret, "owner", owner):
            if secret.label == label:
                return secret.id
    return next((one.secret for one in records.find(Tracker, "unit", unit.id) if one.label == label), "")


def _stands(records: Records, grant: Grant, granter: Unit) -> bool:
    """Whether the relation and the subject are still there, and belong together."""
    relation = records.get(Relation, grant.relation)
    if not relation:
        return False
    if "/" in grant.subject and not records.get(Unit, grant.subject):
        far = records.get(Bag, bag_id(relation.id, grant.subject))
        if not far or not far.in_scope:
            return False
    return {granter.application, application_of(grant.subject)} <= set(relation.applications)


def _next_rotation(rotation: str, now: float) -> float | None:
    return now + period if (period := ROTATIONS.get(rotation)) else None
