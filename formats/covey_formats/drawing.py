"""Boxes and arrows, as Mermaid or DOT."""

from collections.abc import Iterable

from msgspec import Struct


class Box(Struct, frozen=True):
    id: str
    lines: list[str]
    open: bool = False
    """It is drawn dashed."""


class Arrow(Struct, frozen=True):
    source: str
    target: str
    label: str = ""
    open: bool = False


def mermaid(parts: Iterable[Box | Arrow]) -> str:
    def quote(*lines: str) -> str:
        safe = (
            "".join(c if c.isalnum() or c in " ._-:()" else f"#{ord(c)};" for c in line) for line in lines
        )
        return f'"{"<br/>".join(safe)}"'

    lines = ["flowchart TD", "classDef open stroke-dasharray: 5 5"]
    for part in parts:
        if isinstance(part, Box):
            lines.append(f"{part.id}[{quote(*part.lines)}]{':::open' if part.open else ''}")
        else:
            label = part.label and f"|{quote(part.label)}|"
            lines.append(f"{part.source} {'-.->' if part.open else '-->'}{label} {part.target}")
    return "\n  ".join(lines) + "\n"


def dot(parts: Iterable[Box | Arrow]) -> str:
    def quote(*lines: str) -> str:
        safe = (" ".join(line.split()).replace("\\", "\\\\").replace('"', '\\"') for line in lines)
        return '"' + "\\n".join(safe) + '"'

    lines = ["digraph {", "node [shape=box];"]
    for part in parts:
        style = ", style=dashed" if part.open else ""
        if isinstance(part, Box):
            lines.append(f"{part.id} [label={quote(*part.lines)}{style}];")
        else:
            lines.append(f"{part.source} -> {part.target} [label={quote(part.label)}{style}];")
    return "\n  ".join(lines) + "\n}\n"
