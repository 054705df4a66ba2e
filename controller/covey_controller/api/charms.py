"""RPCs that bring charms and resources to the controller, and look through the catalog and Charmhub."""

from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

from covey_controller import files
from covey_controller.api.access import (
    reader,
    rpc,
    superuser,
    writer,
)
from covey_controller.api.replies import decode, document, run_once
from covey_controller.calls import Call
from covey_controller.hosted import HostedModel
from covey_controller.store.shelves import Archives
from covey_core.commands import catalog
from covey_core.directives import parse_channel
from covey_core.documents.catalog import Findings
from covey_core.errors import CoveyError, NotFound, Refused, suggest
from covey_core.model_config import ModelConfig
from covey_core.names import check_name
from covey_core.records import ModelEntry, Release
from covey_core.reports.catalog import listed, search, with_fits
from covey_core.specs import CharmQuery, Origin, Publication, ResourceFile, StoredCharm
from covey_proto import client_pb2 as pb
from covey_providers.libraries import host_architecture

if TYPE_CHECKING:
    from covey_controller.charmhub import Charmhub, Download


def _shelf(call: Call, model: str) -> Archives:
    return call.runtime.model(model).archives if model else call.runtime.catalog_files


@rpc("Client.FindFile", writer)
async def find_file(call: Call, request: pb.FileChunk) -> pb.Names:
    shelf = _shelf(call, request.model)
    if not request.is_charm:
        return pb.Names(names=[request.sha256] if await shelf.has(request.sha256) else [])
    meta = await shelf.meta(request.sha256)
    return pb.Names(names=[request.sha256, meta.name] if meta else [])


@rpc("Client.UploadFile", writer)
async def upload_file(call: Call, chunks: AsyncIterator[pb.FileChunk]) -> pb.Names:
    first = await anext(chunks, pb.FileChunk())
    shelf = _shelf(call, first.model)
    await files.receive(shelf, (chunk.data async for chunk in chunks), first.sha256, first.is_charm)
    await _clear_if_gone(call, first.model, shelf)
    return await find_file(call, first)


async def _clear_if_gone(call: Call, model: str, shelf: Archives) -> None:
    if model and not call.runtime.directory.committed.get(ModelEntry, model):
        await shelf.clear()


@rpc("Client.Publish", superuser)
async def publish(call: Call, request: pb.SpecRequest) -> pb.Names:
    spec = decode(request.json, Publication)
    meta = await files.checked_meta(call.runtime.catalog_files, spec.charm)
    return await run_once(
        call, request.request_id, lambda tx: [catalog.publish(tx, spec, meta)], call.runtime.directory
    )


@rpc("Client.Unpublish", superuser)
async def unpublish(call: Call, request: pb.UnpublishRequest) -> pb.Names:
    which = request.name, request.revision if request.HasField("revision") else None
    return await run_once(
        call, request.request_id, lambda tx: catalog.unpublish(tx, *which), call.runtime.directory
    )


@rpc("Client.FetchCharm", writer)
async def fetch_charm(call: Call, request: pb.SpecRequest) -> pb.Document:
    return document(
        await bring_charm(call, call.runtime.model(request.model), decode(request.json, CharmQuery))
    )


async def bring_charm(call: Call, model: HostedModel, query: CharmQuery) -> StoredCharm:
    """The model gets its own copy, so that it depends on neither the catalog nor Charmhub."""
    check_name("charm", query.name)
    if release := catalog.find_release(call.runtime.directory.committed, query):
        charm = await _from_catalog(call, model.archives, query, release)
    elif charmhub := _charmhub(model):
        architecture = str(model.record.constraints.get("arch") or host_architecture())
        async with charmhub:
            charm = await _from_charmhub(charmhub, model.archives, query, query.architecture or architecture)
    else:
        raise _not_in_catalog(call, query.name)
    await _clear_if_gone(call, model.uuid, model.archives)
    return charm


async def _from_catalog(call: Call, shelf: Archives, query: CharmQuery, release: Release) -> StoredCharm:
    for name in (name for name, revision in query.resources.items() if revision is not None):
        raise Refused(f'the catalog keeps no revisions of resource "{name}"; give its file instead')
    origin = Origin("catalog", release.revision, parse_channel(query.channel or catalog.DEFAULT_CHANNEL))
    resources = {
        name: ResourceFile(file.sha256, file.size, Origin("catalog", channel=origin.channel))
        for name, file in release.resources.items()
        if name not in query.resources
    }
    for sha256, is_charm in [(release.sha256, True), *((file.sha256, False) for file in resources.values())]:
        if not await files.holds(shelf, sha256, is_charm):
            await files.receive(shelf, call.runtime.catalog_files.chunks(sha256), sha256, is_charm)
    return StoredCharm(release.sha256, release.name, origin, resources)


async def _from_charmhub(
    charmhub: "Charmhub", shelf: Archives, query: CharmQuery, architecture: str
) -> StoredCharm:
    async def keep(download: "Download", is_charm: bool) -> str:
        if not await files.holds(shelf, download.sha256, is_charm):
            await files.receive(shelf, charmhub.download(download), download.sha256, is_charm)
        return download.sha256

    release, resources = await charmhub.resolve(query, architecture), {}
    channel, sha256 = (
        parse_channel(query.channel) if query.channel else "",
        await keep(release.download, True),
    )
    for one in release.resources:
        if one.type == "file" and query.resources.get(one.name, one.revision) is not None:
            origin = Origin(
                "charmhub",
                one.revision,
                "" if one.name in query.resources else channel or catalog.DEFAULT_CHANNEL,
            )
            resources[one.name] = ResourceFile(await keep(one.download, False), one.download.size, origin)
    for name in {
        name for name, revision in query.resources.items() if revision is not None
    } - resources.keys():
        raise NotFound(f'charm "{query.name}" has no resource "{name}"{suggest(name, resources)}')
    return StoredCharm(sha256, query.name, Origin("charmhub", release.revision, channel), resources)


@rpc("Client.FindCharms", reader)
async def find_charms(call: Call, request: pb.FindRequest) -> pb.Document:
    directory, wanted = call.runtime.directory.committed, (request.text, request.provides, request.requires)
    found, warning = search(directory, *wanted), ""
    if charmhub := _charmhub(call.runtime.model(request.model)):
        try:
            async with charmhub:
                found += [
                    one
                    for one in await charmhub.find(*wanted)
                    if not directory.has(Release, "name", one.name)
                ]
        except CoveyError as error:
            warning = str(error)
    return document(Findings(found, warning))


@rpc("Client.CharmInfo", reader)
async def charm_info(call: Call, request: pb.NameRequest) -> pb.Document:
    directory = call.runtime.directory.committed
    listing = listed(directory, check_name("charm", request.name))
    if not listing and (charmhub := _charmhub(call.runtime.model(request.model))):
        async with charmhub:
            listing = await charmhub.info(request.name)
    if not listing:
        raise _not_in_catalog(call, request.name)
    return document(with_fits(directory, listing))


def _charmhub(model: HostedModel) -> "Charmhub | None":
    if not (url := ModelConfig(model.record.config).charmhub_url):
        return None
    from covey_controller.charmhub import Charmhub  # its HTTP library would slow every start

    return Charmhub(url)


def _not_in_catalog(call: Call, name: str) -> NotFound:
    names = {release.name for release in call.runtime.directory.committed.all(Release)}
    return NotFound(
        f'charm "{name}" not found in the catalog, and charmhub-url is empty{suggest(name, names)}'
    )
