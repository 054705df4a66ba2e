"""Whether what a template uses is in its version, on a controller, and within the powers of a cloud."""

from covey_core.stacks.schema import Attribute, Offering, Property, ResourceType
from covey_core.stacks.types import TYPES
from covey_formats.heat.plugins import type_named
from covey_formats.heat.source import Place
from covey_formats.heat.template import Template
from covey_formats.heat.versions import HOT, lacks, since


class Target:
    """With no offering, it is this Covey on a cloud that can do everything."""

    def __init__(self, offering: Offering | None) -> None:
        self._offering = offering

    def check_version(self, template: Template) -> None:
        if self._offering and template.version not in self._offering.versions:
            Place(template.name, 0, "").report(f"that controller does not have version {template.version}")

    def type_named(self, name: str) -> ResourceType:
        only_theirs = self._offering and name not in TYPES and self._offering.types.get(name)
        return only_theirs or type_named(name)

    def check_type(self, kind: ResourceType, place: Place) -> None:
        if self._offering and kind.name not in self._offering.types:
            place.report(f"that controller does not have {kind.name}")
        self._check_capability(kind.needs, place)

    def theirs(self, kind: ResourceType) -> ResourceType:
        return self._offering.types.get(kind.name, kind) if self._offering else kind

    def check(
        self,
        version: str,
        ours: Property | Attribute,
        theirs: Property | Attribute | None,
        place: Place,
        what: str,
    ) -> None:
        if ours.since in HOT[1:] and (lack := lacks(version, since(ours.since))):
            place.report(f"{what} {lack}")
        elif ours.supported and not (theirs and theirs.supported):
            place.report(f"that controller does not support {what}; upgrade it")
        self._check_capability(ours.needs, place)

    def _check_capability(self, needs: str, place: Place) -> None:
        if self._offering and needs and needs not in self._offering.capabilities:
            place.report(f'this needs {needs}, which the cloud "{self._offering.cloud}" does not support')
