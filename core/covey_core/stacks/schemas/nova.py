"""Servers and key pairs."""

from covey_core.stacks.constraints import Constraint
from covey_core.stacks.schema import Attribute, Property, ResourceType
from covey_core.stacks.schemas import (
    LIST,
    REQUIRED,
    TEXT,
    attributes,
    choice,
    fixed,
    formatted,
    lacking,
    old_names,
)

_NETWORK = {
    "network": TEXT,
    "port": TEXT,
    "subnet": Property(needs="networks"),
    "fixed_ip": formatted("ip_addr", needs="networks"),
    **old_names(uuid="network"),
    **lacking("allocate_network port_extra_properties floating_ip tag"),
}

TYPES = (
    ResourceType(
        "OS::Nova::Server",
        "A machine, with an agent",
        {
            "name": TEXT,
            "metadata": Property("map", default={}),
            "tags": LIST,
            "security_groups": Property("list", default=[]),
            "flavor_update_policy": choice("RESIZE REPLACE", "RESIZE"),
            "image_update_policy": choice("REBUILD REPLACE", "REBUILD"),
            "user_data_update_policy": choice("REPLACE IGNORE REBUILD", "REPLACE"),
            "software_config_transport": choice(
                "POLL_SERVER_CFN POLL_SERVER_HEAT POLL_TEMP_URL ZAQAR_MESSAGE", "POLL_SERVER_CFN"
            ),
            **fixed(
                image=TEXT,
                flavor=REQUIRED,
                key_name=TEXT,
                admin_pass=TEXT,
                availability_zone=TEXT,
                networks=Property("list", schema=_NETWORK),
                user_data=Property(default=""),
                user_data_format=choice("HEAT_CFNTOOLS RAW SOFTWARE_CONFIG", "HEAT_CFNTOOLS"),
            ),
            **lacking(
                "block_device_mapping block_device_mapping_v2 admin_user scheduler_hints reservation_id "
                "diskConfig",
                config_drive=False,
                personality={},
                deployment_swift_data={},
            ),
        },
        attributes(
            "name first_address instance_name accessIPv4 accessIPv6",
            "os_collect_config",
            addresses="map",
            networks="map",
            console_urls="map",
            tags="list",
        ),
        needs="machines",
    ),
    ResourceType(
        "OS::Nova::KeyPair",
        "An SSH key for servers, given or generated",
        {
            **fixed(
                name=Property(required=True, constraints=(Constraint("length", 1, 255),)),
                public_key=TEXT,
                save_private_key=Property("boolean", default=False),
            ),
            **lacking("user", type="ssh"),
        },
        {"private_key": Attribute(hidden=True), **attributes("public_key")},
    ),
)
