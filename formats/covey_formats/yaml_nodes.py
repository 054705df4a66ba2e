"""Bytes to YAML nodes, within the limits.

PyYAML's own composer recurses without bound, and refuses an anchor that is defined again, which YAML allows.
"""

from collections.abc import Iterator
from typing import cast

import yaml

from covey_core import limits
from covey_core.errors import Invalid, suggest
from covey_formats.problems import Problem

_RESOLVER = yaml.resolver.Resolver()
_CHARACTERS_A_VALUE = 64
_HINTS = {
    b"\n\t": "; indent with spaces, not tabs",
    b"\xc2\xa0": "; look for a non-breaking space",
    b"```": "; look for a Markdown fence",
}


def compose(file: str, data: bytes) -> list[yaml.Node]:
    """One node for each document. The `Invalid` that it raises holds a `Problem`."""
    if len(data) > limits.YAML_BYTES:
        raise Invalid(Problem(file, 0, "", f"the file is larger than {limits.YAML_BYTES // limits.MIB} MiB"))
    try:
        return list(_Composer(yaml.parse(data, yaml.CSafeLoader)).documents())
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hints = "".join(hint for unseen, hint in _HINTS.items() if unseen in data)
        message = f"{error.context or 'invalid YAML'}: {error.problem}{hints}"
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        message = f"{error.reason}; save the file as UTF-8"
    raise Invalid(Problem(file, line, "", message))


class _Composer:
    def __init__(self, events: Iterator[yaml.Event]) -> None:
        self._events = events
        self._size = 0
        self._anchors: dict[str, tuple[yaml.Node, int, int]] = {}
        """Each with its size and height, so that an alias counts as all that it stands for."""

    def documents(self) -> Iterator[yaml.Node]:
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                self._anchors.clear()
                yield self._node(event, 0)[0]

    def _node(self, event: yaml.NodeEvent, depth: int) -> tuple[yaml.Node, int]:
        """With its height."""
        if isinstance(event, yaml.AliasEvent):
            name = str(event.anchor)
            if name not in self._anchors:
                raise _error(event, f'no anchor "{name}" comes before this{suggest(name, self._anchors)}')
            node, size, height = self._anchors[name]
            self._count(event, size, depth + height)
            return node, height
        size_before = self._size
        if isinstance(event, yaml.ScalarEvent):
            self._count(event, 1 + len(event.value) // _CHARACTERS_A_VALUE, depth)
            tag = event.tag or _RESOLVER.resolve(yaml.ScalarNode, event.value, event.implicit)
            node, height = yaml.ScalarNode(tag, event.value, _mark(event), style=event.style), 0
        else:
            node, height = self._collection(event, depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = node, self._size - size_before, height
        return node, height

    def _collection(self, start: yaml.NodeEvent, depth: int) -> tuple[yaml.Node, int]:
        self._count(start, 1, depth)
        if start.anchor:  # an alias inside itself has no end
            self._anchors[start.anchor] = yaml.ScalarNode("", ""), limits.YAML_NODES, 0
        nodes, height = [], 0
        while isinstance(event := next(self._events), yaml.NodeEvent):
            node, below = self._node(event, depth)
            nodes.append(node)
            height = max(height, below)
        written = cast(yaml.CollectionStartEvent, start).tag or ""
        local = written if written.startswith("!") and written != "!" else ""  # such as !Join
        if isinstance(start, yaml.SequenceStartEvent):
            return yaml.SequenceNode(local or _RESOLVER.DEFAULT_SEQUENCE_TAG, nodes, _mark(start)), height + 1
        pairs = list(zip(nodes[::2], nodes[1::2], strict=True))
        return yaml.MappingNode(local or _RESOLVER.DEFAULT_MAPPING_TAG, pairs, _mark(start)), height + 1

    def _count(self, event: yaml.Event, size: int, depth: int) -> None:
        self._size += size
        if depth > limits.YAML_DEPTH or self._size > limits.YAML_NODES:
            raise _error(
                event,
                f"with its aliases expanded, the file nests deeper than {limits.YAML_DEPTH} levels "
                f"or has more than {limits.YAML_NODES} values",
            )


def _mark(event: yaml.Event) -> yaml.Mark:
    return cast(yaml.Mark, event.start_mark)


def _error(event: yaml.Event, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=_mark(event))
