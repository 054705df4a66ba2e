"""Adding and removing users, and changing what they may do. All of it acts on the directory."""

import hashlib
import hmac
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from covey_core import limits
from covey_core.errors import AlreadyExists, Denied, Invalid, Refused, suggest
from covey_core.names import check_name
from covey_core.permissions import levels_for, reaches
from covey_core.records import Permit, User
from covey_core.state import KINDS, Records, Transaction

_DISPLAY_NAME_CHARACTERS = 200


def add_user(directory: Transaction, name: str, display_name: str, secret: str) -> None:
    if directory.get(User, check_name("user", name)):
        raise AlreadyExists(f'user "{name}" already exists; for a new token, add --reset')
    if len(display_name) > _DISPLAY_NAME_CHARACTERS:
        raise Invalid(f"a display name is limited to {_DISPLAY_NAME_CHARACTERS} characters")
    directory.put(User(id=name, display_name=display_name, created=directory.now))
    reset_user(directory, name, secret)


def reset_user(directory: Transaction, name: str, secret: str) -> None:
    """The old key stops working, and the secret takes its place."""
    user, expires = directory.need(User, name), directory.now + limits.TOKEN_SECONDS
    _put(directory, replace(user, public_key="", token=digest(secret), token_expires=expires))


def register(directory: Transaction, name: str, secret: str, public_key: str) -> str:
    """The secret binds one key to the user, once. After that only the key counts. Returns the name."""
    for known in directory.find(User, "public_key", public_key):
        if known.is_active and name in ("", known.id):
            return known.id
    user = directory.get(User, name)
    if not user or not user.is_active or not hmac.compare_digest(user.token, digest(secret)):
        raise Denied("the token is wrong or used; ask an administrator for `covey add-user NAME --reset`")
    if user.token_expires < directory.now:
        raise Denied(f"the token has expired; ask an administrator for `covey add-user {name} --reset`")
    if directory.has(User, "public_key", public_key):
        raise Denied("that key is another user's")
    directory.put(replace(user, public_key=public_key, token="", token_expires=0))
    return name


def absorb_guest(directory: Transaction, name: str, public_key: str) -> None:
    """For a user who has proved to hold a guest's key too, and so is that guest."""
    for guest in directory.find(User, "public_key", public_key):
        if guest.is_guest and guest.is_active and guest.id != name:
            for permit in directory.find(Permit, "user", guest.id):
                grant(directory, name, permit.level, permit.subject)
            remove_user(directory, guest.id)


def set_disabled(directory: Transaction, name: str, disabled: bool) -> None:
    _put(directory, replace(directory.need(User, name), disabled=disabled))


def remove_user(directory: Transaction, name: str) -> None:
    """Nothing may be left to a later user of that name, so the caller also sees to `rename_in` each model."""
    set_disabled(directory, name, True)
    directory.drop(User, name)
    drop_permits(directory, "user", name)


def grant(directory: Transaction, name: str, level: str, subject: str = "") -> None:
    """It never lowers a level."""
    user = directory.need(User, name)
    if not reaches(_held(directory, user, level, subject), level, subject):
        _set_level(directory, user, level, subject)


def revoke(directory: Transaction, name: str, level: str, subject: str = "") -> None:
    """Leaves the level below, or on the controller, no more than `login`."""
    user, levels = directory.need(User, name), ("", *levels_for(subject))
    if reaches(_held(directory, user, level, subject), level, subject):
        below = levels.index(level) - 1
        _set_level(directory, user, levels[below if subject else min(below, 1)], subject)


def naming_users(records: Records) -> list[Any]:
    """A model's records whose `user` is a user's name."""
    return [one for kind in KINDS.values() if getattr(kind, "names_user", False) for one in records.all(kind)]


def rename_in(tx: Transaction, renamed: Callable[[str], str]) -> None:
    for record in naming_users(tx):
        tx.put(replace(record, user=renamed(record.user)))


def drop_permits(directory: Transaction, index: str, value: str) -> None:
    for permit in directory.find(Permit, index, value):
        directory.drop(Permit, permit.id)


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def _held(directory: Transaction, user: User, asked: str, subject: str) -> str:
    if asked not in (levels := levels_for(subject)):
        what = "the controller" if not subject else "an offer" if "/" in subject else "a model"
        raise Invalid(f'"{asked}" is not a level of access to {what}{suggest(asked, levels)}')
    permit = directory.get(Permit, f"{user.id}:{subject}")
    return user.level if not subject else permit.level if permit else ""


def _set_level(directory: Transaction, user: User, level: str, subject: str) -> None:
    if subject:
        id = f"{user.id}:{subject}"
        directory.set((Permit, id), Permit(id=id, level=level) if level else None)
    else:
        _put(directory, replace(user, level=level))


def _put(directory: Transaction, user: User) -> None:
    directory.put(user)
    if not any(one.level == "superuser" and one.is_active and one.public_key for one in directory.all(User)):
        raise Refused(f'"{user.id}" is the last superuser; first make another, with `covey grant`')
