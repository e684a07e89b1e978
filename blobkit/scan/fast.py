"""The fast path, which can only say "good". Everything else is read again by the plain path."""

import hashlib
import re
from collections import deque
from collections.abc import Hashable, Iterator
from functools import lru_cache

from blobkit.errors import InvalidBase64
from blobkit.hashing import codec
from blobkit.hashing.media import canonical_media_type
from blobkit.hashing.recipes import Recipe
from blobkit.hashing.streams import Engine, OpenSSL, fastest_engine
from blobkit.scan.message import Message
from blobkit.scan.verdicts import Status, Verdict, judge
from blobkit.store.base import BlobStore
from blobkit.store.values import Slice

_WORTH_LANES = 96 << 20  # Loading the lanes takes as long as they save on this many bytes.
_LOOK_AHEAD = 16
_OK, _MEERKAT = Status.OK, Recipe.MEERKAT
_GUESSES = {_MEERKAT: (_MEERKAT, Recipe.META), Recipe.META: (Recipe.META, _MEERKAT)}
_LIKE_BASE64 = re.compile(rb"[A-Za-z0-9+/=]{16}|[A-Za-z0-9+/=]*\Z")


def check(store: BlobStore, digests: list[str]) -> list[Verdict]:
    """A verdict on each blob, in order. It is a scan's job."""
    good = confirm(store, digests)
    return [good.get(digest) or judge(store, digest) for digest in digests]


def confirm(store: BlobStore, digests: list[str], engine: Engine | None = None) -> dict[str, Verdict]:
    """The blobs that the fast path proves. By default, the amount of work picks the engine."""
    run = _Confirming(store, digests)
    try:
        run.hash_large(engine or run.suitable_engine())
    finally:
        run.close()
    return run.good


class _Habit:
    """The recipe that last proved an object of some kind. A wrong guess only costs a second pass."""

    recipe = Recipe.MEERKAT


@lru_cache(4096)
def _habit(hint: Hashable) -> _Habit:
    return _Habit()


@lru_cache(256)
def _preamble(media_type: str) -> bytes | None:
    """What every recipe starts with. None for a type that is not canonical, where they differ, or very long."""
    usual = len(media_type) < 256 and media_type == canonical_media_type(media_type)
    return Recipe.MEERKAT.preamble(media_type) if usual else None


class _Confirming:
    """Small objects are hashed as they are met. Large ones wait, open, for an engine."""

    def __init__(self, store: BlobStore, digests: list[str]) -> None:
        self.good: dict[str, Verdict] = {}
        self._store, self._count = store, len(digests)
        self._unopened = deque(digests)
        self._large: deque[tuple[str, Slice]] = deque()
        self._hashing: set[Message] = set()
        self._second_guess: dict[str, Recipe] = {}

    def suitable_engine(self) -> Engine:
        """Lanes need many large objects open at once, which a remote store is too slow to gain from."""
        if self._store.concurrency > 1:
            return OpenSSL()
        self._open_until(_LOOK_AHEAD)
        share = (self._count - len(self._unopened)) / (self._count or 1)
        worth = sum(piece.length for _, piece in self._large) > _WORTH_LANES * share and len(self._large) > 1
        return fastest_engine() if worth or fastest_engine.cache_info().currsize else OpenSSL()

    def _open_until(self, large: int) -> bool:
        """Whether any large object waits. This loop is most of the time of a store of small blobs."""
        unopened, cut, good, sha256 = self._unopened, self._store.slice, self.good, hashlib.sha256
        while unopened and len(self._large) < large:
            digest = unopened.popleft()
            try:
                if (piece := cut(digest)) is None:
                    continue
                media_type, is_text, size, data, rest, _, hint = piece
                if not (preamble := _preamble(media_type)):
                    if rest:
                        rest.close()
                elif rest:
                    self._large.append((digest, piece))
                elif is_text:
                    if sha256(preamble + data).hexdigest() == digest:
                        good[digest] = Verdict(digest, _OK, _MEERKAT, media_type, len(codec.decode(data)))
                else:
                    habit = _habit(hint)
                    for recipe in _GUESSES[habit.recipe]:
                        hashed = codec.encode(data) if recipe is _MEERKAT else data
                        if sha256(preamble + hashed).hexdigest() == digest:
                            self._proven(digest, piece, recipe, size, habit)
                            break
            except (OSError, InvalidBase64):
                continue
        return bool(self._large)

    def _proven(self, digest: str, piece: Slice, recipe: Recipe, size: int, habit: _Habit) -> None:
        # Bytes that start as base64 text does may be a double-encoded image, which only the plain path tells.
        if recipe is _MEERKAT or not _LIKE_BASE64.match(piece.head):
            habit.recipe = recipe
            self.good[digest] = Verdict(digest, _OK, recipe, piece.media_type, size)

    def hash_large(self, engine: Engine) -> None:
        while self._large or self._unopened:
            for message, found in engine.hash_all(self._messages(engine)):
                self._hashing.remove(message)
                digest, piece = message.digest, message.piece
                if message.size is None:
                    continue
                if found == digest:
                    self._proven(digest, piece, message.recipe, message.size, _habit(piece.hint))
                elif not piece.is_text and digest not in self._second_guess:
                    self._second_guess[digest] = _GUESSES[message.recipe][1]
                    self._unopened.appendleft(digest)

    def _messages(self, engine: Engine) -> Iterator[Message]:
        while self._open_until(1):
            digest, piece = self._large.popleft()
            recipe = Recipe.MEERKAT if piece.is_text else self._second_guess.get(digest, _habit(piece.hint).recipe)
            self._hashing.add(message := Message(digest, piece, recipe, engine.is_digits))
            yield message

    def close(self) -> None:
        for opened in (*self._hashing, *(piece.rest for _, piece in self._large)):
            if opened:
                opened.close()
