"""A backup's envelope: scrypt for the key, and AES-GCM over numbered pieces, with the last marked."""

import itertools
import os
import unicodedata
from typing import IO

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

from covey_core import limits
from covey_core.errors import Invalid

_KIND, _MAGIC = b"covey backup ", b"covey backup 1\n"
_SALT_BYTES = _TAG_BYTES = 16
_SHORTEST_PASSPHRASE = 8


class Sealer:
    def __init__(self, file: IO[bytes], passphrase: str) -> None:
        if len(passphrase) < _SHORTEST_PASSPHRASE:
            raise Invalid(f"the passphrase needs at least {_SHORTEST_PASSPHRASE} characters")
        salt = os.urandom(_SALT_BYTES)
        file.write(_MAGIC + salt)
        self._file, self._cipher = file, _cipher(passphrase, salt)
        self._numbers, self._held = itertools.count(), b""

    def write(self, data: bytes) -> None:
        self._held += data
        while len(self._held) >= limits.CHUNK_BYTES:
            self._seal(is_last=False)

    def finish(self) -> None:
        self._seal(is_last=True)

    def _seal(self, is_last: bool) -> None:
        piece, self._held = self._held[: limits.CHUNK_BYTES], self._held[limits.CHUNK_BYTES :]
        self._file.write(self._cipher.encrypt(_nonce(next(self._numbers), is_last), piece, None))


def unseal(file: IO[bytes], passphrase: str, into: IO[bytes]) -> None:
    """Returns only if all of it is as it was written."""
    if (magic := file.read(len(_MAGIC))) != _MAGIC:
        raise Invalid(
            "it was made by a newer Covey" if magic.startswith(_KIND) else "it is not a Covey backup"
        )
    cipher, whole = _cipher(passphrase, file.read(_SALT_BYTES)), limits.CHUNK_BYTES + _TAG_BYTES
    for number in itertools.count():
        piece = file.read(whole)
        try:
            into.write(cipher.decrypt(_nonce(number, is_last=len(piece) < whole), piece, None))
        except InvalidTag:
            raise Invalid(
                "it is damaged" if number else "the passphrase is wrong, or it is damaged"
            ) from None
        if len(piece) < whole:
            return


def _cipher(passphrase: str, salt: bytes) -> AESGCM:
    return AESGCM(Scrypt(salt, 32, 2**17, 8, 1).derive(unicodedata.normalize("NFC", passphrase).encode()))


def _nonce(number: int, is_last: bool) -> bytes:
    return number.to_bytes(11) + bytes([is_last])
