"""What joins the things of a model, beyond what its status says."""

from covey_core.documents.base import Document


class RelationLink(Document, frozen=True):
    provider: str
    requirer: str
    interface: str


class StackLinks(Document, frozen=True):
    status: str
    machines: list[str]
    applications: list[str]


class Links(Document, frozen=True):
    relations: list[RelationLink]
    stacks: dict[str, StackLinks]
