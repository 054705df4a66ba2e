"""The explicit template that a service was in effect deployed from."""

from covey_controller.services.topology import Topology
from covey_core.errors import Invalid
from covey_formats.tosca.closure import Filling, dangling, resolved
from covey_formats.tosca.evaluation import plain


def resolved_template(topology: Topology, path: str) -> str:
    if not (scope := next((scope for scope in topology.scopes if scope.path == path), None)):
        raise Invalid(f'"{path}" is not substituted, so it has no template')
    instances = {name: topology.instances(scope, name) for name in scope.service.nodes}
    selections = {
        name: names
        for name, each in instances.items()
        if (names := [one.stock.id for one in each if one.stock and one.scope is scope])
    }
    counts = {
        name: len(each) for name, each in instances.items() if f"{path}/{name}".lstrip("/") in topology.sizes
    }
    fillings = {
        (node.name, next(n for n, one in enumerate(node.requirements) if one is requirement)): [
            [
                Filling(
                    name, edge.target.index if len(instances.get(name, ())) > 1 else None, edge.capability
                )
                for edge in topology.edges(vertex)
                for name in [edge.target.entity.name] * (edge.requirement is requirement)
            ]
            for vertex in instances[node.name]
        ]
        for node, requirement in dangling(scope.service)
    }
    given = {name: plain(value) for name, value in topology.parameters.items()} if not path else {}
    parameters = {
        name: value for name, value in given.items() if topology.run.scrub(str(value)) == str(value)
    }
    return resolved(
        scope.service, parameters, [one.entity for one in scope.found.values()], selections, counts, fillings
    )
