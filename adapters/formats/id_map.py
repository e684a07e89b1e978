"""The id map: one row for each legacy image and its twin, for whatever outside meerkat keeps the old ids."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePath
from typing import IO

lazy import pyarrow as arrow
lazy from pyarrow import csv, parquet

from blobkit.errors import BadInput
from blobkit.hashing.files import StrPath
lazy from blobkit.operations.migrate import TargetMigration

VERSION = 1
_FORMATS = ("parquet", "csv")
ID_COLUMNS = ("old_id", "new_id")


def map_format(path: StrPath) -> str:
    """The format that a file's name asks for."""
    if (suffix := PurePath(path).suffix.lower().removeprefix(".")) not in _FORMATS:
        raise BadInput(f"the name of an id map ends in .parquet or .csv, and {path} does not")
    return suffix


def write_id_map(reports: Iterable[TargetMigration], file: IO[bytes], file_format: str) -> None:
    """A CSV file has no metadata, so the version is a column in both formats."""
    rows = [(report.target, twin) for report in reports for twin in report.twins]
    texts = {"old_id": "old", "new_id": "new", "recipe": "recipe", "media_type": "media_type"}
    columns = {name: arrow.array([str(getattr(twin, of)) for _, twin in rows], "string") for name, of in texts.items()}
    columns["size"] = arrow.array([twin.size for _, twin in rows], "int64")
    columns["target"] = arrow.array([target.encode(errors="backslashreplace") for target, _ in rows], "string")
    columns["map_version"] = arrow.array([VERSION] * len(rows), "int32")
    (parquet.write_table if file_format == "parquet" else csv.write_csv)(arrow.table(columns), file)


def parquet_rows(data: bytes) -> Iterator[Mapping[str, object]]:
    """The rows of an id map that is a Parquet file. Raises BadInput for any other."""
    try:
        file = parquet.ParquetFile(arrow.BufferReader(data))
        if not {*ID_COLUMNS} <= {*file.schema_arrow.names}:
            raise BadInput(f"it is no id map, as it lacks the columns {' and '.join(ID_COLUMNS)}")
        for batch in file.iter_batches(use_threads=False):
            yield from batch.to_pylist()
    except (arrow.ArrowException, OSError) as error:
        raise BadInput(f"it cannot be read as Parquet: {error}") from None


def ids_in_row(row: Mapping[str, object], place: str) -> list[str]:
    """Both ids, as they are written. Raises BadInput for a row of another version."""
    if (version := str(row.get("map_version", VERSION)).strip()) not in (str(VERSION), f"{VERSION}.0"):
        raise BadInput(f"{place}: its map_version is {version or 'empty'}, and this blobkit reads {VERSION}")
    return [str(row.get(column) or "") for column in ID_COLUMNS]
