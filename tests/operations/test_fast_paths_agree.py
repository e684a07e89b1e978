"""Whole commands give the same report with and without each way to be fast."""

import pyarrow.parquet
import pytest
from support import flip
from support.deployments import GENERATIONS, WEDGED, files_of, live_ids

from blobkit.adapters.backends.local import LocalBackend
from blobkit.adapters.sessions import sharing

COMMANDS = [("doctor",), ("verify",), ("migrate",), ("du",)]


def reports(cli, folder, *options):
    return [cli(*command, folder, "--json", *options, status=None).json for command in COMMANDS]


@pytest.fixture(params=[*GENERATIONS, WEDGED])
def damaged(request, written):
    folder = written(request.param)
    flip(files_of(folder, live_ids(folder)[0])[0])
    return folder


def test_sessions_that_are_shared_out_among_workers(cli, damaged, monkeypatch):
    alone, shared_among = reports(cli, damaged, "--workers", 1), []
    forked = sharing.forked
    monkeypatch.setattr(sharing, "_WORTH_WORKERS", 0)
    monkeypatch.setattr(sharing, "forked", lambda workers, job: shared_among.append(workers) or forked(workers, job))
    assert reports(cli, damaged, "--workers", 2) == alone
    assert 2 in shared_among


def test_the_plain_path_alone(cli, damaged, monkeypatch):
    fast = reports(cli, damaged, "--workers", 1)
    monkeypatch.setattr("blobkit.scan.fast.verify_fast", lambda *_, **__: {})
    assert reports(cli, damaged, "--workers", 1) == fast


@pytest.mark.parametrize("ahead", [2, 256])
def test_a_cold_disk_from_which_blobs_are_fetched_ahead(cli, damaged, monkeypatch, ahead):
    def all_reports():
        cli("manifest", "create", damaged, "-o", "inventory.parquet", "--force", status=1)
        return reports(cli, damaged, "--workers", 1), pyarrow.parquet.read_table("inventory.parquet").to_pylist()

    warm, asked_for, prefetch = all_reports(), [], LocalBackend.prefetch
    monkeypatch.setattr("blobkit.store.keyed._BLOBS_AHEAD", ahead)
    monkeypatch.setattr(LocalBackend, "is_cold", lambda *_: True)
    monkeypatch.setattr(LocalBackend, "prefetch", lambda backend, key: asked_for.append(prefetch(backend, key)))
    assert all_reports() == warm
    assert asked_for
