"""Seeded properties of the real deployments: damage is seen, and no command loses anything."""

import json
import os
import random
import re
import shutil
import sqlite3
from contextlib import closing

import pytest
from support import aged, content_id, image, plant
from support.cures import transcripts
from support.deployments import ADOPTED, APPLY, GENERATIONS, fold_wals, zero_page
from support.realms import held

ROUNDS = int(os.environ.get("BLOBKIT_ROUNDS", "1"))
"""Raise it for a longer search."""


def flip_a_bit(path, chance):
    data = bytearray(path.read_bytes())
    data[chance.randrange(len(data))] ^= 1 << chance.randrange(8)
    path.write_bytes(data)


def zero_a_page(path, chance):
    zero_page(path, chance.randint(1, path.stat().st_size // 4096))


HARMS = [
    lambda path, chance: path.unlink(),
    lambda path, chance: path.write_bytes(b""),
    lambda path, chance: os.truncate(path, chance.randrange(path.stat().st_size)),
    flip_a_bit,
]


def is_database(path):
    return path.suffix in (".sqlite", ".sqlite3", ".db")


def passes_sqlites_check(path):
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as db:
        db.execute("PRAGMA ignore_check_constraints = ON")
        return db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


@pytest.mark.parametrize("seed", range(ROUNDS))
@pytest.mark.parametrize("name", [*GENERATIONS, ADOPTED])
def test_after_harm_to_any_file_doctor_fails_or_all_reads_as_before(cli, written, tmp_path, name, seed):
    pristine, chance = aged(fold_wals(written(name))), random.Random(f"{name} {seed}")
    before = transcripts(pristine), held(pristine / "blobs")
    files = sorted(path.relative_to(pristine) for path in pristine.rglob("*") if path.is_file() and path.stat().st_size)
    databases, seen = list(filter(is_database, files)), set()
    for number in range(24):
        folder = shutil.copytree(pristine, tmp_path / str(number) / "demo")
        path = folder / chance.choice(databases if number % 2 else files)
        harm = chance.choice([*HARMS, zero_a_page, zero_a_page] if is_database(path) else HARMS)
        harm(path, chance)
        seen.add(status := cli("doctor", folder, status=None).exit_code)
        if status == 0:
            assert (transcripts(folder), held(folder / "blobs")) == before, path
            assert not is_database(path) or passes_sqlites_check(path), path
        shutil.rmtree(folder)
    assert seen - {0}


def lay_out_fleet(written, fleet, chance):
    """Tenants with one realm id or none, archives of them, and blobs that only links lead to."""
    tenants = []
    for number, name in enumerate(chance.sample(GENERATIONS, 3)):
        (fleet / f"tenant{number}").mkdir(parents=True)
        tenants.append(folder := written(name).rename(fleet / f"tenant{number}" / "demo"))
        archive = shutil.copytree(folder, folder.with_name("demo.pre-0.9.8-1000000000"))
        layout = "meta" if (folder / "blobs/objects").exists() else "meerkat"
        plant(chance.choice([folder, archive]) / "blobs", layout, content_id(image(number)), image(number))
        links = chance.choice(["none", "the store", "each file", "hard links"])
        if links == "the store":
            shutil.rmtree(folder / "blobs")
            (folder / "blobs").symlink_to(archive / "blobs")
        elif links != "none":
            for path in archive.glob("blobs/*/*"):
                if (own := folder / path.relative_to(archive)).exists():
                    own.unlink()
                    own.hardlink_to(path) if links == "hard links" else own.symlink_to(path)
    aged(fleet)
    return tenants


def images_and_text(folder):
    """Each session, with every stored image's bytes in the place of its id, and types in one spelling."""
    stored = held(folder / "blobs")

    def payload(found):
        return stored[found[0]][1].hex() if found[0] in stored else found[0]

    sessions = transcripts(folder).items()
    return {key: re.sub("sha256:[0-9a-f]{64}", payload, json.dumps(messages)).lower() for key, messages in sessions}


@pytest.mark.parametrize("seed", range(3 * ROUNDS))
def test_no_sequence_of_commands_loses_a_session_or_a_good_blob(cli, written, tmp_path, seed):
    chance, fleet = random.Random(seed), tmp_path / "fleet"
    tenants = lay_out_fleet(written, fleet, chance)
    before = [(images_and_text(each), held(each / "blobs")) for each in tenants]
    runs = ["20200101T000000Z-000000"]
    for _ in range(10):
        one, other = chance.sample(tenants, 2)
        target = chance.choice([fleet, one, one.parent])
        command = chance.choice(
            [
                ["migrate", target, *APPLY],
                ["migrate", one, "--blobs", other / "blobs", *APPLY],
                ["migrate", one.parent, other.parent, "--adopt-root", one.parent, *APPLY],
                ["migrate", target, "--rollback", runs[-1], *APPLY],
                ["repair", one, "--from", other, "--apply"],
                ["prune", target, "--older-than-days", 0, "--apply"],
                ["prune", fleet, "--apply"],
                ["copy", one, other],
            ]
        )
        result = cli(*command, "--json", status=None)
        if run := result.stdout and result.json.get("run"):
            runs.append(run)
        for folder, (sessions, blobs) in zip(tenants, before, strict=True):
            assert images_and_text(folder) == sessions, command
            assert held(folder / "blobs").items() >= blobs.items(), command
