"""A CSAR that is a tarball becomes a zip file, so that one set of checks serves both."""

import gzip
import io
import shutil
import stat
import tarfile
import zipfile
import zlib
from functools import partial
from pathlib import Path
from typing import IO

from covey_core import limits
from covey_core.errors import Invalid

_MODES = {tarfile.SYMTYPE: stat.S_IFLNK, tarfile.DIRTYPE: stat.S_IFDIR}


class _Metered(io.BufferedReader):
    """`tarfile` reads a header whole, however long that claims to be, and keeps it."""

    allowance = limits.INCLUDED_BYTES

    def read(self, size: int | None = -1) -> bytes:
        self.allowance -= size or 0
        if self.allowance < 0 or (size or 0) < 0:
            raise Invalid("the archive has too many entries, or too long a header")
        return super().read(size)


def rezip(path: Path, target: IO[bytes]) -> None:
    try:
        with (
            (path.open if path.suffix == ".tar" else partial(gzip.open, path))("rb") as file,
            tarfile.open(fileobj=(metered := _Metered(file)), mode="r:") as tar,
            zipfile.ZipFile(target, "w") as archive,
        ):
            for member in tar:
                if member.offset_data + member.size > limits.ARCHIVE_BYTES or member.issparse():
                    raise Invalid(
                        f"the archive unpacks to more than {limits.ARCHIVE_BYTES // limits.MIB} MiB"
                    )
                metered.allowance += member.size if member.isreg() else 0
                _copy(tar, member, archive)
    except (tarfile.TarError, OSError, EOFError, zlib.error, ValueError, RecursionError) as error:
        raise Invalid(f"not a valid tarball ({error}); pack or download it again") from None


def _copy(tar: tarfile.TarFile, member: tarfile.TarInfo, archive: zipfile.ZipFile) -> None:
    entry = zipfile.ZipInfo(member.name + "/" * member.isdir())
    if not (member.isreg() or member.type in _MODES):
        raise Invalid(f'archive entry "{member.name}" is neither a file, a folder nor a symbolic link')
    if entry.filename in archive.NameToInfo:
        raise Invalid(f'archive entry "{member.name}" appears twice')
    entry.external_attr = (_MODES.get(member.type, stat.S_IFREG) | member.mode & 0o777) << 16
    with archive.open(entry, "w") as copy:
        content = tar.extractfile(member) if member.isreg() else None
        shutil.copyfileobj(content or io.BytesIO(member.linkname.encode()), copy)
