"""The fast path, which can only say "good"."""

from blobkit.scan.verdicts import Verdict, judge
from blobkit.store.base import BlobStore


def check(store: BlobStore, digests: list[str]) -> list[Verdict]:
    """A verdict on each blob, in order. It is a scan's job."""
    return [judge(store, digest) for digest in digests]
