"""What a model can run."""

from covey_core.records import Model
from covey_core.stacks.capabilities import capabilities_of
from covey_core.stacks.schema import Offering
from covey_formats.heat.plugins import all_types
from covey_formats.heat.versions import VERSIONS


def offering(model: Model) -> Offering:
    return Offering(model.cloud, capabilities_of(model), VERSIONS, dict(all_types()))
