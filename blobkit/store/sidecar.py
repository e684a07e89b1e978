"""The two files of a blob in Meta's layout: the object has its bytes, and the sidecar its media type and size."""

from contextlib import closing
from typing import Annotated

import msgspec

from blobkit.errors import Corrupt, ReadFailed, faults_as
from blobkit.hashing.payload import read_chunks
from blobkit.ids import BlobId
from blobkit.store.backend import Reader
from blobkit.store.envelope import refuse_repeats

OBJECTS, SIDECARS = "objects", "meta"
SIDECAR_LIMIT = 64 << 10


class Sidecar(msgspec.Struct, gc=False):
    media_type: str
    size: Annotated[int, msgspec.Meta(ge=0)]
    created_at_ms: Annotated[int, msgspec.Meta(ge=0)]
    source: str

    def __post_init__(self) -> None:
        if (self.size | self.created_at_ms) >> 64:
            raise ValueError("a number is out of range")


parse_sidecar = msgspec.json.Decoder(Sidecar).decode


def object_key(digest: str) -> str:
    return f"{OBJECTS}/{digest}.bin"


def sidecar_key(digest: str) -> str:
    return f"{SIDECARS}/{digest}.json"


def read_sidecar(blob_id: BlobId, file: Reader) -> Sidecar:
    with closing(file), faults_as(ReadFailed):
        if file.size > SIDECAR_LIMIT:
            raise ReadFailed(f"the sidecar of {blob_id} is over the limit of {SIDECAR_LIMIT >> 10} KiB")
        text = b"".join(read_chunks(file.read))
    try:
        return refuse_repeats(parse_sidecar(text), text)
    except (ValueError, RecursionError) as error:
        raise Corrupt(blob_id, f"its sidecar cannot be parsed: {error}") from None
