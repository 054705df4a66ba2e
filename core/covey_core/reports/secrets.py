"""What users and owners see of secrets."""

from msgspec.structs import replace

from covey_core.commands.secrets import content, find_secret
from covey_core.documents.base import iso_time
from covey_core.documents.details import SecretAccess, SecretInfo, SecretRevision, SecretValue
from covey_core.documents.logs import entity_tag
from covey_core.records import Model, Relation, Secret
from covey_core.secrets import Vault, as_text
from covey_core.state import Records

_USERS_OWN = "<model>"


def list_secrets(records: Records, owner: str) -> dict[str, SecretInfo]:
    secrets = sorted(
        (one for one in records.all(Secret) if not one.lent_by), key=lambda secret: secret.created
    )
    return {s.id: _describe(records, s) for s in secrets if owner in ("", s.owner or _USERS_OWN)}


def show_secret(
    records: Records, vault: Vault, reference: str, revision: int, reveal: bool
) -> dict[str, SecretInfo]:
    """Revision 0 is the latest."""
    secret = find_secret(records, reference)
    number = revision or secret.latest.number
    data = content(records, vault, secret, number)
    revisions = [
        SecretRevision(
            one.number, "internal", iso_time(one.created), iso_time(one.created), iso_time(one.expires)
        )
        for one in secret.revisions
    ]
    value = SecretValue(as_text(data)) if reveal else None
    return {
        secret.id: replace(_describe(records, secret), revision=number, revisions=revisions, content=value)
    }


def access(records: Records, secret: Secret) -> list[SecretAccess]:
    def scope(id: str) -> str:
        relation = records.get(Relation, id)
        if not relation:
            return f"model-{records.only(Model).id}"
        return "relation-" + "#".join(f"{end.application}.{end.endpoint}" for end in reversed(relation.ends))

    def target(subject: str) -> str:
        return entity_tag(subject) if "/" in subject else f"application-{subject}"

    return [SecretAccess(target(grant.subject), scope(grant.relation), "view") for grant in secret.grants]


def _describe(records: Records, secret: Secret) -> SecretInfo:
    return SecretInfo(
        revision=secret.latest.number,
        owner=secret.owner or _USERS_OWN,
        created=iso_time(secret.created),
        updated=iso_time(secret.updated),
        name=secret.name,
        label=secret.label,
        description=secret.description,
        rotation=secret.rotation,
        rotates=iso_time(secret.rotates),
        expires=iso_time(secret.latest.expires),
        access=access(records, secret),
    )
