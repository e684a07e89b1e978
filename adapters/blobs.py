"""`put`, `get` and `ls`."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import IO, Unpack

from blobkit.adapters.disk import permissions_of
from blobkit.adapters.targets import (
    LOCAL_STORE,
    STORE_VARIABLE,
    AnyTargets,
    Target,
    Where,
    open_deployment,
    open_deployments,
    open_store,
)
from blobkit.errors import file_faults
from blobkit.hashing.files import StrPath
from blobkit.hashing.payload import read_chunks
from blobkit.hashing.recipes import Recipe
from blobkit.ids import BlobId, pasted_digest
from blobkit.operations import listing, put
from blobkit.operations.identify import NotRead, UserFile, each_file
from blobkit.reports import NOT_JSON, Report
from blobkit.scan.plan import Plan
from blobkit.store.base import BlobStore
lazy from blobkit.adapters.outputs import output_file


@dataclass
class GetReport(Report):
    """`data` is the blob's base64 text."""

    blob_id: BlobId
    media_type: str
    data: str | None
    size: int = field(metadata=NOT_JSON)


def store_for_put(store: Target | None, layout: str | None = None, endpoint_url: str | None = None) -> BlobStore:
    """The default is BLOBKIT_STORE, else `./.blobkit`, and never a deployment that was only found."""
    chosen = os.environ.get(STORE_VARIABLE) or LOCAL_STORE if store is None else store
    return open_store(chosen, layout, endpoint_url=endpoint_url)


def put_files(
    store: Target | None,
    paths: UserFile | Iterable[UserFile],
    *,
    recipe: Recipe = Recipe.MEERKAT,
    media_type: str | None = None,
    base64: bool = False,
    layout: str | None = None,
    endpoint_url: str | None = None,
) -> Iterator[put.Put | NotRead]:
    """Store files, and all files in folders, as the result is read. Each is durable by the time that it is given."""
    files = each_file(paths)
    permissions = permissions_of(*(file for file in files if isinstance(file, str | os.PathLike)))
    opened = store_for_put(store, layout, endpoint_url).modelled_on(None, permissions)
    return put.put_files(opened, files, recipe=Recipe(recipe), media_type=media_type, base64=base64)


@file_faults()
def get_blob(
    target: Target | None,
    blob_id: str,
    output: StrPath | IO[bytes] | None = None,
    *,
    with_data: bool | None = None,
    **where: Unpack[Where],
) -> GetReport:
    """A blob, once its id is proven. With an `output`, the report has its data only if `with_data` asks for that."""
    digest, deployment = pasted_digest(blob_id), open_deployment(target, **where)
    store, size = deployment.store, 0
    found = store.resolve(digest)
    if isinstance(output, str | os.PathLike) and not _is_device(output):
        with output_file(output, [deployment]).open() as file:
            size = store.get_into(found, file).size
    elif output is not None:
        with store.open(found) as proven:
            size = _send(proven, output)
    if with_data or output is None:
        payload = store.get(found)
        return GetReport(found, payload.media_type, payload.data, size)
    with store.open_unverified(found) as stored:
        return GetReport(found, stored.media_type, None, size)


def _is_device(path: StrPath) -> bool:
    """Such as /dev/null or a pipe, which is written to and never replaced."""
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


def _send(proven: IO[bytes], output: StrPath | IO[bytes]) -> int:
    if isinstance(output, str | os.PathLike):
        with open(output, "wb") as device:
            return _send(proven, device)
    return sum(map(output.write, read_chunks(proven.read)))


def list_blobs(
    targets: AnyTargets = None, plan: Plan | None = None, **where: Unpack[Where]
) -> Iterator[listing.ListedBlob]:
    """Every blob's stored type and size, in id order and unproven. Raises ReadFailed for an unlistable folder."""
    deployments = open_deployments(targets, **where).whole()
    return (blob for deployment in deployments for blob in listing.list_blobs(deployment, plan))
