"""A model's storage."""

from covey_core.documents.base import since_text
from covey_core.documents.status import (
    Attachment,
    Attachments,
    Mount,
    StatusInfo,
    StorageListing,
    StorageReport,
    VolumeReport,
)
from covey_core.lookups import in_order
from covey_core.records import Storage
from covey_core.state import Records


def list_storage(records: Records) -> StorageListing:
    listing = StorageListing()
    for held in in_order(records.all(Storage)):
        status, life = (
            StatusInfo(_state(held), held.problem, since_text(held.since)),
            "dying" if held.fate else "alive",
        )
        units = {held.unit: Attachment(held.machine, held.location, "dying" if held.leaving else "alive")}
        mounts = {held.machine: Mount(held.location, held.read_only)}
        listing.storage[held.id] = StorageReport(
            held.type, life, status, True, Attachments(units) if held.unit else None
        )
        volumes = listing.filesystems if held.type == "filesystem" else listing.volumes
        volumes[held.id.partition("/")[2]] = VolumeReport(
            held.id,
            held.pool,
            held.size,
            True,
            status,
            held.volume,
            Attachments(units if held.unit else {}, mounts) if held.location else None,
        )
    return listing


def _state(held: Storage) -> str:
    if held.problem:
        return "error"
    if held.leaving or (held.machine and not held.location):
        return "detaching"
    if held.location:
        return "attached" if held.source else "pending"
    return "destroying" if held.fate else "detached"
