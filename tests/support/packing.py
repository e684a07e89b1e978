"""Archives and compressed files, made without blobkit."""

import bz2
import gzip
import io
import lzma
import tarfile
import zipfile
from compression import zstd

COMPRESSORS = {"gz": gzip.compress, "zst": zstd.compress, "xz": lzma.compress, "bz2": bz2.compress}


def tar(files):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        for name, data in files.items():
            (member := tarfile.TarInfo(name)).size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return packed.getvalue()


def zipped(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", method) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return packed.getvalue()


def pack(kind, files):
    """`kind` is zip, tar, or tar and a compressor's suffix."""
    if kind == "zip":
        return zipped(files)
    return tar(files) if kind == "tar" else COMPRESSORS[kind.removeprefix("tar.")](tar(files))
