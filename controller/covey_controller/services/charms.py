"""A node that is a charm, as the same resources that a Heat template would declare."""

import re

from covey_controller.services.functions import Reader
from covey_controller.services.graph import Vertex, is_hosting, roles
from covey_controller.services.topology import Topology
from covey_core.errors import Refused
from covey_core.stacks.behaviours.applications import APPLICATION, RELATION
from covey_core.stacks.types import TYPES, check_properties
from covey_formats.tosca.evaluation import has_call, plain


def deploy_charm(topology: Topology, vertex: Vertex) -> None:
    """It is asked for only now, since its config may come from attributes."""
    run, edges, reader = topology.run, topology.edges(vertex), Reader(topology, is_live=True, turn=vertex)
    given = {name: reader.read(vertex, name) for name in TYPES[APPLICATION].properties}
    given["config"] = {key: value for key, value in (given["config"] or {}).items() if not has_call(value)}
    own_name = re.sub(r"[^a-z0-9]+", "-", vertex.path.lower().replace(".", "-n")).strip("-")
    given |= {"name": given["name"] or own_name, "to": []}
    for host in (topology.target_of(edge) for edge in edges if is_hosting(edge.requirement)):
        if not host.site:
            raise Refused(f'a charm needs a machine, and its host "{host.path}" has none')
        given["to"].append(host.site.id)
    known = {name: plain(value) for name, value in given.items() if not has_call(value)}
    properties, requires = check_properties(TYPES[APPLICATION], known), vertex.part.record.requires
    charm = vertex.charm = run.want(f"{vertex.path}:charm", "", APPLICATION, properties, requires, False)
    vertex.part.amend(requires=(*requires, charm.id))
    run.drive(charm)
    vertex.part.amend(physical=charm.record.physical)
    for edge in (edge for edge in edges if "Integrates" in roles(edge.entity.type)):
        if not (other := topology.target_of(edge).charm):
            raise Refused(f'"{edge.target.path}" is not a charm of this service')
        endpoints = [
            ":".join(filter(None, (end.record.physical, reader.read(edge, key))))
            for end, key in ((charm, "source_endpoint"), (other, "target_endpoint"))
        ]
        ends = charm.id, other.id
        run.drive(run.want(f"{edge.path}:relation", "", RELATION, {"endpoints": endpoints}, ends, False))
