"""The levels of access, and who has which."""

from covey_core.cloud import Site
from covey_core.records import Permit, User
from covey_core.state import Records

CONTROLLER_LEVELS = ("login", "add-model", "superuser")
MODEL_LEVELS = ("read", "write", "admin")
OFFER_LEVELS = ("read", "consume", "admin")


def offer_subject(model: str, offer: str) -> str:
    return f"{model}/{offer}"


def credential_subject(site: Site) -> str:
    return f"credential:{site.cloud}/{site.credential}"


def levels_for(subject: str) -> tuple[str, ...]:
    """From least to most. No subject stands for the controller."""
    return CONTROLLER_LEVELS if not subject else OFFER_LEVELS if "/" in subject else MODEL_LEVELS


def level_of(directory: Records, user: User, subject: str = "") -> str:
    """Superusers administer everything, and a model's admins its offers."""
    if not user.is_active or not subject:
        return user.level if user.is_active else ""
    whole, own = (directory.get(Permit, f"{user.id}:{one}") for one in (subject.partition("/")[0], subject))
    if user.level == "superuser" or (whole and whole.level == "admin"):
        return "admin"
    return own.level if own else ""


def may(directory: Records, user: User, level: str, subject: str = "") -> bool:
    return reaches(level_of(directory, user, subject), level, subject)


def reaches(held: str, wanted: str, subject: str) -> bool:
    levels = levels_for(subject)
    return held in levels[levels.index(wanted) :]
