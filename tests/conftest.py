"""Fixtures that all tests share."""

import gc
import json
import os
import shutil
import signal
import tarfile
from contextlib import suppress
from datetime import datetime
from functools import cache

import botocore.session
import pytest
from click.testing import CliRunner
from hypothesis import settings
from support import DATA, tree

import blobkit
from blobkit.cli.main import main

pytest.register_assert_rewrite("support.backups", "support.s3_fixtures")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_configure():
    # A shell's background job ignores Ctrl-C, and so would the commands that tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Many tests start the command afresh, which would compile its modules each time.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    # Temporary folders go in memory where there is room, since most tests make and delete a deployment.
    with suppress(OSError, AttributeError):
        memory = os.statvfs("/dev/shm")
        if memory.f_bavail * memory.f_frsize > 4 << 30 and not memory.f_flag & os.ST_NOEXEC:
            os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", "/dev/shm")


def pytest_collection_finish():
    gc.freeze()  # The collector would go through every module and test again and again.


@pytest.fixture(scope="session", autouse=True)
def _one_reading_of_the_s3_api():
    """botocore parses megabytes of JSON for each new session."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(botocore.session, "create_loader", cache(botocore.session.create_loader))
        yield


@pytest.fixture(scope="session", autouse=True)
def _sealed_environment(tmp_path_factory):
    """No test meets the user's stores, keys, caches or AWS account."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_") or name in ("BLOBKIT_STORE", "SUDO_USER")]:
            patch.delenv(name)
        for name, value in {
            "HOME": home,
            "TMPDIR": tmp_path_factory.mktemp("scratch"),
            "XDG_STATE_HOME": home / "state",
            "XDG_DATA_HOME": home / "data",
            "XDG_CACHE_HOME": home / "cache",
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy-secret",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_ENDPOINT_URL": "http://127.0.0.1:1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": home / "aws-config",
            "AWS_SHARED_CREDENTIALS_FILE": home / "aws-credentials",
        }.items():
            patch.setenv(name, str(value))
        yield


@pytest.fixture(autouse=True)
def _no_wait_for_the_disk(monkeypatch):
    """No test can see whether a sync reached the device. Those on power cuts record the calls themselves."""
    monkeypatch.setattr(os, "fsync", os.fstat)
    monkeypatch.setattr("blobkit.adapters.backends.batched.start_writing_out", os.stat)


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs a command in `tmp_path`. It fails on a traceback, or on another exit status than `status`, if given."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0, input=None):
        result = CliRunner().invoke(main, list(map(str, arguments)), input=input, catch_exceptions=False)
        assert status in (None, result.exit_code), result.output
        if "--json" in arguments and result.stdout:
            result.json = json.loads(result.stdout)
            if isinstance(result.json, dict) and "messages" not in list(result.json)[:3]:  # A session is no report.
                assert result.json.pop("blobkit_version") == blobkit.__version__
                assert datetime.fromisoformat(result.json.pop("started_at")).tzinfo
        return result

    return run


@pytest.fixture(scope="session")
def _unpacked(tmp_path_factory):
    @cache
    def unpack(name):
        with tarfile.open(DATA / "written" / f"{name}.tar.xz") as archive:
            archive.extractall(folder := tmp_path_factory.mktemp("written"), filter="data")
        return folder / name

    return unpack


@pytest.fixture
def written(tmp_path, _unpacked):
    """Copies a deployment that the real code wrote, and gives its realm or state directory."""

    def copy(name):
        folder = shutil.copytree(_unpacked(name), tmp_path / name, dirs_exist_ok=True)
        return folder / "demo" if name.startswith("realms") else folder

    return copy


@pytest.fixture
def no_live_writer(monkeypatch):
    """Half a blob that a test has just planted is no write in progress, so nothing waits for the rest."""
    monkeypatch.setattr("blobkit.scan.verdicts._LIVE_WRITE_SECONDS", 0)


@pytest.fixture
def heals(cli, tmp_path):
    """A dry run changes no byte and foretells the repair. A second repair finds nothing. Gives the origins."""

    def run(target, *options, giving="origin"):
        before = tree(tmp_path)
        foretold = cli("repair", target, *options, "--json").json
        assert (foretold["mode"], tree(tmp_path)) == ("dry_run", before)
        done = cli("repair", target, *options, "--apply", "--json").json
        assert (done["mode"], done["restored"], done["unrecoverable"]) == ("apply", foretold["restored"], [])
        after = tree(tmp_path)
        assert set(before.values()) <= set(after.values()), "a file was lost"
        assert cli("repair", target, *options, "--apply", "--json").json["restored"] == []
        assert tree(tmp_path) == after
        return {blob["blob_id"]: blob[giving] for blob in done["restored"]}

    return run
