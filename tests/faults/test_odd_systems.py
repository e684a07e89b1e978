"""File systems, appliances and leftovers that a plain local disk does not have."""

import errno
import fcntl
import os
import signal
import subprocess
import sys

import pytest
from support import aged, content_id, image
from support.deployments import META, SQLITE, assert_whole
from support.realms import held, pngs, realm

from blobkit.adapters import disk


@pytest.mark.parametrize("name", [META, SQLITE])
def test_a_stores_folders_may_be_on_another_file_system(cli, written, monkeypatch, name):
    def replace(old, new, real=os.replace):
        if "blobs" in str(new) and os.path.dirname(old) != os.path.dirname(new) and os.path.isdir(os.path.dirname(new)):
            raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))
        real(old, new)

    monkeypatch.setattr(os, "replace", replace)
    folder = written(name)
    assert cli("migrate", folder, "--apply", "--json").json["sessions_cured"]
    assert_whole(folder)
    assert not list(folder.rglob("*.tmp"))


def test_locks_work_where_only_a_writable_file_can_be_locked(cli, written, monkeypatch):
    def flock(descriptor, operation, real=fcntl.flock):
        if operation & fcntl.LOCK_EX and fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
            raise OSError(errno.EBADF, os.strerror(errno.EBADF))
        real(descriptor, operation)

    monkeypatch.setattr(fcntl, "flock", flock)
    assert cli("migrate", written(SQLITE), "--apply", "--json").json["sessions_cured"]


def test_a_file_system_without_locks_is_refused_with_a_remedy(cli, written, monkeypatch):
    def flock(descriptor, operation):
        raise OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))

    monkeypatch.setattr(fcntl, "flock", flock)
    assert "mount it with locking" in cli("migrate", written(SQLITE), "--apply", status=1).stdout


@pytest.mark.parametrize("suffix", ["-journal", "-wal", "-shm"])
def test_a_pipe_beside_a_database_is_named_and_never_waited_for(written, suffix):
    os.mkfifo((folder := written(SQLITE)) / f"sessions.sqlite3{suffix}")
    for command in (["doctor"], ["migrate", "--apply"]):
        done = subprocess.run([sys.executable, "-m", "blobkit", *command, folder], capture_output=True, timeout=30)
        assert (done.returncode in (1, 3), b"not a regular file" in done.stdout) == (True, True)


def test_a_kill_between_a_blobs_two_files_leaves_no_missing_blob(cli, written, tmp_path):
    (tmp_path / "photo.png").write_bytes(image())
    folder = written(META)
    if (child := os.fork()) == 0:
        real = os.replace
        os.replace = lambda old, new: real(old, new) if new.endswith(".bin") else os.kill(os.getpid(), signal.SIGKILL)
        try:
            cli("put", "photo.png", "--store", folder)
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
    assert (folder / "blobs/objects" / f"{content_id(image())[7:]}.bin").exists()
    assert cli("verify", aged(folder), "--json").json["missing"] == 0


@pytest.mark.parametrize("litter", ["@eaDir", ".stfolder", ".snapshot", ".gitkeep", "System Volume Information"])
def test_a_folder_with_only_an_appliances_litter_is_an_empty_destination(cli, tmp_path, litter):
    (tmp_path / "backup" / litter).mkdir(parents=True)
    cli("copy", realm(tmp_path / "home", image()), "backup")
    assert held(tmp_path / "backup") == pngs(image())


def test_put_takes_a_project_and_leaves_an_appliances_thumbnails(cli, tmp_path):
    home = realm(tmp_path / "project/.rkat/realms/home")
    (tmp_path / "photos/@eaDir").mkdir(parents=True)
    (tmp_path / "photos/photo.png").write_bytes(image(1))
    (tmp_path / "photos/@eaDir/thumbnail.png").write_bytes(image(2))
    cli("put", "photos", "--store", "project")
    assert held(home / "blobs") == pngs(image(1))


def test_on_macos_a_sync_reaches_the_drive(tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(disk.sys, "platform", "darwin")
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda descriptor, command: asked.append(command))
    with disk.replacing(tmp_path / "file") as file:
        file.write(b"1")
    assert asked == [51, 51]  # The file, and then its folder.
