"""Each command through the CLI and the library, on a tiny deployment and on one of ten times the usual size."""

import sys
import tarfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import curing
from harness import Command, Row, Timing, Work, blobkit, race, slower
from setting import CHECKOUT, Setting
from stores import remove, scratch

import blobkit as library


def _timings(state: Path, out: Path, rounds: int) -> tuple[dict[str, Timing], dict[str, Timing]]:
    """Through the CLI, and through the library. Those that change a deployment are dry runs."""
    one = next(library.open_store(state).ids())
    library.backup(state, repository := out.with_name("repository"), no_keys=True)
    ways: dict[str, tuple[tuple[object, ...], Work]] = {
        "verify": ((state,), partial(library.verify, state)),
        "doctor": ((state,), partial(library.doctor, state)),
        "doctor --html": ((out / "page", state), partial(library.doctor, state, html=out / "page")),
        "explain": ((one, "--store", state), partial(library.explain, one, state)),
        "where": ((one, "--store", state), partial(library.where, state, one)),
        "du": ((state,), partial(library.du, state)),
        "gc": ((state,), partial(library.gc, state)),
        "migrate": ((state,), partial(library.migrate, state)),
        "repair": ((state,), partial(library.repair, state)),
        "copy": ((state, out / "new"), partial(library.copy_store, state, out / "new")),
        "backup": ((state, out / "new", "--no-keys"), partial(library.backup, state, out / "new", no_keys=True)),
        "restore": ((repository, out / "new"), partial(library.restore, repository, out / "new")),
    }

    def reset() -> None:
        remove(out)
        out.mkdir()

    commands: dict[str, Work] = {name: blobkit(*name.split(), *words) for name, (words, _) in ways.items()}
    commands["click"] = Command((sys.executable, "-c", "import click"))
    return race(commands, rounds, reset), race({name: call for name, (_, call) in ways.items()}, rounds, reset)


def _rows(where: str, commands: dict[str, Timing], calls: dict[str, Timing]) -> Iterator[Row]:
    return (slower(f"`{name}`, {where}", commands[name], "its library call", calls[name]) for name in calls)


def tiny(s: Setting) -> Iterator[Row]:
    """A real state directory with five sessions, where start-up is all that counts."""
    with scratch(s.folder) as folder:
        with tarfile.open(CHECKOUT / "tests/data/written/meta-0.9.7-upgraded.tar.xz") as archive:
            archive.extractall(folder, filter="data")
        commands, calls = _timings(folder / "meta-0.9.7-upgraded", folder / "out", s.rounds)
    yield slower("`verify`, 5 sessions", commands["verify"], "`import click`", commands["click"])
    yield from _rows("5 sessions", commands, calls)


def tenfold(s: Setting) -> Iterator[Row]:
    """10,000 sessions of 60 messages, and 30,000 legacy images."""
    with scratch(s.folder) as folder:
        curing.build(realm := folder / "realm", s.count(10_000), turns=30)
        commands, calls = _timings(realm, folder / "out", 1)
    yield from _rows("10,000 sessions", commands, calls)
