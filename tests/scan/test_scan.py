"""The scan engine gives the same answer however it runs."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from support import DATA, content_id, flip, image, plant

from blobkit import BadInput, verify
from blobkit.adapters import open_store
from blobkit.adapters.backends.local import LocalBackend
from blobkit.adapters.formats.checkpoint import FolderCheckpoint
from blobkit.scan import checkpoint as resuming, pools, sizing
from blobkit.scan.engine import scan
from blobkit.scan.plan import Plan, nth_share

COUNT = 600
IDS = sorted(content_id(image(seed)) for seed in range(COUNT))
DIGESTS = [blob_id[7:] for blob_id in IDS]


@pytest.fixture(scope="module", params=["meerkat", "meta"])
def folder(request, tmp_path_factory):
    """A store in which the first and the last blob are damaged."""
    folder = tmp_path_factory.mktemp("blobs")
    for data in map(image, range(COUNT)):
        path = plant(folder, request.param, content_id(data), data)
        if content_id(data) in (IDS[0], IDS[-1]):
            flip(path)
    return folder


@pytest.fixture(autouse=True)
def _small_batches(monkeypatch):
    monkeypatch.setattr(sizing, "_BATCH_WORK", (1, 100_000))


def echo(store, digests):
    return digests


def scanned(folder, plan):
    return [digest for part in scan(open_store(folder), echo, plan) for digest in part.result]


def in_a_new_process(program, folder):
    """Test runners have threads, under which a scan never forks."""
    prelude = "import sys, blobkit, blobkit.adapters; store = blobkit.adapters.open_store(sys.argv[1])\n"
    command = [sys.executable, "-c", prelude + program, folder]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=100, cwd=DATA.parent)


@pytest.mark.parametrize("plan", [Plan(), Plan(workers=1), Plan(workers=3), Plan(workers=5, threads=True)])
def test_every_blob_comes_once_and_in_order(folder, plan):
    assert scanned(folder, plan) == DIGESTS


def test_it_runs_from_a_callers_thread_and_on_a_callers_executor(folder):
    with ThreadPoolExecutor(2) as pool:
        assert pool.submit(scanned, folder, Plan(workers=2)).result() == DIGESTS
        assert scanned(folder, Plan(executor=pool)) == DIGESTS


def test_workers_that_cannot_see_the_folder_hide_no_damage(folder, tmp_path):
    class Elsewhere(ThreadPoolExecutor):
        def submit(self, task, batch):
            blind = type(task.args[0])(LocalBackend(tmp_path / "not-mounted"))
            return super().submit(task.func, blind, *task.args[1:], batch)

    with Elsewhere() as pool:
        report = verify(open_store(folder), Plan(executor=pool))
    assert (report.ok, report.corrupt) == (COUNT - 2, 2)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_worker_processes_find_the_same_damage(folder, method):
    program = f"""import multiprocessing, resource; multiprocessing.set_start_method({method!r})
report = blobkit.verify(store, blobkit.Plan(workers=2))
had_workers = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss > 0
print(report.ok, *(each.blob_id for each in report.problems), had_workers)"""
    assert in_a_new_process(program, folder).stdout.split() == [str(COUNT - 2), IDS[0], IDS[-1], "True"]


def die_in_a_worker(parent, store, digests):
    if os.getpid() != parent:
        os.kill(os.getpid(), signal.SIGKILL)
    return digests


def scan_with_dying_workers(store):
    parts = scan(store, partial(die_in_a_worker, os.getpid()), Plan(workers=2))
    print(*(digest for part in parts for digest in part.result))


def test_a_killed_workers_blobs_are_still_scanned(folder):
    result = in_a_new_process("from scan import test_scan; test_scan.scan_with_dying_workers(store)", folder)
    assert (result.stdout.split(), result.stderr) == (DIGESTS, "")


def test_a_small_store_starts_no_workers(folder, monkeypatch):
    monkeypatch.delattr(pools, "process_pool")
    assert scanned(folder, Plan()) == DIGESTS


@pytest.mark.skipif(sys.platform != "linux", reason="needs CPU affinity")
def test_workers_are_sized_to_the_cpus_that_the_process_may_use(folder):
    program = """import os, blobkit.scan.pools; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
print(blobkit.scan.pools.usable_cpus())"""
    assert in_a_new_process(program, folder).stdout == "1\n"


@pytest.mark.parametrize("count", [1, 3, 7])
def test_shards_together_cover_each_blob_once(folder, count):
    shares = [scanned(folder, Plan(nth_share(index + 1, count))) for index in range(count)]
    assert [digest for share in shares for digest in share] == DIGESTS


def test_a_sample_has_its_share_and_changes_with_the_seed(folder):
    first, second = (scanned(folder, Plan(sample=25, seed=seed)) for seed in (0, 1 << 31))
    assert 110 < len(first) < 190
    assert not set(first) & set(second)


def test_progress_ends_at_the_true_total(folder):
    calls = []
    scanned(folder, Plan(progress=lambda *call: calls.append(call)))
    assert calls[-1] == (COUNT, COUNT)
    assert calls == sorted(calls, key=lambda call: call[0])


def interrupt(folder, checkpoint, monkeypatch):
    def stop(done, _):
        if done > COUNT // 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(resuming, "_SAVE_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        verify(open_store(folder), Plan(progress=stop), FolderCheckpoint(checkpoint))


def test_an_interrupted_run_resumes_and_then_retires_its_checkpoint(folder, tmp_path, monkeypatch):
    interrupt(folder, tmp_path, monkeypatch)
    for resumed in (True, False):
        calls = {}
        report = verify(open_store(folder), Plan(progress=calls.__setitem__), FolderCheckpoint(tmp_path))
        assert (report.ok, [problem.blob_id for problem in report.problems]) == (COUNT - 2, [IDS[0], IDS[-1]])
        assert (report.targets[0].resumed_from is not None) == resumed == (max(calls) < 0.6 * COUNT)
        assert list(tmp_path.iterdir()) == []


def test_a_checkpoint_serves_only_the_run_that_made_it(folder, tmp_path, monkeypatch):
    interrupt(folder, tmp_path, monkeypatch)
    assert verify(open_store(folder), Plan(nth_share(1, 2)), FolderCheckpoint(tmp_path)).targets[0].resumed_from is None


@pytest.mark.parametrize(("text", "cause"), [('{"version":2}', "newer blobkit"), ('{"version":1,"ru', "damaged")])
def test_a_checkpoint_that_cannot_be_read_is_refused(folder, tmp_path, monkeypatch, text, cause):
    interrupt(folder, tmp_path, monkeypatch)
    next(tmp_path.iterdir()).write_text(text)
    with pytest.raises(BadInput, match=cause):
        verify(open_store(folder), Plan(), FolderCheckpoint(tmp_path))


@pytest.mark.parametrize("at_once", [7, COUNT])
def test_a_folder_that_is_listed_in_several_parts(folder, monkeypatch, at_once):
    monkeypatch.setattr("blobkit.adapters.backends.local._LISTED_AT_ONCE", at_once)
    assert scanned(folder, Plan()) == DIGESTS


@pytest.mark.parametrize(
    ("size", "latency", "threads"),
    [(9000, 0.0001, 16), (9 << 20, 0.0001, 4), (9000, 0.01001, 125), (9000, 0.3, 200), (9 << 20, 0.3, 32)],
)
def test_a_remote_store_gets_as_many_threads_as_its_latency_needs(folder, monkeypatch, size, latency, threads):
    store, pools_made = open_store(folder), []
    store.concurrency = 200
    monkeypatch.setattr(sizing, "_timed_size", lambda *_: (size, latency))
    monkeypatch.setattr(pools, "usable_cpus", lambda: 2)
    monkeypatch.setattr(pools, "thread_pool", lambda count, _: pools_made.append(count) or ThreadPoolExecutor(count))
    assert [digest for part in scan(store, echo, Plan(threads=True)) for digest in part.result] == DIGESTS
    assert pools_made == [threads]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has CPU affinity")
@pytest.mark.parametrize(("sizes", "shared"), [([100, 9000], True), ([100, 900_000], False), ([], False)])
def test_only_threads_for_small_blobs_share_a_cpu_and_the_caller_keeps_its_own(sizes, shared):
    usable = os.sched_getaffinity(0)
    with pools.thread_pool(4, sizes) as pool:
        (used,) = set(map(frozenset, pool.map(os.sched_getaffinity, [0] * 50)))
    assert len(used) == (1 if shared else len(usable))
    assert os.sched_getaffinity(0) == usable
