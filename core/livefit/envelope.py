"""The wrapping of all that livefit stores: a mark, a format version and a checksum."""

import struct
import zlib

from livefit.errors import LivefitError

FORMAT_VERSION = 3

_MARK = b"LF"
_HEADER = struct.Struct("<2sHI")


class DamagedError(LivefitError):
    """Stored data is not as livefit wrote it."""


def seal(payload: bytes) -> bytes:
    return _HEADER.pack(_MARK, FORMAT_VERSION, zlib.crc32(payload)) + payload


def require_known_format(version: int) -> None:
    if version > FORMAT_VERSION:
        raise LivefitError(
            f"the saved data has format {version}, and this livefit reads up to {FORMAT_VERSION}: "
            "upgrade livefit"
        )


def unseal(data: bytes) -> bytes:
    if len(data) < _HEADER.size or not data.startswith(_MARK):
        raise DamagedError("this is not data saved by livefit")
    _, version, checksum = _HEADER.unpack_from(data)
    require_known_format(version)
    payload = data[_HEADER.size :]
    if zlib.crc32(payload) != checksum:
        raise DamagedError("the saved data is damaged: its checksum does not match")
    return payload
