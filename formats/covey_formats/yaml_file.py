"""YAML that remembers where each value was written.

A scalar stays text until its reader asks for a type, so `1.10` and `2024-01-01` are never altered.
Asking for the wrong type reports a problem and, inside `all_at_once`, gives an empty value.
"""

from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import yaml

from covey_core import limits
from covey_core.errors import Invalid, nearest, suggest
from covey_formats import problems
from covey_formats.problems import Problem
from covey_formats.yaml_nodes import compose

_TAG = "tag:yaml.org,2002:"
_NUMBER_CHARACTERS = 80
Word = TypeVar("Word", bound=str)
Parsed = TypeVar("Parsed")


class Entry:
    """A value in a file. One that is absent reads as null."""

    def __init__(self, file: str, path: str, node: yaml.Node | None, line: int, faulty: bool = False) -> None:
        self.file = file
        self.path = path
        self.node = node
        self.line = line
        self.faulty = faulty
        """It could not be read and that was reported, so whatever follows from it is not."""
        self._children: dict[str, Entry] | None = None
        self._items: list[Entry] | None = None

    def __bool__(self) -> bool:
        return self.node is not None and self.kind != "null"

    def __getitem__(self, key: str) -> "Entry":
        child = self.mapping().get(key)
        return Entry(self.file, self._below(key), None, self.line, self.faulty) if child is None else child

    def error(self, problem: str) -> Invalid:
        """To raise, when reading cannot go on."""
        return Invalid(self._problem(problem))

    def report(self, problem: str) -> None:
        if not self.faulty:
            problems.report(self._problem(problem))

    def warn(self, problem: str) -> None:
        problems.warn(self._problem(problem))

    def needs(self, feature: str) -> str:
        """Warns of something valid that Covey lacks, and words it for an `unmet` list."""
        self.warn(f"needs {feature}, which Covey lacks")
        return f'{feature} ("{self.path}", at {self.file}:{self.line})'

    @property
    def kind(self) -> str:
        """The type that YAML itself would give it, such as "int" or "str"."""
        return self.node.tag.removeprefix(_TAG) if self.node else "null"

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.node, yaml.MappingNode)

    @property
    def is_list(self) -> bool:
        return isinstance(self.node, yaml.SequenceNode)

    def mapping(self) -> dict[str, "Entry"]:
        if self._children is None:
            self._children = self._read_mapping()
        return self._children

    def split_keys(self) -> "tuple[Entry, list[tuple[Entry, Entry]]]":
        """The mapping without the keys that are lists or mappings; and those, each with its value."""
        pairs = self.node.value if isinstance(self.node, yaml.MappingNode) else []
        compound = [pair for pair in pairs if not isinstance(pair[0], yaml.ScalarNode)]
        if not compound:
            return self, []
        plain = yaml.MappingNode(
            f"{_TAG}map", [pair for pair in pairs if isinstance(pair[0], yaml.ScalarNode)]
        )
        return Entry(self.file, self.path, plain, self.line, self.faulty), [
            (self._item(key), self._item(value)) for key, value in compound
        ]

    def holding(self, children: dict[str, "Entry"]) -> "Entry":
        """A mapping in this one's place, whose entries may come from several files."""
        entry = Entry(self.file, self.path, yaml.MappingNode(f"{_TAG}map", []), self.line, self.faulty)
        entry._children = children
        return entry

    def refuse_other_keys(self, known: Collection[str], problem: str = "unknown key") -> None:
        for key, entry in list(self.mapping().items()):
            if key not in known:
                entry.report(f"{problem}{suggest(key, known)}")
                if meant := nearest(key, known, cutoff=0.75):
                    self.mapping().setdefault(meant, entry)  # or it would be reported as missing too

    def items(self) -> list["Entry"]:
        if isinstance(self.node, yaml.SequenceNode):
            if self._items is None:
                self._items = [self._item(node) for node in self.node.value]
            return list(self._items)
        if self:
            self._refuse("expected a list")
        return []

    def one_or_more(self) -> list["Entry"]:
        """The items of a list, where a single value may stand for a list of one."""
        return [self] if self and not self.is_list else self.items()

    def texts(self) -> list[str]:
        return [item.text() for item in self.items()]

    def text(self, default: str | None = None) -> str:
        if self:
            return self._scalar()
        if default is None:
            self._refuse("a value is required")
        return default or ""

    def parse(self, parser: Callable[[str], Parsed], text: str | None = None) -> Parsed | None:
        """The value, or else the given text, through a parser that raises `Invalid`."""
        text = self.text() if text is None else text
        try:
            return parser(text)
        except Invalid as error:
            self.report(str(error))
            return None

    def choice(self, choices: Collection[Word], default: Word) -> Word:
        text = self.text(default)
        if text not in choices:
            self._refuse(f'"{text}" is not supported{suggest(text, choices)}')
            text = nearest(text, choices, cutoff=0) or default
        return next(choice for choice in choices if choice == text)

    def boolean(self) -> bool:
        value = yaml.constructor.SafeConstructor.bool_values.get(self.text("false").lower())
        if value is None:
            self._refuse(f'expected true or false, not "{self.text()}"')
        return bool(value)

    def integer(self) -> int:
        """Reads YAML's forms too, such as 0x1F and 0644."""
        text = self.text("0")
        if len(text) <= _NUMBER_CHARACTERS:
            with suppress(ValueError, IndexError):
                node = yaml.ScalarNode(f"{_TAG}int", text)
                return int(yaml.constructor.SafeConstructor().construct_yaml_int(node))
        self._refuse(f'expected a whole number, not "{text}"')
        return 0

    def count(self) -> int:
        number = self.integer()
        if 0 <= number < 2**31:
            return number
        self._refuse(f"expected a number from 0 to {2**31 - 1}, not {number}")
        return 0

    def _read_mapping(self) -> dict[str, "Entry"]:
        if not isinstance(self.node, yaml.MappingNode):
            if self:
                self._refuse("expected keys and values")
            return {}
        inherited: dict[str, Entry] = {}
        own: dict[str, Entry] = {}
        for key_node, node in self.node.value:
            line = key_node.start_mark.line + 1
            name = Entry(self.file, self.path, key_node, line)
            if name.kind == "merge":
                for source in reversed(Entry(self.file, self.path, node, line).one_or_more()):
                    inherited |= source.mapping()
                continue
            key = name._scalar()
            if key in own:  # Juju lets the last one win, so refusing would refuse working files
                own[key].warn(f"ignored, because line {line} has the same key")
            if not name.faulty:
                own[key] = Entry(self.file, self._below(key), node, line)
        return inherited | own

    def _item(self, node: yaml.Node) -> "Entry":
        return Entry(self.file, self.path, node, node.start_mark.line + 1)

    def _scalar(self) -> str:
        if isinstance(self.node, yaml.ScalarNode):
            return str(self.node.value)
        self._refuse("expected a single value, not a list or mapping")
        return ""

    def _refuse(self, problem: str) -> None:
        self.report(problem)
        self.faulty = True

    def _problem(self, message: str) -> Problem:
        return Problem(self.file, self.line, self.path, message)

    def _below(self, key: str) -> str:
        return f"{self.path}.{key}" if self.path else key


def misspellings(entry: Entry, meaningful: Collection[str]) -> dict[str, Entry]:
    """Each meaningful key that is absent while a key very like it is present, with that key's entry."""
    present, found = entry.mapping(), {}
    for key in (key for key in present if key not in meaningful):
        shuffled = (word for word in meaningful if sorted(word) == sorted(key))
        meant = nearest(key.lower(), meaningful, cutoff=0.85) or next(shuffled, None)
        if meant and meant not in present:
            found[meant] = present[key]
    return found


def refuse_misspellings(entry: Entry, meaningful: Collection[str]) -> None:
    """Files may carry keys of their own, so only one that is nearly a meaningful key is an error."""
    for meant, written in misspellings(entry, meaningful).items():
        harmless = meant in ("summary", "description", "optional")
        (written.warn if harmless else written.report)(f'unknown key; did you mean "{meant}"?')
        entry.mapping()[meant] = written  # or it would be reported as missing too


def read_bytes(path: Path, most: int = limits.YAML_BYTES + 1) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(most)
    except OSError as error:
        raise Invalid(f"cannot read {path}: {error.strerror}") from None


def read_documents(file: str, data: bytes) -> list[Entry]:
    """Those that are not empty; but always at least one."""
    try:
        nodes = compose(file, data)
    except Invalid as error:
        problems.report(error.args[0])
        return [Entry(file, "", None, 1, faulty=True)]
    documents = [Entry(file, "", node, node.start_mark.line + 1) for node in nodes]
    return [document for document in documents if document] or [Entry(file, "", None, 1)]


def read_yaml(file: str, data: bytes) -> Entry:
    first, *others = read_documents(file, data)
    if others:
        others[0].report("expected one YAML document, but another starts here")
    return first


def write_yaml(entries: dict[str, Entry]) -> bytes:
    """A document of the entries, each spelled as it was read."""
    pairs = [(yaml.ScalarNode(f"{_TAG}str", key), entry.node) for key, entry in entries.items() if entry.node]
    return str(yaml.serialize(yaml.MappingNode(f"{_TAG}map", pairs), allow_unicode=True)).encode()
