"""The versions of both dialects, and how each spells a template's keys."""

from covey_core.stacks.schema import COVEY_VERSION

RELEASES = {
    "newton": "2016-10-14",
    "ocata": "2017-02-24",
    "pike": "2017-09-01",
    "queens": "2018-03-02",
    "rocky": "2018-08-31",
    "wallaby": "2021-04-16",
}
HOT = (
    "2013-05-23",
    "2014-10-16",
    "2015-04-30",
    "2015-10-15",
    "2016-04-08",
    *RELEASES.values(),
    COVEY_VERSION,
)
NEWEST_HOT = RELEASES["wallaby"]
AWS, HEAT_CFN = CFN = "2010-09-09", "2012-12-12"
VERSIONS = (*HOT, *CFN)
VERSION_KEYS = {
    "heat_template_version": HOT,
    "AWSTemplateFormatVersion": (AWS,),
    "HeatTemplateFormatVersion": (HEAT_CFN,),
}


def since(version: str, until: str = COVEY_VERSION) -> tuple[str, ...]:
    return HOT[HOT.index(version) : HOT.index(until) + 1]


CONDITIONAL = (*since("2016-10-14"), AWS)

# The keys of each part of a template, as HOT spells them, with the versions that have them.
Keys = dict[str, tuple[str, ...]]
SECTIONS: Keys = {
    "description": VERSIONS,
    "parameter_groups": HOT,
    "parameters": VERSIONS,
    "mappings": CFN,
    "conditions": CONDITIONAL,
    "resources": VERSIONS,
    "outputs": VERSIONS,
}
RESOURCE_KEYS: Keys = {
    **dict.fromkeys(("type", "description", "properties", "metadata", "depends_on"), VERSIONS),
    **dict.fromkeys(("update_policy", "deletion_policy"), VERSIONS),
    "external_id": since("2016-10-14"),
    "condition": CONDITIONAL,
}
OUTPUT_KEYS: Keys = {"description": VERSIONS, "value": VERSIONS, "condition": CONDITIONAL}


def spelt(key: str, version: str) -> str:
    return key.title().replace("_", "") if version in CFN else key


def lacks(version: str, having: tuple[str, ...]) -> str:
    """Why something that only some versions have cannot be used in this one; empty if it can."""
    if version in having:
        return ""
    alike = [other for other in having if (other in CFN) == (version in CFN)]
    if not alike:
        return f"is not part of {'CloudFormation' if version in CFN else 'HOT'} templates"
    if version in HOT and HOT.index(alike[-1]) < HOT.index(version):
        return f"was removed after template version {alike[-1]}"
    return f"needs template version {alike[0]}{' or later' if len(alike) > 1 else ''}, not {version}"
