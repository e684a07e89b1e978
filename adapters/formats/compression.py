"""Reading a stream that may be compressed with gzip, zstd, xz or bzip2."""

import io
from typing import IO, Any

lazy from xopen import xopen

from blobkit.errors import describe

_BUFFER = 64 << 10


class _Nameless(io.RawIOBase):
    """A stream that only its contents describe: a download may be called `.gz` after it has been unpacked."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


class Decompressed(io.RawIOBase):
    """A stream's plain bytes, up to any damage. Then it ends, and `fault` says why. The stream stays open."""

    def __init__(self, file: IO[bytes]) -> None:
        source = io.BufferedReader(_Nameless(file), _BUFFER)
        self._plain: Any = xopen(source, "rb", threads=0)
        self.is_compressed = self._plain is not source
        self.fault: str | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            return 0 if self.fault else int(self._plain.readinto1(buffer))
        except Exception as error:  # Each decompressor has an error class of its own.
            self.fault = "it is cut short" if isinstance(error, EOFError) else describe(error)
            return 0
