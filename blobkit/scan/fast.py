"""The fast path, which can only say "good". Everything else is read again by the plain path."""

import hashlib
import re
import threading
from collections import deque
from collections.abc import Hashable, Iterator
from contextlib import ExitStack, closing
from functools import lru_cache
from sys import intern

from blobkit.errors import InvalidBase64
from blobkit.hashing import codec
from blobkit.hashing.media import canonical_media_type
from blobkit.hashing.recipes import Recipe
from blobkit.hashing.streams import Engine, OpenSSL, fastest_engine
from blobkit.scan.stream import DecodedStream, HashStream
from blobkit.scan.verdicts import Status, Verdict, verify_one
from blobkit.store.base import BlobStore
from blobkit.store.values import Slice

_WORTH_LANES = 60 << 20  # Twice this repays loading the lanes, and a batch is at most half of a worker's share.
_LOOK_AHEAD = 16
_WORTH_SORTING = 512
_SMALL_AT_ONCE = 64
_START = 24  # Whole base64 groups, and room for an image's signature.
_OK, _MEERKAT = Status.OK, Recipe.MEERKAT
_OTHER = {_MEERKAT: Recipe.META, Recipe.META: _MEERKAT}
_LIKE_BASE64 = re.compile(rb"[A-Za-z0-9+/=]{16}|[A-Za-z0-9+/=]*\Z")
_remote_lanes = threading.Semaphore(4)  # Each lane holds a connection, so only this many threads get lanes.


def verify_batch(store: BlobStore, digests: list[str], *, with_twins: bool = False) -> list[Verdict]:
    """A verdict on each blob, in order. It is a scan's job."""
    good = verify_fast(store, digests, with_twins=with_twins)
    return [good.get(digest) or verify_one(store, digest) for digest in digests]


def verify_fast(
    store: BlobStore, digests: list[str], engine: Engine | None = None, *, with_twins: bool = False
) -> dict[str, Verdict]:
    """The blobs that the fast path proves. By default, the amount of work picks the engine."""
    with ExitStack() as stack:
        run = stack.enter_context(closing(_Confirming(store, digests, with_twins)))
        if store.concurrency > 1:
            if _remote_lanes.acquire(blocking=False):
                stack.callback(_remote_lanes.release)
            else:
                engine = engine or OpenSSL()
        run.hash_all(engine or run.suitable_engine())
    return run.good


class _RecipeGuess:
    """The recipe that objects of some kind last turned out to have. A wrong guess only costs a second pass."""

    recipe = Recipe.MEERKAT


@lru_cache(4096)
def _recipe_guess(hint: Hashable) -> _RecipeGuess:
    return _RecipeGuess()


@lru_cache(256)
def _preamble(media_type: str) -> bytes:
    """What every recipe starts with. Empty for a type that is not canonical, where they differ, or very long."""
    usual = len(media_type) < 256 and media_type == canonical_media_type(media_type)
    return Recipe.MEERKAT.preamble(media_type) if usual else b""


def _content_digest(piece: Slice) -> str | None:
    """It may come to be stored, so it is OpenSSL's."""
    if piece.rest:
        return None
    return hashlib.sha256(
        _preamble(piece.media_type) + (piece.head if piece.is_text else codec.encode(piece.head))
    ).hexdigest()


class _Confirming:
    """Small objects are read whole, and hashed some at a time. Large ones wait, open, to be streamed."""

    def __init__(self, store: BlobStore, digests: list[str], with_twins: bool) -> None:
        self.good: dict[str, Verdict] = {}
        self._store, self._count, self._with_twins = store, len(digests), with_twins
        self._small_at_once = _SMALL_AT_ONCE if store.concurrency == 1 else 1  # There are hundreds of such threads.
        self._sizes = (
            list(map(store.stored_size, digests))
            if store.concurrency == 1 and 1 < self._count <= _WORTH_SORTING
            else []
        )
        if self._sizes:  # Among uneven objects, a large one that started late would end alone, beside empty lanes.
            digests = [digest for _, digest in sorted(zip(self._sizes, digests, strict=True), reverse=True)]
        self._unopened, self._ahead = deque(digests), store.read_ahead(digests)
        self._small: list[tuple[str, Slice]] = []
        self._large: deque[tuple[str, Slice]] = deque()
        self._hashing: set[HashStream | DecodedStream] = set()
        self._second_guess: dict[str, Recipe] = {}

    def suitable_engine(self) -> Engine:
        """Judged by the first objects. Few of a remote store's are opened ahead, as an idle transfer may be cut."""
        self._open_until(_LOOK_AHEAD if self._store.concurrency == 1 else 2)
        lengths = [piece.length for _, piece in (*self._small, *self._large)]
        total = sum(self._sizes) or sum(lengths) * self._count // max(self._count - len(self._unopened), 1)
        worth = len(lengths) > 1 and total > _WORTH_LANES
        return fastest_engine() if worth or fastest_engine.cache_info().currsize else OpenSSL()

    def hash_all(self, engine: Engine) -> None:
        while self._large or self._small or self._unopened:
            for message, found in engine.hash_all(self._messages(engine)):
                self._hashing.remove(message)
                if message.size is not None:
                    self._settle(message.digest, message.piece, message.recipe, message.size, found)

    def _messages(self, engine: Engine) -> Iterator[HashStream | DecodedStream]:
        for digest, piece in self._each_large(engine):
            recipe = self._guess(digest, piece)
            is_decoded = piece.is_text and recipe is not _MEERKAT
            message = (
                DecodedStream(digest, piece) if is_decoded else HashStream(digest, piece, recipe, engine.is_digits)
            )
            self._hashing.add(message)
            yield message

    def _each_large(self, engine: Engine) -> Iterator[tuple[str, Slice]]:
        """The small objects between them are hashed on the way."""
        while self._large or self._small or self._unopened:
            self._open_until(1)
            if self._large:
                yield self._large.popleft()
            else:
                self._hash_small(engine)

    def _open_until(self, large: int) -> None:
        unopened, small, cut = self._unopened, self._small, self._store.slice
        while unopened and len(self._large) < large and len(small) < self._small_at_once:
            next(self._ahead, None)
            try:
                piece = cut(digest := unopened.popleft())
            except OSError:
                continue
            if piece and _preamble(piece.media_type):
                (self._large if piece.rest else small).append((digest, piece))
            elif piece:
                piece.close()

    def _hash_small(self, engine: Engine) -> None:
        tries, messages, small, self._small = [], [], self._small, []
        for digest, piece in small:
            recipe, data, size = self._guess(digest, piece), piece.head, piece.length
            if piece.is_text:
                try:
                    size = len(decoded := codec.decode(data))
                except InvalidBase64:
                    continue
                data = data if recipe is _MEERKAT else decoded
            elif recipe is _MEERKAT:
                data = codec.encode(data)
            tries.append((digest, piece, recipe, size))
            messages.append(_preamble(piece.media_type) + data)
        for (digest, piece, recipe, size), found in zip(tries, engine.hash_each(messages), strict=True):
            self._settle(digest, piece, recipe, size, found)

    def _guess(self, digest: str, piece: Slice) -> Recipe:
        return self._second_guess.get(digest) or _recipe_guess(piece.hint).recipe

    def _settle(self, digest: str, piece: Slice, recipe: Recipe, size: int, found: str) -> None:
        if found == digest:
            start = piece.head[:_START]
            start = codec.decode(start[: len(start) // 4 * 4]) if piece.is_text else start
            # Bytes that start as base64 text does may be a double-encoded image, which only the plain path tells.
            if recipe is _MEERKAT or not _LIKE_BASE64.match(start):
                if digest in self._second_guess:
                    _recipe_guess(piece.hint).recipe = recipe
                twin = _content_digest(piece) if self._with_twins and recipe is not _MEERKAT else None
                self.good[digest] = Verdict(digest, _OK, recipe, intern(piece.media_type), size, "", None, start, twin)
        elif digest not in self._second_guess:
            self._second_guess[digest] = _OTHER[recipe]
            if piece.rest:
                self._unopened.appendleft(digest)
            else:
                self._small.append((digest, piece))

    def close(self) -> None:
        for message in self._hashing:
            message.close()
        for _, piece in self._large:
            piece.close()
