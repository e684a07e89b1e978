"""Stores on S3: MinIO on loopback, and a bucket that is 30 ms away."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import curing
import pyrage
from harness import Command, Row, beside_the_best, blobkit, headline, race
from setting import CPUS, Setting, rclones
from stores import KIB, MIB, lognormal, remove, scratch, uniform
from verifying import verify

_UP = ("--s3-no-head", "--no-check-dest", "--s3-no-check-bucket")
_DOWN = ("--fast-list", "--no-check-dest", "--s3-no-head-object", "--use-server-modtime", "--inplace")


def _rclone_copy(source: object, destination: object, transfers: int, options: tuple[str, ...]) -> Command:
    return Command(("rclone", "copy", "--transfers", transfers, "--checkers", transfers, *options, source, destination))


def near(s: Setting) -> Iterator[Row]:
    """MinIO shares the CPUs with its client."""
    from support.servers import minio

    for name, count, size, checkers, target in [
        ("20,000 x 16 KiB", s.count(20_000), 16 * KIB, 8 * CPUS, 1.5),
        ("400 x 8 MiB", s.count(400), 8 * MIB, 2 * CPUS, 1.2),
    ]:
        with scratch(s.folder) as folder, minio(folder) as server, patch.dict(os.environ, server.environment):
            place = f"{server.bucket()}/blobs"
            with scratch(folder / "files", uniform("meerkat", count, size)) as files:
                _rclone_copy(files, f"s3:{place}", 8, _UP)()
            t = race({"ours": verify(f"s3://{place}", count), **rclones(f"s3:{place}", checkers)}, s.rounds)
        yield beside_the_best(f"`verify` in a near bucket, {name}", t, target)


@contextmanager
def _far_server(folder: Path) -> Iterator[Any]:
    from support.servers import Server, running

    subprocess.run(
        ["go", "build", "-buildvcs=false", "-o", folder / "far_bucket"], cwd=Path(__file__).parent, check=True
    )
    with running(folder / "far_bucket", stdout=subprocess.PIPE, text=True) as process:
        server = Server(process.stdout.readline().strip())
        with patch.dict(os.environ, server.environment):
            yield server


def far(s: Setting) -> Iterator[Row]:
    """20,000 images of about 35 KiB. What comes back to a disk is synced, for rclone by a `sync` after it."""
    for layout, name in [("meerkat", "meerkat"), ("meta", "Meta")]:
        images = lognormal(layout, s.count(20_000), 28 * KIB, 0.67, ["meerkat"])
        with scratch(s.disk) as disk, _far_server(disk) as server, scratch(s.folder) as folder:
            realm = folder / "realm"
            if layout == "meerkat":
                curing.build(realm, 0)
            with scratch(realm / "blobs", images):
                yield from _far_rows(s, realm, disk, server, f"20,000 x 35 KiB, {name} layout", layout == "meerkat")


def _far_rows(s: Setting, realm: Path, disk: Path, server: Any, what: str, with_backup: bool) -> Iterator[Row]:
    count, rounds, blobs, back = s.count(20_000), s.rounds, realm / "blobs", disk / "back"
    (key := disk / "key.txt").write_text(str(identity := pyrage.x25519.Identity.generate()))
    ours_up = {"copy": blobkit("copy", blobs, "s3://far/new", says=f"copied {count:,}")}
    ours_down = {"copy": blobkit("copy", "s3://far/blobs", back, says=f"copied {count:,}")}
    _rclone_copy(blobs, "s3:far/blobs", 256, _UP)()
    if with_backup:
        ours_up["backup"] = blobkit("backup", realm, "s3://far/new", "--encrypt-to", identity.to_public())
        ours_down["restore"] = blobkit("restore", "s3://far/repo", back, "--identity", key, says=f"{count:,} blobs")
        blobkit("backup", realm, "s3://far/repo", "--encrypt-to", identity.to_public())()

    t = race({"ours": verify("s3://far/blobs", count), **rclones("s3:far/blobs", 256)}, rounds)
    row = beside_the_best(f"`verify` in a far bucket, {what}", t, 2)
    yield headline("`verify`, a bucket 30 ms away: 20,000 x 35 KiB", row) if with_backup else row

    def download() -> None:
        _rclone_copy("s3:far/blobs", back, 256, _DOWN)()
        os.sync()

    empty = partial(server.client.delete_object, Bucket="far", Key="new")
    for way, ours, theirs, before in [
        ("to", ours_up, _rclone_copy(blobs, "s3:far/new", 256, _UP), empty),
        ("from", ours_down, download, partial(remove, back)),
    ]:
        t = race({**ours, "rclone": theirs}, rounds, before)
        for name in ours:
            pair = {"ours": t[name], "rclone copy, 256 transfers": t["rclone"]}
            yield beside_the_best(f"`{name}` {way} a far bucket, {what}", pair, 1.5)
