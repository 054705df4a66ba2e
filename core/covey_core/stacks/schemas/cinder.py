"""Volumes."""

from covey_core.stacks.schema import Property, ResourceType
from covey_core.stacks.schemas import REQUIRED, TEXT, attributes, fixed, lacking, whole

TYPES = (
    ResourceType(
        "OS::Cinder::Volume",
        "A disk, with its size in GiB",
        {
            "name": TEXT,
            "description": TEXT,
            "metadata": Property("map", default={}),
            **fixed(size=whole(1, required=True), volume_type=TEXT, availability_zone=TEXT),
            **lacking(
                "snapshot_id backup_id image imageRef source_volid scheduler_hints",
                read_only=False,
                multiattach=False,
            ),
        },
        attributes(
            "size display_name display_description volume_type availability_zone",
            "snapshot_id metadata source_volid status created_at bootable encrypted attachments "
            "attachments_list multiattach",
            metadata_values="map",
        ),
        needs="volumes",
    ),
    ResourceType(
        "OS::Cinder::VolumeAttachment",
        "Attaches a volume to a server",
        fixed(instance_uuid=REQUIRED, volume_id=REQUIRED, mountpoint=TEXT),
        attributes(),
        needs="volumes",
    ),
)
