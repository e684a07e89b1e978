"""One file at a time."""

import base64
import hashlib
import sys
from collections.abc import Iterator

from harness import Command, Row, Timing, blobkit, faster, race, slower
from setting import Setting
from stores import MIB, image, remove, scratch

from blobkit import Recipe, digest_file


def ids(s: Setting) -> Iterator[Row]:
    """The ids of a small, a large and a huge file."""
    with scratch(s.folder, [{"small": image(0, 5000), "large": image(0, 20 * MIB)}]) as folder:
        large, huge = folder / "large", folder / "huge"
        runners = {
            "ours": lambda: digest_file(large, "image/png", recipes=[Recipe.MEERKAT]),
            "plain": lambda: hashlib.sha256(b"image/png\0" + base64.b64encode(large.read_bytes())).hexdigest(),
        }
        t = race(runners, 6 * s.rounds)
        yield faster("content id of 20 MiB, library", t["ours"], "plain Python", t["plain"], 2.5)

        huge.write_bytes(data := image(0, MIB) * s.count(1024))
        t = race({"ours": lambda: digest_file(huge), "hash": lambda: hashlib.sha256(data)}, s.rounds)
        limit = Timing(t["hash"].seconds / 0.75, t["hash"].busy_cores)
        yield faster("both ids of 1 GiB, library", t["ours"], "the SHA-256 limit", limit, 0.9)

        click = Command((sys.executable, "-c", "import click"))
        t = race({"ours": blobkit("id", folder / "small", says="image/png"), "click": click}, 6 * s.rounds)
        yield slower("`id` of a small file", t["ours"], "`import click`", t["click"], 2.5)


def memory(s: Setting) -> Iterator[Row]:
    """Peak memory for one blob of 1 GiB."""
    with scratch(s.folder, [{"huge": image(0, MIB) * s.count(1024)}]) as folder:
        huge, store = folder / "huge", folder / "store"
        blob_id, peaks = digest_file(huge).meerkat, {"id": blobkit("id", huge).peak_mib()}
        for layout in ("meerkat", "meta"):
            commands = {
                "put": blobkit("put", huge, "--store", store, "--layout", layout),
                "get": blobkit("get", blob_id, "--store", store, "-o", folder / "out"),
                "verify": blobkit("verify", store),
            }
            peaks |= {name: max(command.peak_mib(), peaks.get(name, 0)) for name, command in commands.items()}
            remove(store)
    for name, peak in peaks.items():
        yield Row(f"`{name}` of 1 GiB, the worse layout", None, "peak memory", None, peak, 100, True, " MiB")
