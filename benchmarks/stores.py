"""The benchmarks' inputs. They are written without blobkit, which then has to prove them."""

import hashlib
import os
import random
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pybase64

KIB, MIB = 1 << 10, 1 << 20
_NOISE = random.Random(0).randbytes(20 * MIB)


def image(number: int, size: int) -> bytes:
    return b"\x89PNG\r\n\x1a\n" + number.to_bytes(8) + _NOISE[: size - 16]


def files_of(layout: str, recipe: str, data: bytes, damaged: bool = False) -> dict[str, bytes]:
    media_type = b"image/PNG" if recipe == "meta-legacy" else b"image/png"
    digest = hashlib.sha256(media_type + b"\0" + (data if recipe == "meta" else pybase64.b64encode(data))).hexdigest()
    data = data[:-1] + bytes([data[-1] ^ damaged])
    if layout == "meerkat":
        return {
            f"{digest[:2]}/{digest}.json": b'{"media_type":"%s","data":"%s"}' % (media_type, pybase64.b64encode(data))
        }
    sidecar = b'{"media_type":"%s","size":%d,"created_at_ms":1,"source":"meta"}' % (media_type, len(data))
    return {f"objects/{digest}.bin": data, f"meta/{digest}.json": sidecar}


def uniform(layout: str, count: int, size: int, recipes: Iterable[str] = ("meerkat",)) -> Iterator[dict[str, bytes]]:
    """With several recipes, they are mixed at random, and nothing in the store tells them apart."""
    rng, choices = random.Random(1), list(recipes)
    return (files_of(layout, rng.choice(choices), image(number, size)) for number in range(count))


def mixed(count: int, damaged_every: int = 100) -> Iterator[dict[str, bytes]]:
    """Meta's layout, with sizes spread evenly on a log scale from 5 KiB to 20 MiB, under all recipes."""
    rng = random.Random(2)
    for number in range(1, count + 1):
        (recipe,) = rng.choices(["meerkat", "meta", "meta-legacy"], [60, 35, 5])
        data = image(number, int(5 * KIB * 4096 ** rng.random()))
        yield files_of("meta", recipe, data, damaged=number % damaged_every == 0)


def lognormal(layout: str, count: int, median: int, sigma: float, recipes: list[str]) -> Iterator[dict[str, bytes]]:
    """Sizes as photos and screenshots have them, up to 20 MiB."""
    rng = random.Random(5)
    for number in range(count):
        size = min(20 * MIB, 100 + int(median * rng.lognormvariate(0, sigma)))
        yield files_of(layout, rng.choice(recipes), image(number, size))


@contextmanager
def scratch(folder: Path, blobs: Iterable[dict[str, bytes]] = ()) -> Iterator[Path]:
    """A folder with these files on disk, which is removed afterwards."""
    folder.mkdir(parents=True)
    try:
        made = set()
        for files in blobs:
            for name, data in files.items():
                if (parent := os.path.dirname(name)) not in made:
                    (folder / parent).mkdir(parents=True, exist_ok=True)
                    made.add(parent)
                with open(f"{folder}/{name}", "wb") as file:
                    file.write(data)
        os.sync()
        yield folder
    finally:
        shutil.rmtree(folder)
        os.sync()


def remove(*folders: Path) -> None:
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
    os.sync()


def paths(folder: Path) -> Iterator[str]:
    return (f"{parent}/{name}" for parent, _, names in os.walk(folder) for name in names)


def warm(folder: Path) -> None:
    buffer = bytearray(MIB)
    for path in paths(folder):
        with open(path, "rb", buffering=0) as file:
            while file.readinto(buffer) == MIB:
                pass


def evict(folder: Path) -> None:
    for path in paths(folder):
        with open(path, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
