"""Every kind of record. Kind and field names are the stored format."""

from covey_core.records.applications import (
    Application,
    ApplicationStatus,
    Charm,
    LeaderSettings,
    Leadership,
    Workload,
)
from covey_core.records.common import Counter, Receipt
from covey_core.records.directory import (
    CloudEntry,
    Controller,
    CredentialEntry,
    Errand,
    ModelEntry,
    Release,
    Tombstone,
    Welcome,
)
from covey_core.records.models import Machine, Model
from covey_core.records.moves import Arrival, Departure
from covey_core.records.networks import NetworkObject
from covey_core.records.offers import Offer
from covey_core.records.relations import Bag, Relation, RelationEnd, bag_id
from covey_core.records.secrets import Grant, Revision, Secret, SecretContent, Tracker, content_id
from covey_core.records.services import Blueprint, InventoryNode, StackRun
from covey_core.records.stacks import Stack, StackData, StackHistory, StackResource
from covey_core.records.storage import Storage
from covey_core.records.tasks import Task
from covey_core.records.units import Failure, Resolution, Unit, UnitState, UnitStatus, Verdict
from covey_core.records.users import Permit, User

__all__ = [
    "Application",
    "ApplicationStatus",
    "Arrival",
    "Bag",
    "Blueprint",
    "Charm",
    "CloudEntry",
    "Controller",
    "Counter",
    "CredentialEntry",
    "Departure",
    "Errand",
    "Failure",
    "Grant",
    "InventoryNode",
    "LeaderSettings",
    "Leadership",
    "Machine",
    "Model",
    "ModelEntry",
    "NetworkObject",
    "Offer",
    "Permit",
    "Receipt",
    "Relation",
    "RelationEnd",
    "Release",
    "Resolution",
    "Revision",
    "Secret",
    "SecretContent",
    "Stack",
    "StackData",
    "StackHistory",
    "StackResource",
    "StackRun",
    "Storage",
    "Task",
    "Tombstone",
    "Tracker",
    "Unit",
    "UnitState",
    "UnitStatus",
    "User",
    "Verdict",
    "Welcome",
    "Workload",
    "bag_id",
    "content_id",
]
