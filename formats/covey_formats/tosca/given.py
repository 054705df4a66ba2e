"""Values that come from outside a template: parameters, what scripts report, and the inventory."""

from contextlib import suppress
from fractions import Fraction
from typing import Any

import msgspec
import yaml

from covey_core.errors import Invalid
from covey_formats.tosca import scalars
from covey_formats.tosca.documents import Document, Library
from covey_formats.tosca.evaluation import as_text, has_call, plain
from covey_formats.tosca.grammar import Spelt
from covey_formats.tosca.model import Schema, Type
from covey_formats.tosca.sources import Source
from covey_formats.tosca.values import defaults, read_value
from covey_formats.yaml_file import Entry, read_yaml

_TEXTUAL = "string", "bytes", "version", "timestamp", "scalar"
_USUAL_UNITS = [{unit: Fraction(by) for unit, by in units.items()} for units in scalars.SIMPLE_UNITS.values()]


def checked(what: str, value: Any, schema: Schema) -> Any:
    """Text is read as YAML, unless the type is one of text. Raises `Invalid` if it does not fit."""
    if has_call(value):
        return value
    is_textual = schema.type.primitive in _TEXTUAL if schema.type else isinstance(value, str)
    try:
        if is_textual and not isinstance(value, list | dict):
            node = yaml.ScalarNode("tag:yaml.org,2002:str", as_text(value), style='"')
            entry = Entry("", "", node, 0)
        else:
            entry = read_yaml(
                "", value.encode() if isinstance(value, str) else msgspec.json.encode(plain(value))
            )
        # The Simple Profile takes no text for a function.
        document = Document(
            entry, "tosca_simple_yaml_1_3", Library(Source("", str.encode, list), standard=False)
        )
        result = read_value(document, entry, schema)
    except Invalid as error:
        problem = error.args[0]
        where = getattr(problem, "path", "")
        raise Invalid(f"{what}{where and f'.{where}'}: {getattr(problem, 'message', problem)}") from None
    if has_call(result):
        raise Invalid(f"{what}: a function cannot be given here")
    return result


def typed(value: Any, schema: Schema | None) -> Any:
    """Ready to be compared, and with its type's defaults. With no type, the usual units are understood."""
    kind = schema.type if schema else None
    if isinstance(value, str | Spelt):
        with suppress(Invalid):
            return _ordered(as_text(value), kind) or value
    if not (schema and kind):
        return value
    entries = schema.entries or (kind.schema.entries if kind.schema else None)
    if isinstance(value, list) and entries:
        return [typed(item, entries) for item in value]
    if isinstance(value, dict) and (entries or kind.properties):
        whole = defaults(kind.properties) | value
        return {key: typed(item, entries or kind.properties.get(key)) for key, item in whole.items()}
    return value


def _ordered(text: str, kind: Type | None) -> Any:
    if not kind:
        unit = scalars.split_scalar(text)[1]
        return next(
            (scalars.parse_scalar(units, False, text) for units in _USUAL_UNITS if unit in units), None
        )
    if kind.primitive == "scalar":
        return scalars.parse_scalar(kind.all_units or kind.units, True, text)
    if kind.primitive == "timestamp":
        return scalars.parse_timestamp(text, spaces=True)
    return scalars.parse_version(text) if kind.primitive == "version" else None
