"""Where a diagram's boxes and arrows go, by Graphviz."""

from functools import lru_cache
from typing import Any

import pygraphviz

from covey.diagram import Thing
from covey_formats.drawing import Arrow

WIDTH, HEIGHT = 168, 56
_POINTS = 72
_CURVED_ARROWS = 300
"""Routing more would take seconds."""


def laid_out(boxes: list[Thing], arrows: list[Arrow]) -> dict[str, Any]:
    """Graphviz sees only ids, so a change of status costs nothing and moves nothing."""
    size, centres, routes = _layout(
        tuple(box.id for box in boxes), tuple((one.source, one.target) for one in arrows)
    )
    return {
        "size": size,
        "box": (WIDTH, HEIGHT),
        "boxes": [{"thing": box, "at": centres[box.id]} for box in boxes],
        "arrows": [{"arrow": arrow, "points": route} for arrow, route in zip(arrows, routes, strict=True)],
    }


@lru_cache(maxsize=16)
def _layout(
    ids: tuple[str, ...], pairs: tuple[tuple[str, str], ...]
) -> tuple[Any, dict[str, Any], list[Any]]:
    if not ids:
        return (0, 0), {}, []
    splines = "spline" if len(pairs) <= _CURVED_ARROWS else "line"
    graph = pygraphviz.AGraph(directed=True, strict=False, nodesep=0.3, ranksep=0.8, splines=splines)
    graph.graph_attr.update(pack=24, packmode="array_t", nslimit=2, mclimit=0.5)
    graph.node_attr.update(
        shape="box", fixedsize=True, label="", width=WIDTH / _POINTS, height=HEIGHT / _POINTS
    )
    graph.add_nodes_from(ids)
    for number, (source, target) in enumerate(pairs):
        graph.add_edge(source, target, str(number), arrowhead="none")
    graph.layout("dot")
    _, _, width, height = map(float, graph.graph_attr["bb"].split(","))

    def points(text: str) -> list[tuple[float, float]]:
        return [(float(x), height - float(y)) for x, y in (point.split(",") for point in text.split())]

    centres = {id: points(graph.get_node(id).attr["pos"])[0] for id in ids}
    routes = [points(graph.get_edge(*pair, str(number)).attr["pos"]) for number, pair in enumerate(pairs)]
    return (width, height), centres, routes
