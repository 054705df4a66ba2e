"""Values, read and checked against their schemas."""

import base64
from collections.abc import Iterable, Mapping
from typing import Any

import yaml

from covey_core import limits
from covey_core.errors import Invalid
from covey_formats.tosca import scalars
from covey_formats.tosca.documents import Document
from covey_formats.tosca.evaluation import evaluate, spell
from covey_formats.tosca.expressions import read_call, read_data, read_key
from covey_formats.tosca.grammar import find, literal
from covey_formats.tosca.model import UNBOUNDED, Schema, Type, Values
from covey_formats.yaml_file import Entry

_PLAIN: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "float": (int, float),
    "boolean": (bool,),
    "nil": (type(None),),
    "bytes": (str,),
}


def read_value(document: Document, entry: Entry, *schemas: Schema | None) -> Any:
    """The value must fit every schema given, and takes the type of the first that has one."""
    given = [schema for schema in schemas if schema]
    kind = next((schema.type for schema in given if schema.type), None)
    if call := read_call(document, entry):
        call.expected = kind
        return call
    if kind and kind.schema:
        given.append(kind.schema)
    document.library.depth += 1
    try:
        if document.library.depth > limits.YAML_DEPTH:
            raise Invalid(
                f"with the defaults of its type, the value nests deeper than {limits.YAML_DEPTH} levels"
            )
        value = _typed(document, entry, kind, given) if kind else read_data(document, entry)
        size = len(value) if isinstance(value, list | dict) else 0
        document.library.spend(sum(schema.effort for schema in given) * (1 + size // 4))
        if not entry.faulty:
            _obey(value, (rule for schema in given for rule in schema.rules))
    except Invalid as error:
        entry.report(str(error))
        return None
    finally:
        document.library.depth -= 1
    return value


def assign(
    document: Document, section: Entry, schemas: Mapping[str, Schema], what: str, complete: bool = False
) -> Values:
    """What the section gives, without the defaults."""
    document.library.spend(len(schemas))
    values = {}
    for name, entry in section.mapping().items():
        if not (schema := find(entry, what, schemas, name)):
            continue
        if schema.fixed:
            entry.report("its definition fixes its value")
        if what == "attribute" and document.simple and entry.is_mapping and entry["description"]:
            entry = entry["value"]  # noqa: PLW2901 (the long notation)
        if entry or not document.simple or schema.required:
            values[name] = read_value(document, entry, schema)
    if complete:
        for name, schema in schemas.items():
            if schema.required and not schema.given and name not in values:
                section.report(f'the {what} "{name}" is required')
    return values


def defaults(schemas: Mapping[str, Schema]) -> Values:
    return {name: schema.default for name, schema in schemas.items() if schema.given}


def read_range(entry: Entry) -> tuple[int, float]:
    bounds = [literal(item) for item in entry.items()]
    if len(bounds) == 2:
        low, high = bounds[0], UNBOUNDED if bounds[1] == "UNBOUNDED" else bounds[1]
        if type(low) is int and (type(high) is int or high is UNBOUNDED) and low <= high:
            return low, high
    entry.report("expected two whole numbers in order, of which the second may be UNBOUNDED")
    return 0, UNBOUNDED


def _obey(value: Any, rules: Iterable[Any]) -> None:
    for rule in rules:
        if evaluate(rule, value) is False:
            raise Invalid(f"{spell(value)} does not satisfy {spell(rule)}")


def _typed(document: Document, entry: Entry, kind: Type, schemas: list[Schema]) -> Any:
    primitive = kind.primitive
    fits = entry.is_list if primitive in ("list", "range") else entry.is_mapping == (primitive in ("map", ""))
    if (
        not fits
        or (entry.is_list and primitive not in ("list", "range"))
        or not (entry or primitive == "nil")
    ):
        raise _mismatch(document, entry, kind)
    if not primitive:
        given = assign(document, entry, kind.properties, "property", complete=True)
        # Defaults are read afresh: their turn may not have come, and each use counts against the limits.
        implied = {n: s.given(s) for n, s in kind.properties.items() if s.given and n not in given}
        document.library.spend(10 * len(implied))
        return given | implied
    if primitive == "list":
        return [read_value(document, item, *(each.entries for each in schemas)) for item in entry.items()]
    if primitive == "map":
        return dict(_pair(document, key, item, schemas) for key, item in entry.mapping().items())
    if primitive == "range":
        return list(read_range(entry))
    if parse := scalars.parser_of(kind, document.simple):
        ordered = parse(entry.text())
        if primitive == "scalar":
            number = scalars.split_scalar(ordered.text)[0]
            if kind.magnitude:
                read_value(document, _written(entry, number), Schema(kind.magnitude))
        return ordered
    if primitive == "boolean" and document.simple and entry.kind == "bool":
        return entry.boolean()
    value = read_data(document, entry)
    if not isinstance(value, _PLAIN[primitive]) or isinstance(value, bool) != (primitive == "boolean"):
        raise _mismatch(document, entry, kind)
    if primitive == "bytes":
        try:
            base64.b64decode("".join(entry.text().split()), validate=True)
        except ValueError:
            raise Invalid("expected bytes in base64") from None
    return value


def _pair(document: Document, key: str, item: Entry, schemas: list[Schema]) -> tuple[str, Any]:
    keys = [schema.keys for schema in schemas if schema.keys]
    if keys:
        quoted = any(each.type and each.type.primitive == "string" for each in keys)
        read_value(document, _written(item, key, quoted), *keys)
    return read_key(document, key, item), read_value(document, item, *(schema.entries for schema in schemas))


def _written(place: Entry, text: str, quoted: bool = False) -> Entry:
    node = yaml.ScalarNode("tag:yaml.org,2002:str", text, style='"' if quoted else None)
    return Entry(place.file, place.path, node, place.line)


def _mismatch(document: Document, entry: Entry, kind: Type) -> Invalid:
    value = read_data(document, entry)
    hint = "; put it in quotes" if kind.primitive == "string" and isinstance(value, int | float) else ""
    return Invalid(f"expected a value of type {kind.name}, not {spell(value)}{hint}")
