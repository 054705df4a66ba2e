"""Commands on charms themselves: packing, the catalog, and resources."""

import asyncio
import shutil
from collections.abc import Mapping
from pathlib import Path

from covey.client import open_controller, open_model
from covey.client.calls import Report
from covey.commands.command import (
    APPLICATION,
    CONTROLLER,
    MODEL,
    TABULAR,
    Args,
    BadUsage,
    argument,
    command,
    count,
    listed,
    pair,
    pairs,
)
from covey.commands.output import note, printable, progress, show, table
from covey_core.documents.catalog import Listing
from covey_core.errors import Invalid


@command(
    argument("folder", help="default: the current folder", nargs="?", default=".", type=Path),
    argument(
        "-o",
        "--output",
        help="a file or folder; default: here, named as charmcraft would",
        default=".",
        type=Path,
    ),
    example="./examples/charms/hello",
)
async def pack(args: Args) -> None:
    print(await write_charm(args.folder, args.output))


async def write_charm(folder: Path, output: Path, report: Report = progress) -> Path:
    from covey.packing import archive_name, open_charm
    from covey_formats.charm import read_charm

    if folder.is_file():
        raise Invalid(f"{folder} is a file; give a charm's folder")
    try:
        archive = await asyncio.to_thread(open_charm, folder, report)
        name = archive_name(folder, read_charm(archive).name)
    except Invalid as error:
        raise Invalid(f"{folder}: {error}") from None
    output = output / name if output.is_dir() else output
    with archive, output.open("wb") as file:
        archive.seek(0)
        shutil.copyfileobj(archive, file)
    return output


@command(
    argument(
        "charm", help="a .charm file; a charm's folder, built or not; or TOSCA with substitution mappings"
    ),
    listed("--channel", help="default: latest/stable", metavar="CHANNEL"),
    argument("--revision", help="default: the next number", type=count),
    pairs("--resource", help="a file to go with it", metavar="NAME=FILE"),
    CONTROLLER,
    example="./examples/charms/db --channel edge",
)
async def publish(args: Args) -> None:
    from covey_formats.tosca.sources import is_tosca

    async with open_controller(args.controller) as controller:
        if is_tosca(Path(args.charm)):
            if args.channel or args.revision is not None or args.resource:
                raise BadUsage("--channel, --revision and --resource do not go with TOSCA")
            name = await controller.model_by_uuid("").services.publish(args.charm)
            note(f'Published "{name}"')
            return
        name, revision = await controller.publish(
            args.charm,
            channels=args.channel,
            revision=args.revision,
            resources=dict(args.resource),
            report=progress,
        )
    note(f'Published "{name}" as revision {revision}')


@command(
    argument("name", help="the charm's"),
    argument("--revision", help="default: all", type=count),
    CONTROLLER,
    example="db",
)
async def unpublish(args: Args) -> None:
    async with open_controller(args.controller) as controller:
        await controller.unpublish(args.name, revision=args.revision)


@command(
    argument("text", help="part of a name or summary", nargs="?", default=""),
    listed("--provides", help="only charms that provide this", metavar="INTERFACE"),
    listed("--requires", help="only charms that require this", metavar="INTERFACE"),
    MODEL,
    TABULAR,
    example="--provides mysql",
)
async def find(args: Args) -> None:
    async with open_model(args.model) as model:
        found = await model.charms.find(args.text, provides=args.provides, requires=args.requires)
    if found.warning:
        note(printable(f"WARNING only the catalog was searched: {found.warning}"))
    rows = [
        [one.name, one.source, ", ".join(one.channels), one.publisher, one.summary] for one in found.charms
    ]
    heading = "Name", "Source", "Channels", "Publisher", "Summary"
    show(found.charms, args.format, lambda: table(heading, rows) if rows else "No charms match.")


@command(argument("name", help="the charm's"), MODEL, TABULAR, example="web")
async def info(args: Args) -> None:
    async with open_model(args.model) as model:
        listing = await model.charms.info(args.name)
    show(listing, args.format, lambda: _describe(listing))


def _describe(charm: Listing) -> str:
    def endpoints(role: str, interfaces: Mapping[str, str]) -> list[list[str]]:
        return [
            [name, role, interface, ", ".join(charm.fits.get(name, ()))]
            for name, interface in interfaces.items()
        ]

    kind = "subordinate" if charm.subordinate else "principal"
    sections = {
        ("Name", "Source", "Kind", "Publisher", "Summary"): [
            [charm.name, charm.source, kind, charm.publisher, charm.summary]
        ],
        ("Channel", "Revision"): [[name, str(revision)] for name, revision in charm.channels.items()],
        ("Endpoint", "Role", "Interface", "Provided in the catalog by"): endpoints("provides", charm.provides)
        + endpoints("requires", charm.requires),
    }
    return "\n\n".join(table(heading, rows) for heading, rows in sections.items() if rows)


@command(APPLICATION, MODEL, TABULAR, example="web")
async def resources(args: Args) -> None:
    async with open_model(args.model) as model:
        application = await model.application(args.application)
    listing = []
    for name, filename in application.resources.items():
        entry: dict[str, object] = {"name": name, "type": "file", "path": filename}
        if file := application.charm.resources.get(name):
            origin = "upload" if file.origin.source == "local" else file.origin.source
            entry |= {
                "origin": origin,
                "revision": file.origin.revision,
                "size": file.size,
                "sha256": file.sha256,
            }
        listing.append(entry)
    rows = (
        ["-" if one.get(key) is None else one[key] for key in ("name", "path", "origin", "revision", "size")]
        for one in listing
    )
    show(
        {"resources": listing},
        args.format,
        lambda: table(("Resource", "File", "Supplied by", "Revision", "Bytes"), rows),
    )


@command(
    APPLICATION,
    argument("files", help="each resource, with its file", nargs="+", type=pair, metavar="NAME=FILE"),
    MODEL,
    example="web site=./site.tar",
)
async def attach_resource(args: Args) -> None:
    async with open_model(args.model) as model:
        await model.attach_resources(args.application, dict(args.files))
