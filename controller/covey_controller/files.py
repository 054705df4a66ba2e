"""Taking charms and resources into a shelf, from a user, the catalog or Charmhub."""

import asyncio
import hashlib
import tempfile
from collections.abc import AsyncIterable
from typing import IO

from covey_controller.store.shelves import Archives
from covey_core import limits
from covey_core.charm import CharmMeta
from covey_core.errors import Invalid, NotFound, Refused, TimedOut
from covey_core.specs import StoredCharm
from covey_formats.charm import read_charm


async def holds(shelf: Archives, sha256: str, is_charm: bool) -> bool:
    return bool(await (shelf.meta(sha256) if is_charm else shelf.has(sha256)))


async def receive(shelf: Archives, chunks: AsyncIterable[bytes], sha256: str, is_charm: bool) -> None:
    with tempfile.TemporaryFile(buffering=0) as file:
        if await _spool(chunks, file) != sha256:
            raise Invalid("the file that arrived does not match its checksum; try again")
        meta = await asyncio.to_thread(read_charm, file) if is_charm else None
        file.seek(0)
        await shelf.put(file, sha256, meta)


async def _spool(chunks: AsyncIterable[bytes], file: IO[bytes]) -> str:
    digest, patience = hashlib.sha256(), limits.UPLOAD_STALL_SECONDS
    try:
        async with asyncio.timeout(patience) as stall:
            async for data in chunks:
                if file.tell() + len(data) > limits.ARCHIVE_BYTES:
                    raise Invalid(f"the file is larger than {limits.ARCHIVE_BYTES // limits.MIB} MiB")
                digest.update(data)
                _write(file, data)
                stall.reschedule(asyncio.get_running_loop().time() + patience)
    except TimeoutError:
        raise TimedOut(f"nothing of the file arrived for {patience} s; try again") from None
    return digest.hexdigest()


def _write(file: IO[bytes], data: bytes) -> None:
    try:
        while data:  # a disk that is filling up takes a part
            data = data[file.write(data) :]
    except OSError as error:
        where = tempfile.gettempdir()
        raise Refused(f"the controller cannot hold the file in {where}: {error.strerror}") from None


async def checked_meta(shelf: Archives, charm: StoredCharm) -> CharmMeta:
    """Makes sure that no record comes to name a file that is not there."""
    meta = await shelf.meta(charm.sha256)
    if not meta or not all([await shelf.has(file.sha256) for file in charm.resources.values()]):
        raise NotFound(f'the files of charm "{charm.name}" are not on the controller; upload them first')
    return meta
