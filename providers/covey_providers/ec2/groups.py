"""Security groups: one that a model's machines share, and one for each machine's openings."""

from collections.abc import Iterable, Mapping, Sequence
from ipaddress import ip_network
from typing import NamedTuple

from covey_core.cloud import CONTROLLER_TAG, CREATION_TAG, MODEL_TAG, Ingress, Resource, lasting
from covey_core.errors import CoveyError, NotFound
from covey_providers.ec2.api import Api, Json
from covey_providers.ec2.tags import carrying, own_tags, tagging
from covey_providers.patience import tries

UNSEEN_GROUP = "InvalidGroup.NotFound"

_SETTLE_SECONDS = 60
_SOURCES = {
    "IpRanges": "CidrIp",
    "Ipv6Ranges": "CidrIpv6",
    "UserIdGroupPairs": "GroupId",
    "PrefixListIds": "PrefixListId",
}


class _Rule(NamedTuple):
    protocol: str
    first: int
    last: int
    source_kind: str
    source: str


class Groups:
    def __init__(self, api: Api) -> None:
        self._api = api

    async def prepare(self, tags: Mapping[str, str], vpc: str, label: str) -> list[str]:
        """The ids of a new machine's groups."""
        model = {key: tags[key] for key in (CONTROLLER_TAG, MODEL_TAG)}
        shared = await self._ensure(model, vpc, tags[MODEL_TAG], f"covey-{tags[MODEL_TAG][:6]}")
        if (rule := _Rule("-1", -1, -1, "UserIdGroupPairs", shared["GroupId"])) not in _rules_of(shared):
            await self._change("Authorize", shared, [rule])
        own = await self._ensure(tags, vpc, tags[CREATION_TAG], label)
        return [shared["GroupId"], own["GroupId"]]

    async def set_ingress(self, tags: Mapping[str, str], rules: Sequence[Ingress]) -> None:
        """Ends with a read that shows the rules, so that the next change starts from what is true."""
        wanted = {_rule_for(rule) for rule in rules}
        async for _ in tries(_SETTLE_SECONDS, "EC2 to show the machine's new firewall rules"):
            if not (group := await self._api.expect("SecurityGroups", carrying(lasting(tags)))):
                raise NotFound("the machine's security group is gone from the cloud; replace the machine")
            if (present := _rules_of(group)) == wanted:
                return
            await self._change("Revoke", group, present - wanted)
            await self._change("Authorize", group, wanted - present)

    async def resources(self, tags: Mapping[str, str]) -> list[Resource]:
        found = await self._api.find("SecurityGroups", carrying(tags))
        return [Resource("security-group", group["GroupId"], own_tags(group)) for group in found]

    async def delete(self, resource: Resource) -> None:
        async for _ in tries(_SETTLE_SECONDS, f"{resource.id} to go"):
            found = await self._api.find("SecurityGroups", {"group-id": resource.id})
            if not found or own_tags(found[0]) != resource.tags:
                return
            # A terminated instance's interface holds its groups for a moment longer.
            await self._api.call(
                "DeleteSecurityGroup",
                GroupId=resource.id,
                ignore=[UNSEEN_GROUP],
                outlast=["DependencyViolation"],
            )

    async def _ensure(self, tags: Mapping[str, str], vpc: str, id: str, label: str) -> Json:
        """This call takes no token, but a name is unique in its VPC."""
        name = f"covey-{id}"
        filters = carrying(lasting(tags)) | {"vpc-id": vpc, "group-name": name}
        if found := await self._api.find("SecurityGroups", filters):
            return found[0]
        made = await self._api.call(
            "CreateSecurityGroup",
            GroupName=name,
            Description="Managed by Covey",
            VpcId=vpc,
            TagSpecifications=[tagging("security-group", tags, Name=label)],
            ignore=["InvalidGroup.Duplicate"],
        )
        if group := made or await self._api.expect("SecurityGroups", filters):
            return group
        raise CoveyError(f"security group {name} exists without Covey's tags; if that lasts, delete it")

    async def _change(self, verb: str, group: Json, rules: Iterable[_Rule]) -> None:
        if permissions := [_permission(rule) for rule in sorted(rules)]:
            await self._api.call(
                f"{verb}SecurityGroupIngress",
                GroupId=group["GroupId"],
                IpPermissions=permissions,
                ignore=["InvalidPermission.Duplicate", "InvalidPermission.NotFound"],
                outlast=[UNSEEN_GROUP],
            )


def _rule_for(ingress: Ingress) -> _Rule:
    ports, network = ingress.ports, ip_network(ingress.cidr, strict=False)  # as EC2 will spell it
    kind, icmp = ("IpRanges", "icmp") if network.version == 4 else ("Ipv6Ranges", "icmpv6")
    if ports.protocol == "icmp":
        return _Rule(icmp, -1, -1, kind, str(network))
    return _Rule(ports.protocol, ports.first, ports.last, kind, str(network))


def _rules_of(group: Json) -> set[_Rule]:
    return {
        _Rule(
            "icmpv6" if one["IpProtocol"] == "58" else one["IpProtocol"],
            one.get("FromPort", -1),
            one.get("ToPort", -1),
            kind,
            source[key],
        )
        for one in group.get("IpPermissions", ())
        for kind, key in _SOURCES.items()
        for source in one.get(kind, ())
    }


def _permission(rule: _Rule) -> Json:
    ports = {} if rule.protocol == "-1" else {"FromPort": rule.first, "ToPort": rule.last}
    source = {_SOURCES[rule.source_kind]: rule.source}
    return {"IpProtocol": rule.protocol, rule.source_kind: [source], **ports}
