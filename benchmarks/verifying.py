"""`verify` on whole stores."""

from collections.abc import Iterator
from functools import partial
from itertools import islice

from harness import Command, Row, beside_the_best, blobkit, faster, headline, memory, race, slower
from setting import CPUS, HAS_AVX512, Setting, rclone, rclones, rhash
from stores import KIB, MIB, evict, lognormal, scratch, uniform, warm

NO_EXTRA = "import sys; sys.modules['llvmlite'] = None"
SHA_NI_ALONE = """from blobkit.hashing.simd import jit
features = {name for name in jit.cpu_features() if not name.startswith("avx512")}
jit.cpu_features = lambda: features"""


def verify(location: object, count: int, setup: str = "") -> Command:
    return blobkit("verify", location, says=f" {count:,} ok, 0 corrupt", setup=setup)


def large(s: Setting) -> Iterator[Row]:
    """3,500 blobs of 1.2 MB in meerkat's layout."""
    count, work = s.count(3500), "`verify` 3,500 x 1.2 MB, meerkat layout"
    with scratch(s.folder, uniform("meerkat", count, 1_200_000)) as store:
        for _ in range(2):  # The kernel moves a new page between its lists on each of its first two reads.
            warm(store)
        ours = verify(store, count)
        runners = {
            "ours": ours,
            "rclone": rclone(store),
            "sha-ni": verify(store, count, SHA_NI_ALONE),
            "plain": verify(store, count, NO_EXTRA),
            **s.meerkat("verify-all", store, count=count),
        }
        t = race(runners, s.rounds)
        yield headline("`verify`, warm cache: 3,500 x 1.2 MB", faster(work, t["ours"], "rclone", t["rclone"], 2))
        yield faster(f"{work}, SHA-NI alone", t["sha-ni"], "rclone", t["rclone"], 1.75)
        yield faster(f"{work}, no `simd`", t["plain"], "rclone", t["rclone"], 1)
        if "meerkat" in t:
            yield faster(work, t["ours"], "meerkat", t["meerkat"], 7)
            yield faster(f"{work}, no `simd`", t["plain"], "meerkat", t["meerkat"], 4)
        yield memory(work, ours)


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


def photos(s: Setting) -> Iterator[Row]:
    """2,000 blobs of uneven sizes in Meta's layout, and nothing that tells their recipes apart."""
    count = s.count(2000)
    with scratch(s.folder, lognormal("meta", count, 800 * KIB, 1.2, ["meta", "meerkat"])) as store:
        t = race({"ours": verify(store, count), "rclone": rclone(store)}, s.rounds)
    yield faster("`verify` 2,000 log-normal sizes, Meta layout, mixed ids", t["ours"], "rclone", t["rclone"], 1.5)


def cold(s: Setting) -> Iterator[Row]:
    """On a disk, with no file in the page cache."""
    for name, count, size, target in [("1,500 x 1.2 MB", 1500, 1_200_000, 1.5), ("50,000 x 7 KB", 50_000, 7000, 4)]:
        with scratch(s.disk, uniform("meerkat", count := s.count(count), size)) as store:
            runners = {"ours": verify(store, count), **rclones(store, 4 * CPUS, 16 * CPUS)}
            t = race(runners, s.rounds, partial(evict, store))
        yield headline(work := f"`verify`, cold cache: {name}", beside_the_best(work, t, target))


def prefixes(s: Setting) -> Iterator[Row]:
    """300 ids in a Meta store of 20,000."""
    with scratch(s.folder, uniform("meta", s.count(20_000), KIB)) as store:
        digests = [path.stem for path in islice(store.glob("objects/*"), s.count(300))]
        runners = {
            name: blobkit("verify", store, *(f"--id={each[:length]}" for each in digests), says=f"{len(digests)} ok")
            for name, length in [("prefixes", 12), ("ids", 64)]
        }
        t = race(runners, s.rounds)
    yield slower("`verify` 300 id prefixes among 20,000", t["prefixes"], "whole ids", t["ids"], 2)


def small(s: Setting) -> Iterator[Row]:
    """100,000 blobs of 8 KiB."""
    count = s.count(100_000)
    for layout, name in [("meerkat", "meerkat"), ("meta", "Meta")]:
        with scratch(s.folder, uniform(layout, count, 8 * KIB)) as store:
            ours, work = verify(store, count), f"`verify` 100,000 x 8 KiB, {name} layout"
            t = race({"ours": ours, "rhash": rhash(store), "rclone": rclone(store)}, s.rounds)
            yield faster(work, t["ours"], "rhash", t["rhash"], 2)
            yield faster(work, t["ours"], "rclone", t["rclone"], 3)
            if layout == "meerkat" and s.with_meerkat:
                t = race({"ours": ours, **s.meerkat("verify-all", store, count=count)}, 1)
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
        t = race({"all": ours, "tenth": verify(tenth, count)}, s.rounds)
    yield slower(work, t["all"], "100,000", t["tenth"], 12)
    yield Row(work, None, "peak memory", None, peak, 300, True, " MiB")
