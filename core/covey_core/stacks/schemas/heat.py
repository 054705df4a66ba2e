"""Values, groups, software and wait conditions."""

from covey_core.stacks.constraints import Constraint
from covey_core.stacks.schema import COVEY_VERSION, Attribute, Property, ResourceType
from covey_core.stacks.schemas import (
    MAP,
    REQUIRED,
    TEXT,
    attributes,
    choice,
    fixed,
    one_of,
    whole,
)

_CLASSES = "lettersdigits letters lowercase uppercase digits hexdigits octdigits"
_SIGNALS = "CFN_SIGNAL TEMP_URL_SIGNAL HEAT_SIGNAL NO_SIGNAL ZAQAR_SIGNAL"
_SECONDS = Property("number", default=0, constraints=(Constraint("range", 0),))
_BATCHES = {"max_batch_size": whole(1, default=1), "pause_time": _SECONDS}
_ROLLING = {"min_in_service": whole(0, default=0), **_BATCHES}
_MEMBER = Property("map", required=True, schema={"type": REQUIRED, "properties": MAP, "metadata": MAP})
_OF_GROUPS = {"member_resources": Attribute("list", since=COVEY_VERSION)}

_SLOT = {
    "name": REQUIRED,
    "description": TEXT,
    "type": choice("String Number CommaDelimitedList Json Boolean", "String"),
}
_OFF = Property("boolean", default=False)
_GROUP = Property(default="Heat::Ungrouped")
_CONFIG = fixed(
    group=_GROUP,
    options=MAP,
    inputs=Property("list", schema={**_SLOT, "default": Property("any"), "replace_on_change": _OFF}),
    outputs=Property("list", schema={**_SLOT, "error_output": _OFF}),
)
_DEPLOYMENT = {
    "name": TEXT,
    "config": TEXT,
    "input_values": MAP,
    "actions": Property(
        "list",
        default=["CREATE", "UPDATE"],
        constraints=one_of("CREATE", "UPDATE", "DELETE", "SUSPEND", "RESUME"),
    ),
    **fixed(signal_transport=choice(_SIGNALS, "CFN_SIGNAL")),
}
_STRUCTURED = fixed(
    input_key=Property(default="get_input"), input_values_validate=choice("LAX STRICT", "LAX")
)


def _deployments(sort: str, extra: dict[str, Property]) -> tuple[ResourceType, ...]:
    """Their other attributes are the outputs that the config declares."""
    return (
        ResourceType(
            f"OS::Heat::{sort}Deployment",
            f"Runs a {sort}Config on a server, through its agent",
            {**fixed(server=REQUIRED), **_DEPLOYMENT, **extra},
            attributes("deploy_stdout deploy_stderr deploy_status_code"),
            any_attribute=True,
        ),
        ResourceType(
            f"OS::Heat::{sort}DeploymentGroup",
            f"Runs a {sort}Config on several servers",
            {"servers": Property("map", required=True), **_DEPLOYMENT, **extra},
            attributes(deploy_stdouts="map", deploy_stderrs="map", deploy_status_codes="map") | _OF_GROUPS,
            update_policy=dict.fromkeys(("rolling_update", "batch_create"), Property("map", schema=_BATCHES)),
            any_attribute=True,
        ),
    )


TYPES = (
    ResourceType(
        "OS::Heat::Value",
        "A value, worked out once",
        {
            "value": Property("any", required=True),
            "type": choice("string number comma_delimited_list json boolean"),
        },
        attributes(value="any"),
    ),
    ResourceType(
        "OS::Heat::None", "Nothing: it stands in for any type", any_property=True, any_attribute=True
    ),
    ResourceType(
        "OS::Heat::RandomString",
        "A random string, such as a password",
        fixed(
            length=whole(1, 512, 32),
            sequence=choice(_CLASSES),
            character_classes=Property(
                "list", schema={"class": choice(_CLASSES, "lettersdigits"), "min": whole(1, 512, 1)}
            ),
            character_sequences=Property("list", schema={"sequence": REQUIRED, "min": whole(1, 512, 1)}),
            salt=TEXT,
        ),
        {"value": Attribute(hidden=True), **attributes()},
    ),
    ResourceType(
        "OS::Heat::ResourceGroup",
        "A number of like resources",
        {
            "count": whole(0, default=1),
            "resource_def": _MEMBER,
            "removal_policies": Property(
                "list", default=[], schema={"resource_list": Property("list", default=[])}
            ),
            "removal_policies_mode": choice("append update", "append"),
            **fixed(index_var=Property(default="%index%", constraints=(Constraint("length", 3),))),
        },
        attributes(refs="list", refs_map="map", attributes="map", removed_rsrc_list="list") | _OF_GROUPS,
        update_policy={
            "rolling_update": Property("map", schema=_ROLLING),
            "batch_create": Property("map", schema=_BATCHES),
        },
        member="resource_def",
    ),
    ResourceType(
        "OS::Heat::AutoScalingGroup",
        "A group that scaling policies grow and shrink",
        {
            "resource": _MEMBER,
            "min_size": whole(0, required=True),
            "max_size": whole(0, required=True),
            "desired_capacity": whole(0),
            "cooldown": Property("integer"),
            "rolling_updates": Property(
                "map", default={name: rule.default for name, rule in _ROLLING.items()}, schema=_ROLLING
            ),
        },
        attributes(outputs="map", outputs_list="list", current_size="integer", refs="list", refs_map="map")
        | _OF_GROUPS,
        member="resource",
    ),
    ResourceType(
        "OS::Heat::ScalingPolicy",
        "Resizes an AutoScalingGroup when signalled",
        {
            **fixed(auto_scaling_group_id=REQUIRED),
            "adjustment_type": choice(
                "change_in_capacity exact_capacity percent_change_in_capacity", required=True
            ),
            "scaling_adjustment": Property("number", required=True),
            "min_adjustment_step": whole(0),
            "cooldown": Property("number"),
        },
        attributes("alarm_url signal_url"),
    ),
    ResourceType(
        "OS::Heat::SoftwareConfig",
        "A script, for a deployment or as user data",
        fixed(config=TEXT) | _CONFIG,
        attributes("config"),
    ),
    ResourceType(
        "OS::Heat::StructuredConfig",
        "A config that is a map or a list",
        fixed(config=Property("any")) | _CONFIG,
        attributes(config="any"),
    ),
    ResourceType(
        "OS::Heat::CloudConfig", "A cloud-config, as user data", fixed(cloud_config=MAP), attributes("config")
    ),
    ResourceType(
        "OS::Heat::MultipartMime",
        "Several configs as one piece of user data",
        fixed(
            group=_GROUP,
            parts=Property(
                "list",
                default=[],
                schema={
                    "config": REQUIRED,
                    "filename": TEXT,
                    "type": choice("text multipart", "text"),
                    "subtype": TEXT,
                },
            ),
        ),
        attributes("config"),
    ),
    *_deployments("Software", {}),
    *_deployments("Structured", _STRUCTURED),
    ResourceType(
        "OS::Heat::WaitCondition",
        "Waits for signals to a handle",
        {
            **fixed(
                handle=REQUIRED,
                timeout=Property("number", required=True, constraints=(Constraint("range", 1, 43_200),)),
            ),
            "count": whole(1, default=1),
        },
        attributes("data"),
    ),
    ResourceType(
        "OS::Heat::WaitConditionHandle",
        "Takes the signals for a WaitCondition",
        fixed(signal_transport=choice(f"{_SIGNALS} TOKEN_SIGNAL", "TOKEN_SIGNAL")),
        {
            **dict.fromkeys(("token", "curl_cli"), Attribute(hidden=True)),
            **attributes("endpoint", "signal"),
        },
    ),
)
