"""From an id or a file to all that a deployment has of that image."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from blobkit.contents import Batch, Garbage, blob_contents, may_hold_text
from blobkit.copies import Place
from blobkit.deployment import Deployment
from blobkit.errors import BadInput, Corrupt, InvalidBase64, NotFound, ReadFailed
from blobkit.hashing import codec
from blobkit.hashing.addresses import Addresses
from blobkit.hashing.digests import digest
from blobkit.hashing.payload import Opener, Payload
from blobkit.ids import BlobId
from blobkit.operations.erasure.image import Picture, TracedImage
from blobkit.scan.engine import scan
from blobkit.scan.plan import Plan
from blobkit.sessions.references import ReferenceIndex
from blobkit.sessions.source import Unread
from blobkit.store.base import BlobStore
from blobkit.store.listing import Stray, unlisted
lazy from blobkit.operations.repair import own_copies

SIZE_LIMIT = 512 << 20
_START = 48  # Whole base64 groups, and less than a wrapped line.


@dataclass(frozen=True)
class Stored:
    """A blob that is the image, or that `contains` it among other bytes."""

    store: BlobStore
    blob_id: BlobId
    contains: bool = False


@dataclass
class Traces:
    """`strays` are the files beside a store's blobs that are named after the image."""

    image: TracedImage
    index: ReferenceIndex
    stored: list[Stored] = field(default_factory=list)
    strays: list[tuple[BlobStore, Stray]] = field(default_factory=list)
    inline: list[Place] = field(default_factory=list)
    naming: list[Place] = field(default_factory=list)
    """The cells of tables that have one of its ids."""
    unread: list[str] = field(default_factory=list)


def picture_of(opened: Opener) -> Picture:
    """Raises BadInput past the limit."""
    with opened() as payload:
        data = bytearray()
        for chunk in codec.decode_lax(payload.chunks) if payload.is_text else payload.chunks:
            data += chunk
            if len(data) > SIZE_LIMIT:
                raise BadInput(f"the image is over the limit of {SIZE_LIMIT >> 20} MiB")
    return Picture(bytes(data), payload.media_type)


def trace(
    deployment: Deployment,
    garbage: Garbage,
    start: BlobId | Picture | TracedImage,
    plan: Plan,
    others: Sequence[BlobStore] = (),
) -> Traces:
    """It changes nothing. What cannot be read is in `unread`."""
    image, guesses = (start, set()) if isinstance(start, TracedImage) else _identify(deployment, start)
    traces = Traces(image, ReferenceIndex())
    for store in (deployment.store, *garbage.runs().values(), *others):
        _search_store(store, guesses, traces, plan)
    traces.index = ReferenceIndex.of(deployment.sessions, (guesses | image.ids).__contains__)
    traces.unread += map(str, traces.index.unread)
    image.ids.update(traces.index.holders)
    if deployment.home:
        for content in deployment.home.everything(image.longest):
            if isinstance(content, Batch):
                _search_batch(content, traces)
            elif isinstance(content, Unread):
                traces.unread.append(str(content))
            else:
                _search_store(content, guesses, traces, plan)
    traces.inline, traces.unread = list(dict.fromkeys(traces.inline)), list(dict.fromkeys(traces.unread))
    return traces


def _identify(deployment: Deployment, start: BlobId | Picture) -> tuple[TracedImage, set[str]]:
    """The image with its usual ids, and the ids that it would have under other spellings of its type."""
    image, guesses, pending = TracedImage(), set[str](), [start]
    conversions = deployment.home.conversions() if deployment.home else []
    while pending:
        if isinstance(found := pending.pop(), Picture):
            picture: Picture | None = found
        else:
            image.ids.add(found)
            picture = _bytes_of(deployment, found)
        if picture and picture.data and all(picture.data != each.data for each in image.pictures):
            image.pictures.append(picture)
            addresses = Addresses.of_payload("", Payload.of_bytes(picture.media_type, picture.data))
            image.ids.update(addresses.own.ids.values())
            guesses.update(addresses.ids)
        known = image.ids | guesses
        pending += {end for pair in conversions if not known.isdisjoint(pair) for end in pair if end not in known}
    return image, guesses


def _bytes_of(deployment: Deployment, blob_id: BlobId) -> Picture | None:
    """From its own file, or else from wherever `repair` would take them."""
    opened = partial(deployment.store.open_unverified, blob_id)
    with suppress(Corrupt, NotFound, ReadFailed, InvalidBase64):
        with opened() as payload:
            is_proven = digest(payload).recipe_of(blob_id)
        if is_proven:
            return picture_of(opened)
    with suppress(KeyError, InvalidBase64):
        return picture_of(own_copies(deployment, [blob_id]).found[blob_id].open)
    return None


def _search_store(store: BlobStore, guesses: set[str], traces: Traces, plan: Plan) -> None:
    image = traces.image
    digests = {blob_id[-64:] for blob_id in guesses | image.ids}
    starts = tuple(start for each in image.pictures for start in (each.data[:_START], codec.encode(each.data[:_START])))
    lengths = [(len(each.data), 2 * len(each.data) + 8) for each in image.pictures]
    try:
        for part in scan(store, partial(_worth_reading, digests, starts, lengths), plan):
            traces.unread += unlisted(part.strays)
            traces.strays += ((store, each) for each in part.strays if any(d in each.key.lower() for d in digests))
            for blob_id in map(BlobId.of, part.result):
                if found := _judge(store, blob_id, blob_id.digest in digests, traces):
                    traces.stored.append(found)
    except ReadFailed as error:
        traces.unread.append(f"{store.location}: {error.detail}")


def _worth_reading(
    named: set[str], starts: tuple[bytes, ...], lengths: list[tuple[int, int]], store: BlobStore, digests: list[str]
) -> list[str]:
    """A scan's job. Only an image that starts otherwise, or is too short or far too long, is ruled out."""

    def may_be(digest: str) -> bool:
        with suppress(OSError):
            if piece := store.slice(digest):
                piece.close()
                fits = any(least <= piece.length <= most for least, most in lengths)
                return may_hold_text(piece.media_type) or (fits and piece.head.startswith(starts))
        return True

    return [digest for digest in digests if digest in named or (starts and may_be(digest))]


def _judge(store: BlobStore, blob_id: BlobId, is_named: bool, traces: Traces) -> Stored | None:
    image = traces.image
    try:
        if not is_named:
            if not any(map(image.is_in, blob_contents(store, blob_id, image.longest))):
                return None
            if not _is_all_of(store, blob_id, image):
                return Stored(store, blob_id, contains=True)
    except ReadFailed as error:
        traces.unread.append(f"{store.location}: {error.detail}")
        return None
    image.ids.add(blob_id)
    return Stored(store, blob_id)


def _is_all_of(store: BlobStore, blob_id: BlobId, image: TracedImage) -> bool:
    for copy in store.copies_of(blob_id):
        with suppress(BadInput, Corrupt, NotFound, InvalidBase64):
            data = picture_of(copy.open).data
            if any(data == each.data for each in image.pictures) or image.is_spelled(data.decode("latin-1")):
                return True
    return False


def _search_batch(batch: Batch, traces: Traces) -> None:
    if traces.image.is_in(batch.data):
        traces.inline += _places(batch.parts(), traces.image.is_in) or [batch.place]
    if batch.place.table and traces.image.is_named_in(batch.data):
        traces.naming += _places(batch.parts(), traces.image.is_named_in)


def _places(parts: Iterable[tuple[Place, bytes]], is_hit: Callable[[bytes], bool]) -> list[Place]:
    return [place for place, data in parts if is_hit(data)]
