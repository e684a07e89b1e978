"""The least that a user's own BlobStore needs."""

from contextlib import contextmanager

from blobkit import BlobStore, NotFound, Payload
from blobkit.store.listing import SHARDS, Page


class DictStore(BlobStore):
    def __init__(self, location="dict://"):
        self.location, self.blobs = location, {}

    @contextmanager
    def open_unverified(self, blob_id):
        if blob_id not in self.blobs:
            raise NotFound(blob_id)
        yield Payload.of_text(*self.blobs[blob_id])

    def pages(self, shards=SHARDS):
        digests = sorted(blob_id.digest for blob_id in self.blobs)
        return (Page(shard, [digest for digest in digests if int(digest[:2], 16) == shard]) for shard in shards)

    @contextmanager
    def _stage(self, payload):
        text = b"".join(payload.as_text()).decode()
        yield lambda blob_id: self.blobs.update({blob_id: (payload.media_type, text)})

    def _delete(self, blob_id):
        self.blobs.pop(blob_id, None)


STORES = {}


def open_url(url):
    return STORES.setdefault(url, DictStore(url))
