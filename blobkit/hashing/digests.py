"""Every id of a payload from one read."""

import hashlib
from collections import deque
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import ClassVar
from weakref import WeakSet
lazy from concurrent.futures import Future, ThreadPoolExecutor

from blobkit.errors import InvalidBase64
from blobkit.hashing import codec
from blobkit.hashing.media import is_image
from blobkit.hashing.payload import Payload
from blobkit.hashing.recipes import Recipe
from blobkit.ids import BlobId

ALL_RECIPES = tuple(Recipe)
_THREAD_AFTER = 2 << 20  # Below this, a second thread costs more than it saves.
_CHUNKS_IN_A_TASK, _QUEUED_TASKS = 4, 3


@dataclass(frozen=True)
class Digests:
    """What one read of a payload showed. Text that is no base64 has no `meta` id, and its size is the text's."""

    media_type: str
    size: int
    ids: Mapping[Recipe, BlobId]
    is_base64: bool
    double_encoded: bool
    """An image whose bytes are themselves base64 text, so that its `meta` id is the real image's content id."""

    @property
    def meerkat(self) -> BlobId:
        return self.ids[Recipe.MEERKAT]

    @property
    def meta(self) -> BlobId:
        return self.ids[Recipe.META]

    def recipe_of(self, blob_id: str) -> Recipe | None:
        """The recipe that proves this id, if one does."""
        found = next((recipe for recipe in Recipe if self.ids.get(recipe) == blob_id), None)
        return None if found is Recipe.META and self.double_encoded else found


class _TextHashes:
    """The text recipes' hashes. A long stream is hashed on a second thread, beside the reading and encoding.

    Not so while other streams are being hashed: their threads already keep the cores busy.
    """

    _unfinished: ClassVar[WeakSet[_TextHashes]] = WeakSet()

    def __init__(self, preambles: Collection[bytes]) -> None:
        self._hashers = {preamble: hashlib.sha256(preamble) for preamble in preambles}
        self._length = 0
        self._thread: ThreadPoolExecutor | None = None
        self._queued: deque[Future[None]] = deque()
        self._waiting: list[bytes] = []
        self._unfinished.add(self)

    def update(self, text: bytes) -> None:
        self._length += len(text)
        if self._thread is None and (self._length <= _THREAD_AFTER or len(self._unfinished) > 1):
            self._hash([text])
            return
        if self._thread is None:
            self._thread = ThreadPoolExecutor(1)
        self._waiting.append(text)
        if len(self._waiting) == _CHUNKS_IN_A_TASK:
            if len(self._queued) == _QUEUED_TASKS:
                self._queued.popleft().result()
            self._queued.append(self._thread.submit(self._hash, self._waiting))
            self._waiting = []

    def _hash(self, texts: list[bytes]) -> None:
        for text in texts:
            for hasher in self._hashers.values():
                hasher.update(text)

    def finish(self) -> dict[bytes, str]:
        self._unfinished.discard(self)
        if self._thread:
            self._thread.shutdown()
            self._hash(self._waiting)
        return {preamble: hasher.hexdigest() for preamble, hasher in self._hashers.items()}


class _Base64Probe:
    """Decodes a stream for as long as it is strict base64."""

    def __init__(self) -> None:
        self._decoder: codec.Decoder | None = codec.Decoder()

    def feed(self, chunk: bytes) -> bytes:
        try:
            return self._decoder.feed(chunk) if self._decoder else b""
        except InvalidBase64:
            self._decoder = None
            return b""

    def holds(self) -> bool:
        try:
            return self._decoder is not None and self._decoder.finish() == b""
        except InvalidBase64:
            return False


class Digester:
    """Takes a payload's chunks, cut anywhere, and gives its ids under the recipes asked for."""

    def __init__(self, media_type: str, is_text: bool, recipes: Collection[Recipe] = ALL_RECIPES) -> None:
        self._media_type = media_type
        self._preambles = {recipe: recipe.preamble(media_type) for recipe in recipes if recipe.hashes_text}
        self._text = _TextHashes(self._preambles.values())
        self._raw = hashlib.sha256(Recipe.META.preamble(media_type)) if Recipe.META in recipes else None
        self._encoder = codec.Encoder()
        self._decoder = _Base64Probe() if is_text else None
        self._inner = _Base64Probe() if self._raw and is_image(media_type) else None
        self._length = self._size = 0

    def update(self, chunk: bytes) -> None:
        self._length += len(chunk)
        if self._decoder:
            self._text.update(chunk)
            chunk = self._decoder.feed(chunk)
        elif self._preambles:
            self._text.update(self._encoder.feed(chunk))
        self._size += len(chunk)
        if self._raw:
            self._raw.update(chunk)
        if self._inner:
            self._inner.feed(chunk)

    def finish(self) -> Digests:
        self._text.update(self._encoder.finish())
        hashed = self._text.finish()
        ids = {recipe: BlobId.of(hashed[preamble]) for recipe, preamble in self._preambles.items()}
        is_base64 = self._decoder is None or self._decoder.holds()
        if self._raw and is_base64:
            ids[Recipe.META] = BlobId.of(self._raw.hexdigest())
        twice = is_base64 and self._size > 0 and self._inner is not None and self._inner.holds()
        return Digests(self._media_type, self._size if is_base64 else self._length, ids, is_base64, twice)


def digest(payload: Payload, recipes: Collection[Recipe] = ALL_RECIPES) -> Digests:
    """Read a payload to its end, in bounded memory."""
    digester = Digester(payload.media_type, payload.is_text, recipes)
    for chunk in payload.chunks:
        digester.update(chunk)
    return digester.finish()
