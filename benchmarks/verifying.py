"""`verify` on whole stores."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from unittest.mock import patch

from harness import Command, Row, blobkit, faster, race, slower
from setting import CPUS, HAS_AVX512, Setting, rclone, rhash
from stores import KIB, MIB, scratch, uniform

NO_EXTRA = "import sys; sys.modules['llvmlite'] = None"
SHA_NI_ALONE = """from blobkit.hashing.simd import jit
features = {name for name in jit.cpu_features() if not name.startswith("avx512")}
jit.cpu_features = lambda: features"""


def verify(location: object, count: int, setup: str = "") -> Command:
    return blobkit("verify", location, says=f" {count:,} ok, 0 corrupt", setup=setup)


def large(s: Setting) -> Iterator[Row]:
    """4,000 blobs of 1 MiB in meerkat's layout."""
    count, work = s.count(4000), "`verify` 4,000 x 1 MiB, meerkat layout"
    with scratch(s.folder, uniform("meerkat", count, MIB)) as store:
        ours = verify(store, count)
        runners = {
            "ours": ours,
            "rclone": rclone(store),
            "sha-ni": verify(store, count, SHA_NI_ALONE),
            "plain": verify(store, count, NO_EXTRA),
            "meerkat": s.meerkat("verify-all", store, count=count),
        }
        t = race(runners, s.rounds)
        yield faster(work, t["ours"], "rclone", t["rclone"], 2 if HAS_AVX512 else 1.75)
        yield faster(work, t["ours"], "meerkat", t["meerkat"], 7)
        yield faster(f"{work}, SHA-NI alone", t["sha-ni"], "rclone", t["rclone"], None if HAS_AVX512 else 1.75)
        yield faster(f"{work}, no `simd`", t["plain"], "rclone", t["rclone"], 1)
        yield faster(f"{work}, no `simd`", t["plain"], "meerkat", t["meerkat"], 4)
        t = race({"ours": ours.on_one_core(), "rclone": rclone(store, 1).on_one_core()}, 3)
        yield faster(f"{work}, one core", t["ours"], "rclone", t["rclone"])
        yield Row(work, None, "peak memory", None, ours.peak_mib(), unit=" MiB")


def large_meta(s: Setting) -> Iterator[Row]:
    """4,000 blobs of 1 MiB in Meta's layout."""
    count = s.count(4000)
    for name, recipes, targets in [
        ("raw ids", ["meta"], (1.75, 2)),
        ("content ids", ["meerkat"], (1.3, 1.5)),
        ("mixed ids", ["meta", "meerkat"], (1, 1)),
    ]:
        with scratch(s.folder, uniform("meta", count, MIB, recipes)) as store:
            t = race({"ours": verify(store, count), "rclone": rclone(store)}, s.rounds)
        work = f"`verify` 4,000 x 1 MiB, Meta layout, {name}"
        yield faster(work, t["ours"], "rclone", t["rclone"], targets[HAS_AVX512])


def small(s: Setting) -> Iterator[Row]:
    """100,000 blobs of 8 KiB."""
    count = s.count(100_000)
    for layout, name in [("meerkat", "meerkat"), ("meta", "Meta")]:
        with scratch(s.folder, uniform(layout, count, 8 * KIB)) as store:
            ours, work = verify(store, count), f"`verify` 100,000 x 8 KiB, {name} layout"
            t = race({"ours": ours, "rhash": rhash(store), "rclone": rclone(store)}, s.rounds)
            yield faster(work, t["ours"], "rhash", t["rhash"], 2)
            yield faster(work, t["ours"], "rclone", t["rclone"], 3)
            if layout == "meerkat":
                t = race({"ours": ours, "meerkat": s.meerkat("verify-all", store, count=count)}, 1)
                yield faster(work, t["ours"], "meerkat", t["meerkat"], 20)


def million(s: Setting) -> Iterator[Row]:
    """1,000,000 blobs of 1 KiB, in the layout with the larger folders."""
    count, work = s.count(100_000), "`verify` 1,000,000 x 1 KiB, Meta layout"
    with (
        scratch(s.folder, ()) as folder,
        scratch(folder / "tenth", uniform("meta", count, KIB)) as tenth,
        scratch(folder / "all", uniform("meta", 10 * count, KIB)) as store,
    ):
        ours = verify(store, 10 * count)
        peak = ours.peak_mib()
        t = race({"all": ours, "tenth": verify(tenth, count)}, 3)
    yield slower(work, t["all"], "100,000", t["tenth"], 12)
    yield Row(work, None, "peak memory", None, peak, 300, True, " MiB")


def s3(s: Setting) -> Iterator[Row]:
    """MinIO on loopback, which shares the CPUs with its client."""
    from support.servers import minio

    for name, layout, recipe, count, size, checkers, target in [
        ("40,000 x 16 KiB", "meerkat", "meerkat", s.count(40_000), 16 * KIB, 8 * CPUS, 1.5),
        ("1,000 x 8 MiB", "meerkat", "meerkat", s.count(1000), 8 * MIB, 2 * CPUS, 1),
    ]:
        with scratch(s.folder) as folder, minio(folder) as server, patch.dict(os.environ, server.environment):
            bucket = server.bucket()
            objects = (each for files in uniform(layout, count, size, [recipe]) for each in files.items())
            put = partial(server.client.put_object, Bucket=bucket)
            with ThreadPoolExecutor(8) as pool:
                while some := list(islice(objects, 64)):
                    for upload in [pool.submit(put, Key=f"blobs/{key}", Body=data) for key, data in some]:
                        upload.result()
            os.sync()
            runners = {"ours": verify(f"s3://{bucket}/blobs", count), "rclone": rclone(f"s3:{bucket}/blobs", checkers)}
            t = race(runners, 3)
        yield faster(f"`verify` on S3, {name}", t["ours"], f"rclone, {checkers} checkers", t["rclone"], target)
