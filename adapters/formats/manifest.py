"""A manifest as a Parquet file, with a detached signature beside it."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq

from blobkit.adapters.disk import replacing
from blobkit.adapters.formats import signatures
from blobkit.adapters.outputs import Output
from blobkit.errors import BadInput
from blobkit.hashing.files import StrPath, file_version
from blobkit.ids import is_blob_id
from blobkit.operations.manifest import Manifest, ManifestRow

VERSION = 1
_HEADER = b"blobkit.manifest"
_SCHEMA = pa.schema([(name, pa.int64() if name == "size" else pa.string()) for name in ManifestRow._fields])
_GROUP_ROWS, _BATCH_ROWS = 32768, 4096


@contextmanager
def writing_manifest(output: Output, target: str, key: StrPath | None) -> Iterator[Callable[[list[ManifestRow]], None]]:
    """A function that takes rows in id order. The file appears whole, and signed with `key`, or not at all."""
    signer = None if key is None else signatures.signing_key(key)
    detached = signatures.signature_path(output.path)
    header = {"version": VERSION, "target": target, "created_at": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")}
    rows: list[ManifestRow] = []

    def write(entries: list[ManifestRow]) -> None:
        rows.extend(map(_encodable, entries))
        if len(rows) >= _GROUP_ROWS:
            _flush(writer, rows)

    with output.open() as file:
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
            with replacing(detached, output.permissions) as signature:
                signature.write(signatures.sign(signer, file))
    if not signer:
        with suppress(FileNotFoundError):
            os.unlink(detached)


def _encodable(entry: ManifestRow) -> ManifestRow:
    """A detail may quote a path that is not UTF-8."""
    return entry._replace(detail=entry.detail.encode(errors="backslashreplace").decode()) if entry.detail else entry


def _flush(writer: pq.ParquetWriter, rows: list[ManifestRow]) -> None:
    if rows:
        writer.write_batch(pa.record_batch(list(zip(*rows, strict=True)), schema=_SCHEMA))
        rows.clear()


@contextmanager
def reading_manifest(path: StrPath, key: StrPath | None) -> Iterator[Manifest]:
    """Raises BadSignature unless `key`, if there is one, signed it."""
    name = os.fspath(path)
    if os.path.exists(path) and not os.path.isfile(path):
        raise BadInput(f"{name} is not a file, so it is no manifest")
    with open(path, "rb") as file:
        before = file_version(file)
        if key is not None:
            signatures.verify(signatures.verifying_key(key), file, path)
        with _as_bad_input(name):
            table = pq.ParquetFile(file, page_checksum_verification=True, pre_buffer=False)
            target, created_at = _header(name, table.schema_arrow)
        yield Manifest(name, target, created_at, key is not None, _entries(name, table))
        if file_version(file) != before:
            raise BadInput(f"{name} changed while it was being read")


def _header(name: str, schema: pa.Schema) -> tuple[str, str]:
    if _HEADER not in (schema.metadata or {}):
        raise BadInput(f"{name} is Parquet, but `blobkit manifest create` did not write it")
    header = json.loads(schema.metadata[_HEADER])
    if header["version"] > VERSION:
        raise BadInput(f"{name} is a version {header['version']} manifest, which needs a newer blobkit")
    if not schema.equals(_SCHEMA):
        raise ValueError("its columns are not a manifest's")
    return str(header["target"]), str(header["created_at"])


def _entries(name: str, table: pq.ParquetFile) -> Iterator[ManifestRow]:
    last, count = "", 0
    with _as_bad_input(name):
        for group in range(table.num_row_groups):
            for batch in table.iter_batches(_BATCH_ROWS, [group], use_threads=False):
                for entry in map(ManifestRow._make, zip(*batch.to_pydict().values(), strict=True)):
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
