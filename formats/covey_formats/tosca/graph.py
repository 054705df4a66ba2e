"""A service's topology as Mermaid or DOT. What a deployment has yet to find is dashed."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from covey_formats.tosca.evaluation import spell
from covey_formats.tosca.model import Service


class _Box(NamedTuple):
    id: str
    lines: list[str]
    open: bool


class _Arrow(NamedTuple):
    source: str
    target: str
    label: str
    open: bool


def mermaid(service: Service) -> str:
    def quote(*lines: str) -> str:
        safe = (
            "".join(c if c.isalnum() or c in " ._-:()" else f"#{ord(c)};" for c in line) for line in lines
        )
        return f'"{"<br/>".join(safe)}"'

    lines = ["flowchart TD", "classDef open stroke-dasharray: 5 5"]
    for part in _parts(service):
        if isinstance(part, _Box):
            lines.append(f"{part.id}[{quote(*part.lines)}]{':::open' if part.open else ''}")
        else:
            lines.append(f"{part.source} {'-.->' if part.open else '-->'}|{quote(part.label)}| {part.target}")
    return "\n  ".join(lines) + "\n"


def dot(service: Service) -> str:
    def quote(*lines: str) -> str:
        safe = (" ".join(line.split()).replace("\\", "\\\\").replace('"', '\\"') for line in lines)
        return '"' + "\\n".join(safe) + '"'

    lines = ["digraph {", "node [shape=box];"]
    for part in _parts(service):
        style = ", style=dashed" if part.open else ""
        if isinstance(part, _Box):
            lines.append(f"{part.id} [label={quote(*part.lines)}{style}];")
        else:
            lines.append(f"{part.source} -> {part.target} [label={quote(part.label)}{style}];")
    return "\n  ".join(lines) + "\n}\n"


def _parts(service: Service) -> Iterator[_Box | _Arrow]:
    unchecked = [name for name, sort in service.unchecked.items() if sort == "node"]
    ids = {name: f"n{number}" for number, name in enumerate([*service.nodes, *unchecked])}
    for name in unchecked:
        yield _Box(ids[name], [name, "(its type is not at hand, so its requirements are not drawn)"], False)
    for name, node in service.nodes.items():
        notes = ["(selected)"] if node.selected else ["(substituted)"] if node.substituted else []
        yield _Box(ids[name], [name + _times(node.count), node.type.name, *notes], bool(notes))
    for name, node in service.nodes.items():
        for number, each in enumerate(node.requirements):
            target = ids.get(each.target, f"{ids[name]}_{number}")
            if not each.target:
                wanted = each.node or each.capability
                yield _Box(target, ["dangling", wanted.name if wanted else "any node"], True)
            label = each.name + _times(each.count) + (" (optional)" if each.optional else "")
            yield _Arrow(ids[name], target, label, not each.target)


def _times(count: Any) -> str:
    return "" if count == 1 else f" x {spell(count)}"
