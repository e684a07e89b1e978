"""meerkat's layout: one JSON file for each blob, at `<first two digits>/<digest>.json`."""

from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress

from blobkit.errors import ReadFailed, ReadLimitExceeded, describe, faults_as
from blobkit.hashing.codec import encoded_size
from blobkit.hashing.media import canonical_media_type
from blobkit.hashing.payload import Payload
from blobkit.ids import BlobId
from blobkit.store import envelope
from blobkit.store.backend import Backend
from blobkit.store.base import Staging
from blobkit.store.keyed import KeyedStore, guarded, in_blocks
from blobkit.store.listing import SHARD_NAMES, SHARDS, Page, Stray, StrayKind, folder_by_shard, sift
from blobkit.store.sidecar import OBJECTS, object_key
from blobkit.store.values import BlobInfo, Slice

_ENVELOPE = 64  # About what a file has beside its `data`.
_ENVELOPE_ALLOWANCE = 64 << 10  # What meerkat's bounded read allows a file beyond its `data`.


def file_key(digest: str) -> str:
    return f"{digest[:2]}/{digest}.json"


class MeerkatStore(KeyedStore):
    """A realm's `blobs/` folder. It attests nothing."""

    layout = "meerkat"

    def __init__(self, backend: Backend, max_blob_bytes: int | None = None, *, beside: Collection[str] = ()) -> None:
        """`beside` are the folders of another layout that shares the backend."""
        super().__init__(backend, max_blob_bytes)
        self._beside = beside

    def keys(self, digest: str) -> list[str]:
        return [file_key(digest)]

    def disk_size(self, size: int) -> int:
        return in_blocks(encoded_size(size) + _ENVELOPE)

    def open_unverified(self, blob_id: BlobId) -> AbstractContextManager[Payload]:
        return self.open_envelope(blob_id, file_key(blob_id.digest))

    def _refuse_early(self, blob_id: BlobId, max_encoded_bytes: int) -> None:
        if file := self.open_key(blob_id, file_key(blob_id.digest)):
            file.close()
            if file.size > max_encoded_bytes + _ENVELOPE_ALLOWANCE:
                raise ReadLimitExceeded(blob_id, max_encoded_bytes, None)

    def slice(self, digest: str) -> Slice | None:
        return envelope.cut(*self.backend.skim(file_key(digest)))

    def info(self, blob_id: str) -> BlobInfo:
        blob_id = BlobId(blob_id)
        with suppress(OSError):
            if found := envelope.glance(self.backend.ends(file_key(blob_id.digest), envelope.TAIL)):
                return BlobInfo(blob_id, *found)
        return super().info(blob_id)

    def pages(self, shards: range = SHARDS) -> Iterator[Page]:
        with faults_as(ReadFailed):
            for names, shard in zip(folder_by_shard(self.backend, "", shards), shards, strict=True):
                folder = SHARD_NAMES[shard]
                page = self._page(shard) if folder in names else Page(shard, [])
                for name in names:
                    if name not in (folder, *self._beside):
                        page.strays.extend(self._in_metas_layout() if name == OBJECTS else [Stray.named(name)])
                yield page

    def _in_metas_layout(self) -> list[Stray]:
        """meerkat never reads `objects/`, as after a restore from a store of Meta's."""
        try:
            digests, strays = sift(OBJECTS, self.backend.names(OBJECTS), ".bin")
        except NotADirectoryError:
            return [Stray.named(OBJECTS)]
        return strays + [Stray(object_key(digest), StrayKind.MISPLACED, digest) for digest in sorted(digests)]

    def _page(self, shard: int) -> Page:
        folder = SHARD_NAMES[shard]
        try:
            digests, strays = sift(folder, self.backend.names(folder), ".json")
        except NotADirectoryError:
            return Page(shard, [], [Stray.named(folder)])
        except OSError as error:
            return Page(shard, [], [Stray(folder, StrayKind.UNLISTED, describe(error))])
        digests.sort()
        if digests and not digests[0][:2] == folder == digests[-1][:2]:
            misplaced = {digest for digest in digests if digest[:2] != folder}
            strays += [Stray(f"{folder}/{digest}.json", StrayKind.MISPLACED, digest) for digest in misplaced]
            digests = [digest for digest in digests if digest not in misplaced]
        return Page(shard, digests, strays)

    @contextmanager
    def _stage(self, payload: Payload) -> Iterator[Callable[[BlobId], None]]:
        with self.backend.stage() as file:
            for chunk in envelope.wrap(payload):
                file.write(chunk)
            yield lambda blob_id: file.commit(file_key(blob_id.digest))

    @contextmanager
    def _stage_twin(self, blob_id: BlobId) -> Iterator[Staging | None]:
        """The file has the media type, so a twin's is the same file only where that is canonical."""
        with ExitStack() as stack:
            if self.backend.can_share and (file := self.open_key(blob_id, file_key(blob_id.digest))):
                stack.callback(file.close)
                if shared := self.backend.share(file):
                    staged = stack.enter_context(shared)
                    with faults_as(ReadFailed):
                        payload = envelope.unwrap(blob_id, file)
                    if payload.media_type == canonical_media_type(payload.media_type):
                        yield guarded(payload), lambda twin: staged.commit(file_key(twin.digest))
                        return
        yield None

    def twin_size(self, size: int, media_type: str) -> int:
        return 0 if self.backend.can_share and media_type == canonical_media_type(media_type) else self.disk_size(size)
