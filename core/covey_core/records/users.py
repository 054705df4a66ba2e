"""Users, and what they may do."""

from typing import ClassVar

from covey_core.state import Record


class User(Record, frozen=True, kw_only=True):
    kind: ClassVar = "user"
    indexes: ClassVar = ("public_key",)

    public_key: str = ""
    """Empty until the user registers."""
    level: str = "login"
    """On the controller itself. Empty once even that is revoked."""
    display_name: str = ""
    created: float = 0
    token: str = ""
    """The SHA-256 of the secret with which to register."""
    token_expires: float = 0
    disabled: bool = False

    @property
    def is_active(self) -> bool:
        return bool(self.level) and not self.disabled

    @property
    def is_guest(self) -> bool:
        """Whether a migrating model brought the user along. No other name may hold an @."""
        return "@" in self.id


class Permit(Record, frozen=True, kw_only=True):
    """Its id is USER:SUBJECT. A subject is a model's UUID, UUID/OFFER, or credential:CLOUD/NAME."""

    kind: ClassVar = "permit"
    indexes: ClassVar = ("user", "subject", "model")

    level: str

    @property
    def user(self) -> str:
        return self.id.partition(":")[0]

    @property
    def subject(self) -> str:
        return self.id.partition(":")[2]

    @property
    def model(self) -> str:
        return "" if ":" in self.subject else self.subject.partition("/")[0]
