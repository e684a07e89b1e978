"""The other commands, each beside the work that it cannot avoid."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import curing
import pybase64
from harness import Row, blobkit, faster, race, slower
from setting import CPUS, Setting, rclone
from stores import KIB, MIB, evict, image, mixed, paths, remove, scratch, uniform, warm

from blobkit import verify
from blobkit.adapters import open_store


def importing(s: Setting) -> Iterator[Row]:
    """Durable puts into a new store in meerkat's layout."""
    cases = [("5,000 x 8 KiB", 5000, 8 * KIB, 3), ("1,000 x 1 MiB", 1000, MIB, 4)]
    for name, count, size, target in cases if s.with_meerkat else []:
        count = s.count(count)
        images = ({f"{number}.png": image(number, size)} for number in range(count))
        with scratch(s.folder, images) as files, scratch(s.disk) as disk:
            store = disk / "store"
            runners = {
                "ours": blobkit("put", files, "--store", store, "--layout", "meerkat", says=f"{count:,} written"),
                **s.meerkat("put-all", store, files, count=count),
            }
            t = race(runners, s.rounds, partial(remove, store))
        yield faster(f"`put` {name}", t["ours"], "meerkat", t["meerkat"], target)


def _floor(store: Path, *, both_ids: bool, into: Path | None = None) -> None:
    """Read and hash each object of a Meta store on threads, and with `into` write each file durably. No checks."""

    def one(path: str) -> None:
        data = Path(path).read_bytes()
        if path.endswith(".bin"):
            hashlib.sha256(pybase64.b64encode(data))
            if both_ids:
                hashlib.sha256(data)
        if into:
            with open(temporary := into / f"{os.path.basename(path)}.tmp", "wb", buffering=0) as file:
                file.write(data)
                os.fsync(file.fileno())
            temporary.rename(temporary.with_suffix(""))

    if into:
        into.mkdir()
    with ThreadPoolExecutor(16 if into else CPUS) as pool:
        list(pool.map(one, paths(store)))


def mix(s: Setting) -> Iterator[Row]:
    """500 blobs from 5 KiB to 20 MiB, under all recipes, of which 1% are damaged."""
    count = max(100, s.count(500))
    with scratch(s.disk) as folder, scratch(s.folder, mixed(count)) as store:
        out, says = folder / "out", f" {count // 100} corrupt"
        runners = {
            "verify": blobkit("verify", store, says=says, status=1),
            "library": lambda: verify(open_store(store)),
            "doctor": blobkit("doctor", store, says="corrupt-blob", status=1),
            "rclone": rclone(store),
            "manifest": blobkit("manifest", "create", store, "-o", folder / "manifest.parquet", "--force", status=1),
            "hashing": partial(_floor, store, both_ids=True),
            "copy": blobkit("copy", store, out, status=1),
            "copying": partial(_floor, store, both_ids=False, into=out),
        }
        t = race(runners, s.rounds, partial(remove, out))
    with scratch(s.disk, mixed(count)) as store:
        ours = blobkit("verify", store, says=says, status=1)
        cold = race({"ours": ours, "rclone": rclone(store, 8)}, s.rounds, partial(evict, store))
    yield faster("`verify` the mix", t["verify"], "rclone", t["rclone"])
    yield faster("`verify` the mix, library", t["library"], "rclone", t["rclone"])
    yield faster("`verify` the mix, cold cache", cold["ours"], "rclone, 8 checkers", cold["rclone"])
    yield slower("`doctor` on the mix", t["doctor"], "`verify`", t["verify"])
    yield slower("`manifest create` of the mix", t["manifest"], "hashing both ids", t["hashing"])
    yield slower("`copy` of the mix", t["copy"], "hashing and durable writes", t["copying"])


def twins(s: Setting) -> Iterator[Row]:
    """`migrate` on 500 legacy blobs of 1 MiB."""
    with scratch(s.disk) as folder, scratch(folder / "old", uniform("meta", s.count(500), MIB, ["meta"])) as store:
        legacy = set(paths(store))

        def reset() -> None:
            for path in set(paths(store)) - legacy:
                os.unlink(path)
            remove(folder / "out")
            warm(store)

        floor = partial(_floor, store, both_ids=True, into=folder / "out")
        t = race({"ours": blobkit("migrate", store, "--apply"), "floor": floor}, s.rounds, reset)
    yield slower("`migrate` 500 x 1 MiB", t["ours"], "hashing and durable writes", t["floor"], 0.5)


def repairs(s: Setting) -> Iterator[Row]:
    """A realm that has lost all of its 20,000 small blobs."""
    with scratch(s.folder) as folder, scratch(s.disk) as disk:
        curing.build(realm := disk / "realm", count := s.count(20_000), turns=1, legacy=False)
        shutil.copytree(realm / "blobs", copies := folder / "copies")

        def reset() -> None:
            remove(realm / "blobs", disk / "out")
            (realm / "blobs").mkdir()

        runners = {
            "repair": blobkit("repair", realm, "--from", copies, "--apply", says=f"{count:,}"),
            "copy": blobkit("copy", copies, disk / "out", says=f"copied {count:,}"),
        }
        t = race(runners, s.rounds, reset)
    yield slower("`repair` of 20,000 x 4 KiB", t["repair"], "`copy`", t["copy"], 1.5)
