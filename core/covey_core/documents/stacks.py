"""What users see of stacks."""

from typing import Any

from covey_core.documents.base import Document


class ResourceInfo(Document, frozen=True):
    type: str
    status: str
    id: str
    updated: str
    physical: str = ""
    """The machine, storage, application or relation that stands for it."""
    remarks: tuple[str, ...] = ()


class StackInfo(Document, frozen=True, omit_defaults=False):
    name: str
    status: str
    status_reason: str
    created: str
    updated: str
    description: str = ""
    parameters: dict[str, Any] = {}
    outputs: dict[str, Any] = {}
    resources: dict[str, ResourceInfo] = {}


class StackEvent(Document, frozen=True):
    time: str
    resource: str
    status: str
    message: str = ""


class InventoryInfo(Document, frozen=True):
    type: str
    machine: str = ""
    properties: dict[str, Any] = {}
    attributes: dict[str, Any] = {}
    capabilities: dict[str, dict[str, Any]] = {}
    used_by: list[str] = []
    claimed: dict[str, float] = {}
    """By CAPABILITY.PROPERTY, in units whose multiplier is 1."""


class OperationResult(Document, frozen=True):
    node: str
    operation: str
    outputs: dict[str, Any] = {}
    stdout: str = ""
    stderr: str = ""


class RunInfo(Document, frozen=True):
    id: str
    what: str
    state: str
    message: str = ""
    results: list[OperationResult] = []
    outputs: dict[str, Any] = {}
