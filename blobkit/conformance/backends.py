"""The Backend contract as tests. Run them on a backend of your own with pytest:

class TestMyBackend(BackendConformance):
    @pytest.fixture
    def backend(self, tmp_path):
        return MyBackend(tmp_path)  # New and empty for each test.
"""

import pickle
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from unittest import TestCase

from blobkit.store.backend import HEAD, WHOLE, Backend, Reader
from blobkit.store.layouts import LAYOUTS

_raises = TestCase().assertRaises
_SIZES = (0, 1, WHOLE, WHOLE + 1, 700_001)


def _put(backend: Backend, key: str, data: bytes) -> None:
    with backend.writing(), backend.stage() as staged:
        for start in range(0, len(data), 100_000):
            staged.write(data[start : start + 100_000])
        staged.commit(key)


def _rest(file: Reader) -> bytes:
    with closing(file):
        return b"".join(iter(lambda: file.read(50_000), b""))


class BackendConformance:
    """Subclass it, and give a `backend` fixture."""

    def test_bytes_come_back_by_every_way_of_reading(self, backend: Backend) -> None:
        for size in _SIZES:
            _put(backend, key := f"folder/{size}", data := random.Random(size).randbytes(size))
            file = backend.open(key)
            assert (file.size, _rest(file)) == (size, data)
            buffer, filled = memoryview(bytearray(size + 1)), 0
            with closing(backend.open(key)) as file:
                while count := file.readinto(buffer[filled:]):
                    filled += count
            assert buffer[:filled] == data
            head, rest = backend.skim(key)
            assert rest is None or size > WHOLE
            assert rest is None or len(head) <= HEAD
            assert head + (_rest(rest) if rest else b"") == data
            if size:
                ends = backend.ends(key, 6)
                assert (ends.size, data[: len(ends.head)], ends.tail) == (size, ends.head, data[-6:])

    def test_an_absent_key_is_not_found_and_an_absent_folder_is_empty(self, backend: Backend) -> None:
        _put(backend, "folder/key", b"1")
        for key in ("folder/other", "folder/ke", "other/key"):
            with _raises(FileNotFoundError):
                backend.open(key)
        assert list(backend.names("other")) == list(backend.names("fold")) == []

    def test_nothing_shows_before_a_commit_or_stays_without_one(self, backend: Backend) -> None:
        _put(backend, "folder/key", b"old")
        with suppress(ZeroDivisionError), backend.stage() as staged:
            staged.write(b"new")
            assert _rest(backend.open("folder/key")) == b"old"
            raise ZeroDivisionError
        assert (list(backend.names("")), list(backend.names("folder"))) == (["folder"], ["key"])

    def test_a_commit_replaces_and_preserve_keeps_the_old_bytes(self, backend: Backend) -> None:
        _put(backend, "folder/key", b"old and longer")
        backend.preserve("folder/key", "folder/copy")
        backend.preserve("folder/absent", "folder/none")
        _put(backend, "folder/key", b"new")
        backend.sync(["folder/key"], ["folder/copy"])
        found = {name: _rest(backend.open(f"folder/{name}")) for name in backend.names("folder")}
        assert found == {"key": b"new", "copy": b"old and longer"}

    def test_names_are_in_order_and_within_their_bounds(self, backend: Backend) -> None:
        names = ["00a", "0fb", "10c", "a0d", "ffe"]
        for name in reversed(names):
            _put(backend, f"folder/{name}", b"1")
        _put(backend, "other/inner/key", b"1")
        assert list(backend.names("folder")) == names
        assert list(backend.names("folder", "0f", "a0")) == ["0fb", "10c"]
        assert list(backend.names("folder", "a0", None)) == ["a0d", "ffe"]
        assert (list(backend.names("")), list(backend.names("other"))) == (["folder", "other"], ["inner"])

    def test_delete_removes_one_key_and_ignores_an_absent_one(self, backend: Backend) -> None:
        for key in ("folder/a", "folder/ab"):
            _put(backend, key, b"1")
        for _ in range(2):
            backend.delete("folder/a")
        assert list(backend.names("folder")) == ["ab"]

    def test_writers_of_one_key_never_mix(self, backend: Backend) -> None:
        versions = [bytes([number]) * 300_000 for number in range(8)]
        with ThreadPoolExecutor(len(versions)) as pool:
            list(pool.map(lambda data: _put(backend, "folder/key", data), versions))
        assert _rest(backend.open("folder/key")) in versions

    def test_a_persistent_backend_reaches_the_same_objects_once_pickled(self, backend: Backend) -> None:
        _put(backend, "folder/key", b"1")
        twin = pickle.loads(pickle.dumps(backend)) if backend.is_persistent else backend
        assert (_rest(twin.open("folder/key")), twin.identity()) == (b"1", backend.identity())

    def test_both_layouts_work_on_it(self, backend: Backend) -> None:
        for name, layout in LAYOUTS.items():
            store, data = layout(backend), name.encode() * 30_000
            blob_id = store.put(data, media_type="text/plain").blob_id
            assert (list(store), store.get_bytes(blob_id).data) == ([blob_id], data)
            store.delete(blob_id)
