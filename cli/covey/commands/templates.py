"""Commands about templates and the resource types that they use."""

import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec

from covey.commands.command import TABULAR, Args, argument, command, named, pairs, repeated
from covey.commands.output import show, table
from covey_core.errors import NotFound, suggest
from covey_core.stacks.schema import Attribute, Offering, Property, ResourceType

ENV = repeated("--env", help="an environment file for the template; later ones win", metavar="FILE")
PARAM = pairs("--param", help="a value for one of the template's parameters", metavar="NAME=VALUE")
AGAINST = argument(
    "--against",
    help="use the resource types of that controller, and the cloud of its current model",
    type=named,
    metavar="CONTROLLER[:MODEL]",
)


async def offering_of(reference: str) -> Offering:
    from covey.client import open_model
    from covey.client.templates import Templates

    async with open_model(reference if ":" in reference else f"{reference}:") as model:
        return await Templates(model).offering()


@command(
    argument("file", help="a HOT or CloudFormation template"),
    argument(
        "--to", help="a template version; hot for the newest HOT; or cfn", required=True, metavar="VERSION"
    ),
    ENV,
    example="cluster.yaml --to hot",
)
async def convert(args: Args) -> None:
    from covey_formats.heat import conversion, gathering

    library = gathering.open_library(Path(args.file), map(Path, args.env))
    sys.stdout.buffer.write(conversion.convert(library, args.to).encode())  # UTF-8, whatever the locale


@command(AGAINST, TABULAR)
async def resource_types(args: Args) -> None:
    types = await _types(args)
    rows = [(name, kind.needs, kind.description) for name, kind in sorted(types.items())]
    show(types, args.format, lambda: table(("Type", "Needs", "Description"), rows))


@command(argument("type", help="its name"), AGAINST, TABULAR, example="OS::Nova::Server")
async def show_resource_type(args: Args) -> None:
    types = await _types(args)
    if args.type not in types:
        raise NotFound(f'there is no resource type "{args.type}"{suggest(args.type, types)}')
    show(types[args.type], args.format, lambda: _spell(types[args.type]))


async def _types(args: Args) -> Mapping[str, ResourceType]:
    from covey_formats.heat.plugins import all_types

    return (await offering_of(args.against)).types if args.against else all_types()


def _spell(kind: ResourceType) -> str:
    sections = {
        "Property": list(_rows(kind.properties)),
        "Update policy": list(_rows(kind.update_policy)),
        "Attribute": [_row(name, attribute, []) for name, attribute in kind.attributes.items()],
    }
    heading = f"{kind.name}: {kind.description}" + (f" (needs {kind.needs})" if kind.needs else "")
    tables = (table((title, "Type", "Since", "Notes"), rows) for title, rows in sections.items() if rows)
    return "\n\n".join((heading, *tables))


def _rows(schema: Mapping[str, Property], above: str = "") -> Iterator[tuple[str, ...]]:
    for name, rule in schema.items():
        notes = {
            f"the old name of {rule.renamed}": rule.renamed,
            "required": rule.required,
            f"default {msgspec.json.encode(rule.default).decode()}": rule.default is not None,
            "a change replaces the resource": rule.replaces,
            **dict.fromkeys(map(str, rule.constraints), True),
        }
        yield _row(above + name, rule, [note for note, applies in notes.items() if applies])
        yield from _rows(rule.schema or {}, f"{above}{name}.")


def _row(name: str, rule: Property | Attribute, notes: list[str]) -> tuple[str, ...]:
    if not rule.supported:
        return name, "", "", "not supported"
    return name, rule.type, rule.since, "; ".join([*notes, f"needs {rule.needs}"] if rule.needs else notes)
