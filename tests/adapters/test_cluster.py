"""A real Dask scheduler with worker processes, all on loopback."""

import os
import sys
from contextlib import ExitStack
from subprocess import DEVNULL

import pytest
from distributed import Client, LocalCluster
from support import content_id, flip, image, plant
from support.s3_fixtures import key_program
from support.servers import free_port, running

from blobkit import BadInput
from blobkit.adapters import cluster
from blobkit.adapters.cluster import ClusterFailed, dask_executor

pytest_plugins = ["support.s3_fixtures"]


def scheduler():
    return LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0", silence_logs=50)


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    """A scheduler's address, and its two worker processes. Their own environment names no S3 server that works."""
    with scheduler() as local, ExitStack() as stack:
        address = local.scheduler_address
        command = sys.executable, "-m", "distributed.cli.dask_worker", address, "--host=127.0.0.1", "--nthreads=2"
        options = "--no-nanny", "--no-dashboard", f"--local-directory={tmp_path_factory.mktemp('dask')}"
        workers = [stack.enter_context(running(*command, *options, stderr=DEVNULL)) for _ in range(2)]
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        yield address, workers


@pytest.fixture
def files(tmp_path):
    return [plant(tmp_path / "blobs", "meerkat", content_id(data), data) for data in map(image, range(24))]


def test_a_cluster_gives_the_local_report_and_a_second_run_sees_new_damage(cli, dask, files):
    verify = "verify", "blobs", "--json"
    assert cli(*verify, "--scheduler", dask[0]).json == cli(*verify).json
    flip(files[3])
    report = cli(*verify, "--scheduler", dask[0], status=1).json
    assert report == cli(*verify, status=1).json
    assert (report["ok"], report["corrupt"]) == (23, 1)


def test_the_same_task_is_run_again_and_never_answered_from_a_cache(dask, tmp_path):
    with dask_executor(dask[0]) as executor:
        for text in ("first", "second"):
            (tmp_path / "file").write_text(text)
            assert executor.submit((tmp_path / "file").read_text).result() == text


def test_a_worker_with_another_version_is_refused(dask, monkeypatch):
    monkeypatch.setattr(cluster, "__version__", "99")
    with pytest.raises(BadInput, match="needs blobkit 99"), dask_executor(dask[0]):
        pass


def test_a_cancelled_task_makes_the_run_incomplete(dask):
    from time import sleep

    from distributed import Future

    with pytest.raises(ClusterFailed, match="incomplete"), dask_executor(dask[0]) as executor:
        future = executor.submit(sleep, 0.3)
        executor._client.cancel([Future(key, executor._client) for key in executor._client.futures])
        future.result()


def test_each_run_looks_up_the_workers_keys_anew(cli, tmp_path, dask, stored, proxy):
    def set_environment(variables):
        before = dict(os.environ)
        os.environ.clear()
        os.environ.update(variables)
        return before

    url = stored("meerkat", image())
    (tmp_path / "config").write_text("[default]\n" + key_program(tmp_path / "keys"))
    keyless = {name: value for name, value in os.environ.items() if "ACCESS_KEY" not in name}
    with Client(dask[0], set_as_default=False) as client:
        before, _ = client.run(set_environment, keyless | {"AWS_CONFIG_FILE": str(tmp_path / "config")}).values()
        try:
            for key in ("old", "rotated"):
                key_program(tmp_path / "keys", key)
                proxy.reset()
                cli("verify", url, "--shard", "1/32", "--scheduler", dask[0])
                assert proxy.access_keys() == {"dummy", key}  # The command's, and the workers'.
        finally:
            client.run(set_environment, before)


def test_a_worker_that_is_killed_midway_changes_nothing_in_the_report(cli, tmp_path, dask, files, on_moto, proxy):
    address, workers = dask
    flip(files[3])
    on_moto.upload(tmp_path / "blobs")
    verify = "verify", on_moto.url, "--shard", "1/4", "--json"
    first = min(files)
    flip(first, -9)
    on_moto.put(f"{first.parent.name}/{first.name}", first.read_bytes())
    local = cli(*verify, status=1).json

    def kill(forward):
        workers[0].kill()
        return forward()

    proxy.spoil(r"GET .*\.json", kill, times=1)
    assert cli(*verify, "--scheduler", address, status=1).json == local
    assert local["ok"] > 0
    assert [worker.poll() for worker in workers] == [-9, None]


def test_a_scheduler_without_workers_is_named():
    with scheduler() as local, pytest.raises(BadInput, match="has no workers"):
        dask_executor(local.scheduler_address, timeout=1).__enter__()


@pytest.mark.parametrize("address", ["tcp://127.0.0.1:{}", "bogus://127.0.0.1:{}", "127.0.0.1:port", " "])
def test_an_address_where_no_scheduler_answers_is_named(address):
    with pytest.raises(BadInput, match="scheduler"), dask_executor(address.format(free_port()), timeout=0.2):
        pass


def test_without_the_extra_the_error_says_what_to_install(cli, files, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "blobkit[dask]" in cli("verify", "blobs", "--scheduler", "tcp://127.0.0.1:1", status=2).stderr
