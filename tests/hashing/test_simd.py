"""The lanes against hashlib."""

import hashlib
import io
import os
import random
import subprocess
import sys

import pytest
from support import ShortReads

from blobkit.hashing import codec
from blobkit.hashing.simd import jit, kernels, lanes
from blobkit.hashing.simd.lanes import KERNELS, PIECE, Kernel, Lanes
from blobkit.hashing.streams import OpenSSL, fastest_engine

PRESENT = jit.cpu_features()
SMALL_KERNEL = ("alphabet_check", 64, frozenset())

pytestmark = pytest.mark.skipif(not PRESENT, reason="the lanes are for x86-64")


def compiled(kernel):
    """Vector code runs on whatever instructions the CPU has. The SHA instructions must be there."""
    if kernel.generator == "sha_ni_lanes" and not kernel.features <= PRESENT:
        pytest.skip("this CPU has no SHA instructions")
    return Lanes("test", [kernel._replace(features=kernel.features & PRESENT)])


@pytest.fixture(
    scope="module",
    params=[*KERNELS, Kernel("vector_lanes", 16, frozenset({"avx2"})), fastest_engine, OpenSSL],
    ids=lambda each: getattr(each, "__name__", None) or f"{each.generator}-{each.width}-{min(each.features)}",
)
def engine(request):
    return compiled(request.param) if isinstance(request.param, Kernel) else request.param()


def assert_hashes(engine, messages, opener=io.BytesIO):
    expected = {opener(message): hashlib.sha256(message).hexdigest() for message in messages}
    assert dict(engine.hash_all(expected)) == expected
    assert engine.hash_each(messages) == list(expected.values())


def test_every_length_to_300(engine):
    assert_hashes(engine, [random.Random(size).randbytes(size) for size in range(301)])


@pytest.mark.parametrize("count", [0, 1, 2, 3, 9, 15, 16, 17, 40])
def test_uneven_lanes(engine, count):
    rng = random.Random(count)
    assert_hashes(engine, [rng.randbytes(int(2 ** rng.uniform(0, 20))) for _ in range(count)])


@pytest.mark.parametrize("count", [1, 2, 15, 16, 17, 32, 33])
def test_lanes_that_end_together(engine, count):
    rng = random.Random(count)
    assert_hashes(engine, [rng.randbytes(1000) for _ in range(count)])
    assert_hashes(engine, [rng.randbytes(rng.choice([0, 100, 200])) for _ in range(count)])


def test_lengths_around_a_piece(engine):
    data = random.Random(1).randbytes(2 * PIECE + 70)
    assert_hashes(engine, [data[: edge + offset] for edge in (PIECE, 2 * PIECE) for offset in range(-70, 70, 3)])


def test_large_inputs_in_short_reads(engine):
    rng = random.Random(2)
    messages = [rng.randbytes(rng.randrange(1 << 20, 3 << 20)) for _ in range(5)]
    assert_hashes(engine, messages, lambda data: ShortReads(data, most=50_000))


def test_only_base64_digits_pass_the_alphabet_check(engine):
    for size in (1, 63, 64, 65, 130, 1001):
        for place in {0, size // 2, size - 2, size - 1} - {-1}:
            text = bytearray(b"A" * size)
            for text[place] in range(256):
                expected = chr(text[place]).isascii() and (chr(text[place]).isalnum() or text[place] in b"+/")
                assert engine.is_digits(memoryview(text)) == codec.is_digits(bytes(text)) == expected


def test_a_kernel_that_fails_the_self_test_is_not_used(monkeypatch):
    assert (lanes.lanes_for_this_cpu() is not None) == any(kernel.features <= PRESENT for kernel in KERNELS)
    monkeypatch.setattr(lanes, "INITIAL_STATE", [1] * 8)
    assert lanes.lanes_for_this_cpu() is None


def test_another_cpu_gets_no_lanes(monkeypatch):
    monkeypatch.setattr(jit, "cpu_features", lambda: {"avx2"})
    assert lanes.lanes_for_this_cpu() is None


def test_without_the_extra_the_engine_is_openssl():
    program = "import sys; sys.modules['llvmlite'] = None; from blobkit.cli.main import main; main(['--version'])"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).endswith("with OpenSSL\n")


def test_where_executable_memory_is_forbidden_the_engine_is_openssl():
    program = """if True:
        import ctypes, sys
        PR_SET_MDWE, REFUSE_EXEC_GAIN = 65, 1  # What systemd's MemoryDenyWriteExecute sets.
        if sys.platform != "linux" or ctypes.CDLL(None).prctl(PR_SET_MDWE, REFUSE_EXEC_GAIN, 0, 0, 0):
            sys.exit(77)
        from blobkit.cli.main import main
        main(["--version"])
    """
    result = subprocess.run([sys.executable, "-c", program], text=True, capture_output=True)
    if result.returncode == 77:
        pytest.skip("this kernel has no PR_SET_MDWE")
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.endswith("with OpenSSL\n")


def test_with_only_a_wide_kernel_a_lone_stream_goes_to_openssl():
    engine, runs = compiled(KERNELS[0]), []
    ((kernel, run),) = engine._kernels
    engine._kernels = [(kernel, lambda places: runs.append(places) or run(places))]
    assert_hashes(engine, [bytes(1000)])
    assert not runs
    assert len(list(engine.hash_all(io.BytesIO(bytes(1000)) for _ in range(kernel.width + 1)))) == kernel.width + 1
    assert len(runs) == 1
    assert_hashes(engine, [bytes(1000), b"x" * 1000])
    assert len(runs) == 3


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """The one cached file, and a list that grows with each compile."""
    compiles, generate = [], kernels.alphabet_check
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(kernels, "alphabet_check", lambda *given: compiles.append(given) or generate(*given))
    jit.address_of(*SMALL_KERNEL)
    (file,) = (tmp_path / "blobkit").iterdir()
    return file, compiles


def test_code_is_compiled_once_into_a_private_folder(cache):
    file, compiles = cache
    jit.address_of(*SMALL_KERNEL)
    assert len(compiles) == 1
    assert file.parent.stat().st_mode & 0o077 == file.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    "spoil",
    [
        lambda file: file.write_bytes(file.read_bytes()[:-9]),
        lambda file: file.chmod(0o666),
        lambda file: file.parent.chmod(0o777),
        lambda file: file.symlink_to(file.rename(file.with_name("moved"))),
        lambda file: (file.unlink(), os.mkfifo(file)),
    ],
    ids=["torn", "writable", "in a writable folder", "a link", "a FIFO"],
)
def test_cached_code_that_cannot_be_trusted_is_compiled_again(cache, spoil):
    file, compiles = cache
    spoil(file)
    jit.address_of(*SMALL_KERNEL)
    assert len(compiles) == 2
