"""Getting charms and resources to the controller: from this host, the catalog or Charmhub."""

import asyncio
import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO

from msgspec.structs import replace

from covey.client.calls import FILE_SECONDS, Calls, Report, quiet, spec_request
from covey_core import limits
from covey_core.charm import Base
from covey_core.documents.catalog import Findings, Listing
from covey_core.errors import Invalid
from covey_core.specs import CharmQuery, Origin, ResourceFile, StoredCharm
from covey_proto import client_pb2 as pb


def is_path(charm: Path | str) -> bool:
    if (
        isinstance(charm, Path)
        or "/" in charm
        or charm.startswith(".")
        or charm.endswith((".charm", ".yaml", ".yml", ".json", ".template"))
    ):
        return True
    if any(os.path.exists(f"{charm}/{name}.yaml") for name in ("metadata", "charmcraft", "bundle")):
        raise Invalid(
            f'"{charm}" is ambiguous: say ./{charm} for the folder, or ch:{charm} for the published charm'
        )
    return False


class Charms:
    def __init__(self, calls: Calls) -> None:
        self._calls = calls

    async def get(
        self,
        charm: Path | str,
        *,
        channel: str = "",
        revision: int | None = None,
        base: str = "",
        architecture: str = "",
        resources: Mapping[str, Path | str | int] = {},
        report: Report = quiet,
    ) -> StoredCharm:
        """Takes a name, a .charm file, a built folder, or a source folder, which it packs.

        Each resource is a file, or a revision in Charmhub.
        """
        pinned = {name: source if isinstance(source, int) else None for name, source in resources.items()}
        files = await self.upload_resources(
            {name: s for name, s in resources.items() if not isinstance(s, int)}
        )
        if not is_path(charm):
            name = str(charm).removeprefix("ch:")
            query = CharmQuery(
                name, channel, revision, Base.parse(base) if base else None, architecture, pinned
            )
            stored = await self._calls.read(
                self._calls.stub.FetchCharm, spec_request(query), StoredCharm, FILE_SECONDS
            )
        elif channel or revision is not None or len(files) < len(resources):
            raise Invalid(f"{charm} is a local charm, which has neither channels nor revisions")
        else:
            stored = await self._upload_charm(Path(charm), report)
        return replace(stored, resources=stored.resources | files)

    async def find(
        self, text: str = "", *, provides: Sequence[str] = (), requires: Sequence[str] = ()
    ) -> Findings:
        """The catalog's charms, then Charmhub's, that have all these interfaces."""
        request = pb.FindRequest(text=text, provides=provides, requires=requires)
        return await self._calls.read(self._calls.stub.FindCharms, request, Findings)

    async def info(self, name: str) -> Listing:
        return await self._calls.read(
            self._calls.stub.CharmInfo, pb.NameRequest(name=name.removeprefix("ch:")), Listing
        )

    async def upload_resources(self, paths: Mapping[str, Path | str]) -> dict[str, ResourceFile]:
        files = {}
        for name, path in paths.items():
            if not os.path.isfile(path):
                raise Invalid(f'resource "{name}": {path} is not a file')
            if (size := os.path.getsize(path)) > limits.ARCHIVE_BYTES:
                raise Invalid(f'resource "{name}" is larger than {limits.ARCHIVE_BYTES // limits.MIB} MiB')
            with open(path, "rb") as file:
                (sha256,) = await self._upload(file, is_charm=False)
            files[name] = ResourceFile(sha256, size, _local(path))
        return files

    async def _upload_charm(self, path: Path, report: Report) -> StoredCharm:
        from covey.packing import open_charm

        try:
            with await asyncio.to_thread(open_charm, path, report) as archive:
                sha256, name = await self._upload(archive, is_charm=True)
        except Invalid as error:
            raise Invalid(f"{path}: {error}") from None
        return StoredCharm(sha256, name, _local(path))

    async def _upload(self, file: IO[bytes], is_charm: bool) -> list[str]:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
        header = pb.FileChunk(model=self._calls.model, sha256=sha256, is_charm=is_charm)

        def chunks() -> Iterator[pb.FileChunk]:
            file.seek(0)
            yield header
            while data := file.read(limits.CHUNK_BYTES):
                yield pb.FileChunk(data=data)

        call, stub = self._calls.connection.call, self._calls.stub
        return list(
            (await call(stub.FindFile, header)).names
            or (await call(stub.UploadFile, chunks, FILE_SECONDS)).names
        )


def _local(path: Path | str) -> Origin:
    return Origin(path=os.fsencode(os.path.abspath(path)).decode(errors="replace"))
