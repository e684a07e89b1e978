"""A manifest as a Parquet file, with a detached signature beside it."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from blobkit.adapters.disk import replacing
from blobkit.adapters.formats import signatures
from blobkit.errors import BadInput, Refused
from blobkit.hashing.files import StrPath
from blobkit.ids import is_blob_id
from blobkit.operations.manifest import Entry, Manifest

VERSION = 1
_HEADER = b"blobkit.manifest"
_SCHEMA = pa.schema([(name, pa.int64() if name == "size" else pa.string()) for name in Entry._fields])
_GROUP_ROWS, _BATCH_ROWS = 32768, 4096


@contextmanager
def new_manifest(
    path: StrPath, target: str, *, key: StrPath | None = None, replace: bool = False
) -> Iterator[Callable[[list[Entry]], None]]:
    """A function that takes entries in id order. The file appears whole, and signed with `key`, or not at all."""
    signer = None if key is None else signatures.signing_key(key)
    detached = signatures.signature_path(path)
    if key is not None and os.path.realpath(key) in map(os.path.realpath, (path, detached)):
        raise BadInput(f"{os.fspath(key)} is the signing key, and would be overwritten")
    _refuse_overwriting(path, detached, replace)
    header = {"version": VERSION, "target": target, "created_at": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")}
    rows: list[Entry] = []

    def write(entries: list[Entry]) -> None:
        rows.extend(map(_encodable, entries))
        if len(rows) >= _GROUP_ROWS:
            _flush(writer, rows)

    with replacing(path) as file:
        with pq.ParquetWriter(
            file,
            _SCHEMA.with_metadata({_HEADER: json.dumps(header)}),
            compression="zstd",
            use_dictionary=["status", "recipe", "media_type"],
            write_page_checksum=True,
        ) as writer:
            yield write
            _flush(writer, rows)
        # The signature goes first, so that a manifest never passes for an unsigned one.
        if signer:
            with replacing(detached) as signature:
                signature.write(signatures.sign(signer, file))
    if not signer:
        with suppress(FileNotFoundError):
            os.unlink(detached)


def _refuse_overwriting(path: StrPath, detached: str, replace: bool) -> None:
    name = os.fspath(path)
    if "://" in name or name in ("", "-") or (os.path.exists(path) and not os.path.isfile(path)):
        raise BadInput(f"a manifest is written to a local file, which {name!r} is not")
    if not replace and (taken := [each for each in (name, detached) if os.path.lexists(each)]):
        raise Refused(f"{taken[0]} exists: choose another name, or replace it with --force")


def _encodable(entry: Entry) -> Entry:
    """A detail may quote a path that is not UTF-8."""
    return entry._replace(detail=entry.detail.encode(errors="backslashreplace").decode()) if entry.detail else entry


def _flush(writer: pq.ParquetWriter, rows: list[Entry]) -> None:
    if rows:
        writer.write_batch(pa.record_batch(list(zip(*rows, strict=True)), schema=_SCHEMA))
        rows.clear()


@contextmanager
def open_manifest(path: StrPath, *, key: StrPath | None = None, ignore_signature: bool = False) -> Iterator[Manifest]:
    """Raises BadSignature unless `key` signed it. A signed one opens without a key only with `ignore_signature`."""
    name = os.fspath(path)
    if os.path.exists(path) and not os.path.isfile(path):
        raise BadInput(f"{name} is not a file, so it is no manifest")
    with open(path, "rb") as file:
        before = _version(file)
        if key is not None:
            signatures.verify(signatures.verifying_key(key), file, path)
        elif not ignore_signature and os.path.lexists(signatures.signature_path(path)):
            raise BadInput(f"{name} is signed: give the public key with --key, or pass --ignore-signature")
        with _as_bad_input(name):
            table = pq.ParquetFile(file, page_checksum_verification=True, pre_buffer=False)
            target, created_at = _header(name, table.schema_arrow)
        yield Manifest(name, target, created_at, key is not None, _entries(name, table))
        if _version(file) != before:
            raise BadInput(f"{name} changed while it was being read")


def _version(file: IO[bytes]) -> tuple[int, int]:
    status = os.fstat(file.fileno())
    return status.st_size, status.st_mtime_ns


def _header(name: str, schema: pa.Schema) -> tuple[str, str]:
    if _HEADER not in (schema.metadata or {}):
        raise BadInput(f"{name} is Parquet, but `blobkit manifest create` did not write it")
    header = json.loads(schema.metadata[_HEADER])
    if header["version"] > VERSION:
        raise BadInput(f"{name} is a version {header['version']} manifest, which needs a newer blobkit")
    if not schema.equals(_SCHEMA):
        raise ValueError("its columns are not a manifest's")
    return str(header["target"]), str(header["created_at"])


def _entries(name: str, table: pq.ParquetFile) -> Iterator[Entry]:
    last, count = "", 0
    with _as_bad_input(name):
        for group in range(table.num_row_groups):
            for batch in table.iter_batches(_BATCH_ROWS, [group], use_threads=False):
                for entry in map(Entry._make, zip(*batch.to_pydict().values(), strict=True)):
                    count += 1
                    if not (entry.blob_id and entry.status and last < entry.blob_id and is_blob_id(entry.blob_id)):
                        raise ValueError(f"row {count} has no blob id or status, or is out of order")
                    last = entry.blob_id
                    yield entry
        if count != table.metadata.num_rows:
            raise ValueError("some of its rows are gone")


@contextmanager
def _as_bad_input(name: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, ValueError, KeyError, TypeError) as error:
        raise BadInput(f"{name} is no manifest, or a damaged one: {error}".strip()) from None
