"""Definitions of properties, attributes and parameters, each of which may refine an inherited one."""

from collections.abc import Mapping
from functools import partial

from msgspec import structs

from covey_formats.tosca.conditions import read_condition, read_constraints
from covey_formats.tosca.documents import Document
from covey_formats.tosca.expressions import read_data
from covey_formats.tosca.grammar import keys_of, listed, literal, named
from covey_formats.tosca.model import Call, Schema, Sort, Type
from covey_formats.tosca.references import check_rules
from covey_formats.tosca.values import read_value
from covey_formats.yaml_file import Entry


def read_schemas(
    document: Document, section: Entry, construct: str, inherited: Mapping[str, Schema]
) -> dict[str, Schema]:
    document.library.spend(len(inherited))
    own = named(section).items()
    return {**inherited, **{n: _definition(document, entry, construct, inherited.get(n)) for n, entry in own}}


def give(document: Document, entry: Entry, schema: Schema | None) -> Schema:
    """The schema, with that value for its default."""
    if schema and schema.fixed:
        entry.report("its definition fixes its value")
    schema = structs.replace(schema or Schema(), given=partial(read_value, document, entry))
    document.library.read_default(schema)
    return schema


def read_mapping(document: Document, path: Entry, kind: Type | None) -> Call | None:
    """The function that would read the attribute."""
    if path.is_list and len(path.items()) > 1:
        return Call("get_attribute", read_data(document, path), path, kind, document.simple)
    path.report("expected the path of an attribute, such as [SELF, address]")
    return None


def narrow(document: Document, entry: Entry, sort: Sort, inherited: Type | None) -> Type | None:
    """The type that a refinement names, or else the inherited one."""
    if entry.node is None and inherited:
        return inherited
    kind = document.type(entry, sort)
    if kind and inherited and not kind.is_a(inherited):
        entry.report(f'"{kind.name}" is not derived from "{inherited.name}", which it refines')
    return kind


def read_schema(document: Document, entry: Entry, inherited: Schema | None) -> Schema:
    """Of a collection's keys or entries, or of a function's argument."""
    entry = document.check(entry, "schema") if entry.is_mapping else entry.holding({"type": entry})
    return refine(document, entry, _typed(document, entry, inherited or Schema()))


def refine(document: Document, entry: Entry, schema: Schema) -> Schema:
    """With the rules, and schemas of keys and entries, that the definition adds."""
    schema, spent = structs.replace(schema), document.library.spent
    rules = read_constraints(document, listed(entry["constraints"]), Call("value", [], entry))
    if entry["validation"] and not document.simple:
        rules += (read_condition(document, entry["validation"]),)
    if rules:
        schema.rules += rules
        schema.effort += (document.library.spent - spent) // 4
        document.library.later.append(partial(check_rules, document.library, schema, rules))
    if entry["external-schema"]:
        entry["external-schema"].warn("not checked: Covey does not read external schemas")
    primitive = schema.type.primitive if schema.type else None
    if keys := entry["key_schema"]:
        schema.keys = read_schema(document, keys, schema.keys)
        if primitive not in ("map", None):
            keys.report("only a map has a key_schema")
        elif schema.keys.type and schema.keys.type.primitive != "string":
            keys.report("the keys of a map must be of type string, or of one derived from it")
    if entries := entry["entry_schema"]:
        schema.entries = read_schema(document, entries, schema.entries)
        if primitive not in ("list", "map", None):
            entries.report("only a list or a map has an entry_schema")
    return schema


def _typed(document: Document, entry: Entry, schema: Schema) -> Schema:
    kind = narrow(document, entry["type"], "data", schema.type)
    if kind and kind.name == "scalar" and not kind.parent:
        entry["type"].report('"scalar" is abstract; derive a type with units from it')
        kind = None
    return structs.replace(schema, type=kind)


def _definition(document: Document, entry: Entry, construct: str, inherited: Schema | None) -> Schema:
    keys = keys_of(construct, document.simple).keys()
    untyped = inherited or construct in ("parameter", "service output")
    if untyped and not (entry.is_mapping and keys & entry.mapping().keys()):
        return give(document, entry, inherited)  # the short notation, which is just a value
    document.check(entry, construct)
    schema = inherited or Schema()
    if entry["type"].node or not untyped:
        schema = _typed(document, entry, schema)
    schema = refine(document, entry, schema)
    if required := entry["required"]:
        schema.required = required.boolean()
        if not document.simple and not isinstance(literal(required), bool):
            required.report("expected true or false, in lower case and without quotes")
        elif inherited and inherited.required and not (schema.required or document.simple):
            required.report("a refinement cannot make optional what is required")
    if entry["mapping"] and construct == "service output":
        schema.default = call = read_mapping(document, entry["mapping"], schema.type)
        schema.given = lambda _: call
    elif entry["mapping"]:
        document.library.unmet.append(entry["mapping"].needs("the mapping of an input to an attribute"))
    for key in ("default", "value"):
        if entry[key] or (entry[key].node and not document.simple):
            schema = give(document, entry[key], schema)
            schema.fixed = key == "value" and not document.simple
    if inherited and schema.given is inherited.given:  # which must fit the new rules too
        document.library.read_default(schema)
    return schema
