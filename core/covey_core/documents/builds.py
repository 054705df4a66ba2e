"""Which builds a controller and its agents run."""

from covey_core.documents.base import Document


class ControllerBuild(Document, frozen=True):
    version: str
    build: str
    store_format: int
    architecture: str
    has_nodes: bool = False
    """Whether it has, or has had, more than one."""


class AgentBuilds(Document, frozen=True):
    offered: str
    """The controller's own."""
    running: dict[str, str]
    """By machine; empty for an agent that is not connected."""
    problems: dict[str, str]
