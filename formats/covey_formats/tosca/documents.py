"""A service's files, and the names that each can see through its imports."""

import re
from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import get_args

import yaml

from covey_core import limits
from covey_core.errors import Invalid, suggest
from covey_formats.tosca.grammar import find, keys_of, listed, named, string, unknown
from covey_formats.tosca.model import COMMON, Function, Schema, Sort, Type, primitives
from covey_formats.tosca.scalars import SIMPLE_UNITS
from covey_formats.tosca.sources import URL, Source, beside, decode, local_path
from covey_formats.yaml_file import Entry, read_yaml

SORTS: tuple[Sort, ...] = get_args(Sort)
_VERSIONS = ("tosca_2_0", *(f"tosca_simple_yaml_1_{minor}" for minor in range(4)))
_SPELLINGS = {"tosca_simple_yaml_1_0_0": "tosca_simple_yaml_1_0"} | {
    f"http://docs.oasis-open.org/tosca/ns/simple/yaml/1.{minor}": f"tosca_simple_yaml_1_{minor}"
    for minor in range(4)
}
_PROFILE = re.compile(r"""^profile:[ \t]*["']?([^\s"']+)""", re.MULTILINE)
_CONTAINER = "tosca.capabilities.Container", "tosca:Container", "Container"
_NORMATIVE, _COVEY = "(normative types)", "(Covey's types)"
_BUILT_IN = {_NORMATIVE: "normative.yaml", _COVEY: "covey.yaml"}
_PROFILES = {
    "org.oasis-open.simple:2.0": _NORMATIVE,  # as OASIS publishes it
    "org.oasis-open.tosca.simple:2.0": _NORMATIVE,  # as the specification spells it
    "covey:1.0": _COVEY,
}


_MODERN = COMMON | primitives("bytes nil scalar")
_SIMPLE = (COMMON | primitives("range") | {"null": _MODERN["nil"]}) | {
    name: Type("data", name, primitive="scalar", units={unit: Fraction(by) for unit, by in units.items()})
    for name, units in SIMPLE_UNITS.items()
}


class TooMuch(Exception):
    """A limit on the whole service. It is not `Invalid`, after which reading goes on."""


class _Elsewhere(Exception):
    """An import that may well be right, but is not at hand."""

    def __init__(self, feature: str, way_out: str) -> None:
        self.feature, self.way_out = feature, way_out


class Document:
    def __init__(self, root: Entry, version: str, library: "Library") -> None:
        self.root = root
        self.version = version
        self.simple = version != "tosca_2_0"
        self.library = library
        self.own: list[tuple[Type, Entry]] = []
        self.types: dict[Sort, dict[str, Type]] = {sort: {} for sort in SORTS}
        self.functions: dict[str, Function] = {}
        self.repositories: dict[str, str] = {}
        self.whole = True
        """Once an import has failed, the types that it would have brought are not reported too."""

    @property
    def service_template(self) -> Entry:
        return self.root["topology_template" if self.simple else "service_template"]

    def check(self, entry: Entry, construct: str) -> Entry:
        """Refuses keys that the construct does not have in this version."""
        keys = keys_of(construct, self.simple)
        for key, child in list(entry.mapping().items()):
            if key not in keys:
                if key in keys_of(construct, not self.simple):
                    other = "TOSCA 2.0" if self.simple else "the Simple Profile"
                    child.report(f"this key belongs to {other}, and the file is {self.version}")
                else:
                    child.report(f"unknown key{suggest(key, keys)}")
            elif keys[key] == "+" and self.library.standard:
                child.report("this is an extension of Covey's, not standard TOSCA")
            elif self.simple and not child:  # there, an empty key is as good as none
                del entry.mapping()[key]
            elif key == "description" and child and child.text():
                string(child)
            elif key == "metadata":
                for value in child.mapping().values():
                    if not value:
                        value.report("a value is required")
        return entry

    def lookup(self, sort: Sort, name: str) -> Type | None:
        if sort == "capability" and name in _CONTAINER and self.version.endswith(("1_0", "1_1")):
            name = "tosca.capabilities.Compute"  # what 1.2 renamed it to, as the type of a host
        built_in = (_SIMPLE if self.simple else _MODERN) if sort == "data" else {}
        kind = self.types[sort].get(name) or built_in.get(name)
        return kind or (self.library.simple_types.get((sort, name)) if self.simple else None)

    def type(self, entry: Entry, *sorts: Sort) -> Type | None:
        name = string(entry)
        for sort in sorts:
            if kind := self.lookup(sort, name):
                break
        if kind and not kind.partial:
            return kind
        self.library.misses += "data" not in sorts  # a value of an unknown type is only left unchecked
        if kind:
            return None
        if "data" in sorts and name in _SIMPLE:
            entry.report(f'"{name}" is built into the Simple Profile only; in TOSCA 2.0, define it')
        elif name and self.whole:
            known = [*(COMMON if "data" in sorts else ()), *(n for sort in sorts for n in self.types[sort])]
            unknown(entry, f"{' or '.join(sorts)} type", name, known)
        return None

    def tolerate(self, entry: Entry, problem: str) -> None:
        self.library.tolerate(entry, problem, self.simple)


class Library:
    """Reads each file once, however often it is imported."""

    def __init__(self, source: Source, standard: bool) -> None:
        self.standard = standard
        self.documents: dict[str, Document] = {}
        self.simple_types: dict[tuple[Sort, str], Type] = {}
        """A Simple Profile file may use a type that another file of the service imported."""
        self.later: list[Callable[[], object]] = []
        """Checks of values, which need every type to be whole."""
        self.unmet: list[str] = []
        self.told: set[Entry] = set()
        self.spent = 0
        self.depth = 0
        """Of the value that is being read."""
        self.misses = 0
        """How often a type was wanted and not found."""
        self._source = source
        self._open: list[str] = []
        self._profiles: dict[str, str] = {}
        self._bytes = self._values = 0

    @property
    def files(self) -> list[str]:
        return [name for name in self.documents if name not in _BUILT_IN]

    def spend(self, definitions: int) -> None:
        """Like an alias, an import, a parent or a type can make a small file stand for a vast one."""
        self.spent += definitions
        if self.spent > limits.TOSCA_DEFINITIONS:
            raise TooMuch(
                f"with imports and types expanded, it has over {limits.TOSCA_DEFINITIONS} definitions"
            )

    def tolerate(self, entry: Entry, problem: str, simple: bool) -> None:
        """For a breach with a plain meaning, which the Simple Profile's other tools let pass."""
        (entry.warn if simple and not self.standard else entry.report)(problem)

    def settle(self) -> None:
        while self.later:
            later, self.later = self.later, []
            for check in later:
                check()

    def read_default(self, schema: Schema) -> None:
        if given := schema.given:
            self.later.append(lambda: setattr(schema, "default", given(schema)))

    def load(self, name: str, importer: Document | None = None) -> Document:
        if name in self._open:
            raise Invalid(f"import cycle: {' imports '.join([*self._open[self._open.index(name) :], name])}")
        if name not in self.documents:
            if len(self._open) > limits.TOSCA_IMPORT_DEPTH or len(self.documents) >= limits.TOSCA_FILES:
                raise Invalid(
                    f"imports go deeper than {limits.TOSCA_IMPORT_DEPTH} levels, "
                    f"or to more than {limits.TOSCA_FILES} files"
                )
            own = _BUILT_IN.get(name)
            data = Path(__file__).with_name(own).read_bytes() if own else self._source.read(name)
            self._bytes += len(data)
            if self._bytes > limits.INCLUDED_BYTES:
                raise TooMuch(f"the files come to more than {limits.INCLUDED_BYTES // limits.MIB} MiB")
            self._open.append(name)
            try:
                self.documents[name] = self._parse(name, data, importer)
            finally:
                self._open.pop()
        return self.documents[name]

    def _parse(self, name: str, data: bytes, importer: Document | None) -> Document:
        root = read_yaml(name, data)
        self._values += _inspect(name, root.node)
        if self._values > 2 * limits.YAML_NODES:
            raise TooMuch(f"with aliases expanded, the files have more than {2 * limits.YAML_NODES} values")
        written = root["tosca_definitions_version"]
        if importer and importer.simple and root.is_mapping and not written:
            importer.tolerate(
                written, f"this is required; taken to be {importer.version}, like its importer's"
            )
            version = importer.version
        else:
            version = _SPELLINGS.get(written.text(), written.text())
        if version not in _VERSIONS:
            written.report(f'"{version}" is not supported; choose from {", ".join(_VERSIONS)}')
            return Document(Entry(name, "", None, 1, faulty=True), _VERSIONS[0], self)
        document = Document(root, version, self)
        document.check(root, "file")
        definitions = root["dsl_definitions"].mapping()
        if not document.simple:
            _check_header(root, definitions, data)
        elif name != _NORMATIVE:
            is_plain = self.standard or name == _COVEY or b"covey." not in data
            self._share(self.load(_NORMATIVE if is_plain else _COVEY), document, "")
        for key, entry in named(root["repositories"]).items():
            url = document.check(entry, "repository")["url"] if entry.is_mapping else entry
            document.repositories[key] = string(url)
        for entry in listed(root["imports"]):
            self._import(document, entry)
        document.functions |= {key: Function(f"the function ${key}") for key in named(root["functions"])}
        for sort in SORTS:
            for key, entry in named(root[f"{sort}_types"]).items():
                if key in document.types[sort] and not document.simple:
                    entry.warn("this hides an imported type of the same name; give the import a namespace")
                kind = Type(sort, key)
                document.own.append((kind, entry))
                if document.simple:
                    self.simple_types[sort, key] = kind
                document.types[sort] |= dict.fromkeys(
                    _short_names(key) if name == _NORMATIVE else [key], kind
                )
        return document

    def _import(self, document: Document, entry: Entry) -> None:
        key, prefix = ("file", "namespace_prefix") if document.simple else ("url", "namespace")
        if document.simple and entry.is_mapping and len(entry.mapping()) == 1 and not entry[key]:
            (entry,) = entry.mapping().values()  # 1.0 gives each import a name
        if not entry.is_mapping:
            entry = entry.holding({key: entry})
        document.check(entry, "import")
        try:
            if not entry["profile"]:
                name = _locate(document, entry[key], entry["repository"])
            elif entry[key] or entry["repository"]:
                raise Invalid("an import has either a profile, or a url and perhaps a repository")
            else:
                name = self._profile(document, string(entry["profile"]))
            if name:
                self._share(
                    self.load(name, document), document, f"{string(entry[prefix])}:" if entry[prefix] else ""
                )
        except _Elsewhere as elsewhere:
            entry.warn(f"not checked, nor is whatever uses its types: {elsewhere.way_out}")
            self.unmet.append(entry.needs(elsewhere.feature))
            document.whole = False
        except Invalid as error:
            entry.report(str(error))
            document.whole = False

    def _profile(self, document: Document, profile: str) -> str:
        neighbours = self._source.neighbours(document.root.file)
        self.spend(1_000 + 10 * len(neighbours))
        for name in neighbours[: limits.TOSCA_FILES]:
            if name not in self._profiles:
                self.spend(len(data := self._source.read(name)) // 32)
                declared = _PROFILE.search(decode(data))
                self._profiles[name] = declared[1] if declared else ""
            if self._profiles[name] == profile:
                return name
        if profile in _PROFILES and not (self.standard and _PROFILES[profile] == _COVEY):
            return _PROFILES[profile]
        known = sorted({*filter(None, self._profiles.values()), *_PROFILES})
        if profile in known:
            raise Invalid(f'the profile "{profile}" is an extension of Covey\'s, not standard TOSCA')
        raise _Elsewhere(
            f'the profile "{profile}"',
            f"put the file that declares it beside this one, or{suggest(profile, known)[1:]}",
        )

    def _share(self, source: Document, target: Document, prefix: str) -> None:
        self.spend(sum(map(len, source.types.values())) + len(source.functions) + len(source.repositories))
        target.whole &= source.whole and not source.root.faulty
        for sort, types in source.types.items():
            target.types[sort] |= {prefix + name: kind for name, kind in types.items()}
        target.functions |= {prefix + name: entry for name, entry in source.functions.items()}
        target.repositories = {
            prefix + n: url for n, url in source.repositories.items()
        } | target.repositories


def _locate(document: Document, written: Entry, repository: Entry) -> str:
    url = string(written)
    if repository and URL.match(url):
        raise Invalid("with a repository, the url must be a path within it")
    if repository:
        if not (base := find(repository, "repository", document.repositories)):
            return ""
        url = f"{base.rstrip('/')}/{url.lstrip('/')}"
    if (path := local_path(url)) is None:
        raise _Elsewhere(f'the fetching of "{url}"', "save the file, and import it by its path")
    return path and beside(document.root.file, path)


def _short_names(name: str) -> Iterator[str]:
    """A normative type also goes by its shorthand name, with or without "tosca:"."""
    yield name
    short = name.split(".", 2)[2]
    for each in {
        short,
        re.sub(r"^(network|Storage|node\.lifecycle|relationship|Implementation)\.", "", short),
    }:
        yield from (each, f"tosca:{each}")
    if short.startswith("Storage."):  # its name before 1.2
        yield name.replace("Storage.", "", 1)


def _check_header(root: Entry, definitions: dict[str, Entry], data: bytes) -> None:
    if next(iter(root.mapping())) != "tosca_definitions_version":
        root["tosca_definitions_version"].report("this must be the first key of the file")
    if root["profile"] and string(root["profile"]) and root["service_template"]:
        root["service_template"].report("a file that declares a profile cannot have a service template")
    lines = decode(data).splitlines() if definitions else []
    for entry in definitions.values():
        mark = entry.node and entry.node.start_mark
        if mark and "&" not in "".join(lines[mark.line : mark.line + 1])[mark.column :]:
            entry.report("a DSL definition needs an anchor, as in NAME: &NAME")


def _inspect(file: str, node: yaml.Node | None) -> int:
    """Counts values. Refuses repeated keys and local tags, which would otherwise be lost without a word."""
    values = 1
    if node and node.tag.startswith("!") and node.tag != "!":
        Entry(file, "", node, node.start_mark.line + 1).report(f'the tag "{node.tag}" is not supported')
    if isinstance(node, yaml.SequenceNode):
        values += sum(_inspect(file, item) for item in node.value)
    elif isinstance(node, yaml.MappingNode):
        lines: dict[str, int] = {}
        for key, value in node.value:
            if isinstance(key.value, str) and key.value != "<<":
                line = key.start_mark.line + 1
                if key.value in lines:
                    Entry(file, key.value, key, line).report(f"line {lines[key.value]} has the same key")
                lines[key.value] = line
            values += _inspect(file, key) + _inspect(file, value)
    return values
