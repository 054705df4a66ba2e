"""Which members a group has, and how many of them may change at once."""

import itertools
import math
from typing import Any, NamedTuple

from covey_core import limits
from covey_core.errors import Invalid, Refused
from covey_core.stacks.parts import Part

SCALING_GROUP = "OS::Heat::AutoScalingGroup"
GROUPS = (
    "OS::Heat::ResourceGroup",
    SCALING_GROUP,
    "OS::Heat::SoftwareDeploymentGroup",
    "OS::Heat::StructuredDeploymentGroup",
)


class Roster(NamedTuple):
    type: str
    members: dict[str, dict[str, Any]]
    """The properties of each."""
    metadata: Any = None
    removed: list[str] = []


def roster(group: Part) -> Roster:
    given, kind = group.properties, group.record.type
    if "servers" in given:
        shared = {name: value for name, value in given.items() if name != "servers"}
        members = {_member_name(key): shared | {"server": server} for key, server in given["servers"].items()}
        return Roster(kind.removesuffix("Group"), members)
    definition = given["resource" if kind == SCALING_GROUP else "resource_def"]
    count, removed = (size_of(group), []) if kind == SCALING_GROUP else (given["count"], _removed(group))
    if count > limits.STACK_RESOURCES:
        raise Refused(f"a stack is limited to {limits.STACK_RESOURCES} resources")
    names = itertools.islice((name for name in map(str, itertools.count()) if name not in removed), count)
    properties, variable = definition["properties"] or {}, given.get("index_var")
    members = {name: _indexed(properties, variable, name) if variable else properties for name in names}
    return Roster(definition["type"], members, definition["metadata"], removed)


def size_of(group: Part) -> int:
    """A size that a policy has set holds until the template desires another."""
    given = group.properties
    least, most, desired = given["min_size"], given["max_size"], given["desired_capacity"]
    if least > most or not least <= (least if desired is None else desired) <= most:
        raise Invalid("desired_capacity must lie between min_size and max_size")
    then, size = group.run.goal.sizes.get(group.path, (desired, desired or least))
    return int(min(max(size if then == desired else desired or least, least), most))


def scaled(group: Part, policy: dict[str, Any]) -> int:
    size, by = size_of(group), policy["scaling_adjustment"]
    if policy["adjustment_type"] == "percent_change_in_capacity":
        exact = size * by / 100
        by = math.copysign(
            max(math.trunc(abs(exact)) or math.ceil(abs(exact)), policy["min_adjustment_step"] or 0), by
        )
    wanted = by if policy["adjustment_type"] == "exact_capacity" else size + by
    return int(min(max(wanted, group.properties["min_size"]), group.properties["max_size"]))


def batches(group: Part, update_policy: dict[str, Any], members: list[str]) -> tuple[list[list[str]], float]:
    """With the pause after one that changed. In an update, new members need not wait for a turn."""
    rolling = group.properties.get("rolling_updates") or update_policy.get("rolling_update")
    if not (policy := rolling if group.record.proven else update_policy.get("batch_create")):
        return [members], 0
    is_new = {
        key: not any(one.record.proven for one in group.run.at(f"{group.path}/{key}")) for key in members
    }
    first = [key for key in members if group.record.proven and is_new[key]]
    rest = [key for key in members if not (group.record.proven and is_new[key])]
    size = max(min(policy["max_batch_size"], len(members) - policy.get("min_in_service", 0)), 1)
    return [first, *(rest[start : start + size] for start in range(0, len(rest), size))], policy["pause_time"]


def _removed(group: Part) -> list[str]:
    """Each is named by its index, or by its reference."""
    given = group.properties
    known = set(group.data.get("removed", ())) if given["removal_policies_mode"] == "append" else set()
    for name in (str(one) for policy in given["removal_policies"] for one in policy["resource_list"]):
        known.add(group.data.get("references", {}).get(name, name))
    return sorted((name for name in known if name.isdecimal()), key=int)


def _member_name(key: str) -> str:
    if not key or "/" in key:
        raise Invalid(f'"{key:.60}" cannot name a member: it is empty, or holds a /')
    return key


def _indexed(value: Any, variable: str, index: str) -> Any:
    if isinstance(value, dict):
        return {key: _indexed(item, variable, index) for key, item in value.items()}
    if isinstance(value, list):
        return [_indexed(item, variable, index) for item in value]
    return value.replace(variable, index) if isinstance(value, str) else value
