"""What the normative Compute and BlockStorage ask of a cloud."""

from collections.abc import Iterator
from math import ceil
from typing import Any

from covey_controller.services.functions import Reader
from covey_controller.services.graph import Port, Thing, Vertex, roles
from covey_controller.services.matching import amount
from covey_core.errors import Invalid, Refused
from covey_core.limits import MIB
from covey_core.reports.inventory import ARCHITECTURES
from covey_core.stacks import settings
from covey_formats.tosca.evaluation import as_text, has_call

_SIZES = {"cores": ("num_cpus", 1), "mem": ("mem_size", MIB), "root-disk": ("disk_size", MIB)}


def known(design: Reader, thing: Thing, name: str) -> Any:
    if has_call(value := design.read(thing, name)):
        raise Invalid(f'its "{name}" must be known at the start, so it cannot come from an attribute')
    return value


def machine_for(design: Reader, vertex: Vertex) -> dict[str, Any]:
    kind, architecture, distribution, version = (
        as_text(known(design, Port(vertex, "os"), name)).lower()
        for name in ("type", "architecture", "distribution", "version")
    )
    if kind not in ("", "linux"):
        raise Refused(f'Covey\'s machines run Linux, not "{kind}"')
    size: dict[str, Any] = {
        key: ceil(value / unit)
        for key, (name, unit) in _SIZES.items()
        if (value := amount(known(design, Port(vertex, "host"), name)))
    }
    if architecture:
        size["arch"] = {theirs: ours for ours, theirs in ARCHITECTURES.items()}.get(
            architecture, architecture
        )
    images = (one.file for one in vertex.entity.artifacts.values() if one.type and "Image" in roles(one.type))
    image = next(images, f"{distribution}@{version}" if distribution and version else distribution)
    return {"image": image or settings.DEFAULT, "size": size}


def public_ports(design: Reader, vertex: Vertex) -> Iterator[str]:
    for name, capability in vertex.entity.capabilities.items() if not vertex.stock else ():
        if "Public" in roles(capability.type) and (port := known(design, Port(vertex, name), "port")):
            yield f"{port}/{'udp' if known(design, Port(vertex, name), 'protocol') == 'udp' else 'tcp'}"


def volume_for(design: Reader, vertex: Vertex) -> dict[str, Any]:
    for name in ("volume_id", "snapshot_id"):
        if known(design, vertex, name):
            raise Refused(f"{name} is not supported, since a stack uses only the volumes that it has made")
    if not (size := amount(known(design, vertex, "size"))):
        raise Invalid("a volume needs a size")
    return {"size": ceil(size / (1024 * MIB))}
