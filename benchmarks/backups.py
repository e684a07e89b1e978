"""`backup`, `restore` and `verify` of a repository, beside restic."""

import os
import random
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from unittest.mock import patch

import curing
import pyrage
from harness import Command, Row, Work, blobkit, faster, headline, memory, race
from setting import CHECKOUT, Setting
from stores import MIB, files_of, remove, scratch

_IMAGE_SIZE = 333_333


def _images(count: int) -> Iterator[dict[str, bytes]]:
    """No two share any bytes, as restic would store those once."""
    chance = random.Random(3)
    for _ in range(count):
        files = files_of("meta", "meerkat", b"\x89PNG\r\n\x1a\n" + chance.randbytes(_IMAGE_SIZE))
        yield {f"blobs/{name}": data for name, data in files.items()}


def _written(name: str, folder: Path) -> None:
    """The files of a deployment that the real code wrote."""
    Command(("tar", "-xf", CHECKOUT / f"tests/data/written/{name}.tar.xz", "-C", folder, "--strip-components=1"))()


def snapshots(s: Setting) -> Iterator[Row]:
    """A state directory with 2 GB in 6,000 images. Both tools encrypt their metadata, and restic the images too."""
    count, identity = s.count(6000), pyrage.x25519.Identity.generate()
    with (
        scratch(s.folder, _images(count)) as state,
        scratch(s.disk) as disk,
        patch.dict(os.environ, RESTIC_PASSWORD="benchmark", RESTIC_CACHE_DIR=str(disk / "cache"), TMPDIR=str(disk)),
    ):
        _written("meta-0.9.7-upgraded", state)
        (key := disk / "key.txt").write_text(str(identity))
        ours, theirs, back, count = disk / "ours", disk / "theirs", disk / "back", count + 11

        def restic(*arguments: object, says: str = "") -> Command:
            return Command(("restic", "--repo", theirs, *arguments), says)

        def back_up(new: int) -> dict[str, Command]:
            options = "--no-keys", "--encrypt-to", identity.to_public()
            return {
                "ours": blobkit("backup", state, ours, *options, says=f"Sent {new:,} new blob"),
                "restic": restic("backup", state, says="saved"),
            }

        def start_afresh() -> None:
            remove(ours, theirs, disk / "cache")
            restic("init")()
            os.sync()

        def row(work: str, runners: dict[str, Command], target: float, before: Work = os.sync) -> Row:
            timings = race(runners, s.rounds, before)
            return faster(f"{work}, 6,000 images in 2 GB", timings["ours"], "restic", timings["restic"], target)

        yield headline("First `backup`: 6,000 images in 2 GB", row("first `backup`", back_up(count), 2, start_afresh))
        yield memory("first `backup`, 6,000 images in 2 GB", back_up(count)["ours"], 200)  # restic's was the last run.
        yield row("unchanged `backup`", back_up(0), 2)
        restoring = {
            "ours": blobkit("restore", ours, back, "--identity", key, says=f"{count:,} blobs"),
            "restic": restic("restore", "latest", "--target", back, says="Restored"),
        }
        yield row("`restore`, which restic does not sync", restoring, 1, partial(remove, back))
        checking = {
            "ours": blobkit("verify", ours, says=f"{count:,} ok"),
            "restic": restic("check", "--read-data", says="no errors"),
        }
        yield row("`verify` of a repository", checking, 3)


def databases(s: Setting) -> Iterator[Row]:
    """Peak memory, on a realm of 2,000 sessions whose database has 250 MB more, and then 2 GB more."""
    identity, chance = pyrage.x25519.Identity.generate(), random.Random(4)
    for size in (250, 2000):
        with scratch(s.disk) as disk, patch.dict(os.environ, TMPDIR=str(disk)):
            curing.build(realm := disk / "realm", s.count(2000))
            with closing(sqlite3.connect(realm / "runtime.sqlite3")) as db, db:
                db.execute("CREATE TABLE ballast (data)")
                rows = ([chance.randbytes(MIB // 8).hex()] for _ in range(4 * s.count(size)))
                db.executemany("INSERT INTO ballast VALUES (?)", rows)
            (key := disk / "key.txt").write_text(str(identity))
            for name, *arguments in [
                ("backup", realm, disk / "repo", "--encrypt-to", identity.to_public()),
                ("verify", disk / "repo"),
                ("restore", disk / "repo", disk / "back", "--identity", key),
            ]:
                yield memory(f"`{name}`, a database of {size:,} MB", blobkit(name, *arguments), 200)
