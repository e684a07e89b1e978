"""Make a small meerkat realm with three faults, then find and cure them, lose the disk and come back: demo.py FOLDER

alice's image has a legacy id, bob's is damaged and carol's is missing. The demo ends with the page of a small fleet.
`blobkit` must be on PATH.
"""

import hashlib
import io
import itertools
import json
import shlex
import shutil
import sqlite3
import subprocess
import sys
import tarfile
from base64 import b64encode
from contextlib import closing
from pathlib import Path

from PIL import Image, ImageOps

from blobkit import BlobkitError, BlobRef, preflight_messages_for_durable_fork
from blobkit.adapters import open_store

MARKER = ".made-by-blobkit-demo"
ALICE, BOB, CAROL = (f"0190000{n}-0000-7000-8000-00000000000{n}" for n in (1, 2, 3))
TIME = "2026-01-01T03:00:00Z"
DATABASE = "runtime.sqlite3"
TEMPLATE = Path(__file__).parents[1] / "tests" / "data" / "written" / "realms-0.9.8-jsonl.tar.xz"


def fresh_folder(folder: Path) -> None:
    """Only a folder that an earlier demo made is ever deleted."""
    if folder.is_symlink() or (folder.exists() and not (folder / MARKER).is_file()):
        sys.exit(f"{folder} was not made by this demo, so it is left alone. Name a folder that does not exist.")
    if folder.exists():
        shutil.rmtree(folder)
    folder.mkdir(parents=True)
    (folder / MARKER).touch()


def picture(path: Path, colour: str, view: tuple[float, ...] = (-2.2, -1.2, 1.0, 1.2)) -> bytes:
    fractal = Image.effect_mandelbrot((320, 240), view, 60)
    path.parent.mkdir(exist_ok=True)
    ImageOps.colorize(fractal, "black", "white", colour, midpoint=30).save(path)
    return path.read_bytes()


def session(session_id: str, member: str, image: BlobRef) -> dict:
    shown = {"type": "image", "media_type": image.media_type, "source": "blob", "blob_id": image.blob_id}
    answer = [{"block_type": "text", "data": {"text": "The Mandelbrot set."}}]
    stamp = {"secs_since_epoch": 1767236400, "nanos_since_epoch": 0}
    return {
        "version": 4,
        "id": session_id,
        "messages": [
            {"role": "system", "content": f"You are {member}.", "created_at": TIME},
            {"role": "user", "content": [{"type": "text", "text": "What is this?"}, shown], "created_at": TIME},
            {"role": "block_assistant", "blocks": answer, "stop_reason": "end_turn", "created_at": TIME},
        ],
        "created_at": stamp,
        "updated_at": stamp,
        "metadata": {},
        "usage": {"input_tokens": 0, "output_tokens": 0, "cache_creation_tokens": None, "cache_read_tokens": None},
    }


def make_realm(realm: Path) -> None:
    """The manifest and database of a realm that meerkat made, emptied of its sessions."""
    realm.mkdir(parents=True)
    with tarfile.open(TEMPLATE) as archive:
        for name in ("realm_manifest.json", DATABASE, f"{DATABASE}.execution-custody"):
            (realm / name).write_bytes(archive.extractfile(f"realms-0.9.8-jsonl/demo/{name}").read())
    manifest = realm / "realm_manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"realm_id": realm.name}))
    with closing(sqlite3.connect(realm / DATABASE)) as database, database:
        tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name GLOB 'runtime_*'")
        for (table,) in tables.fetchall():
            database.execute(f"DELETE FROM {table}")


def store_sessions(realm: Path, sessions: list[dict]) -> None:
    """As meerkat keeps them: each one document, under its digest."""
    with closing(sqlite3.connect(realm / DATABASE)) as database, database:
        for each in sessions:
            body = json.dumps(each, separators=(",", ":")).encode()
            digest = "row-sha256:" + hashlib.sha256(body).hexdigest()
            authority = (f"rt:session:{each['id']}", each["id"], digest)
            database.execute("INSERT INTO runtime_whole_blob_bodies VALUES (?, ?)", (digest, body))
            database.execute("INSERT INTO runtime_whole_blob_authority VALUES (?, 1, ?, 1, ?)", authority)


def make_deployment(folder: Path) -> None:
    """The realm `demo/` with its faults, `backup/` with the original images, and `forks.log` with the failed forks."""
    realm, backup = folder / "demo", folder / "backup"
    make_realm(realm)
    store = open_store(realm)
    legacy = store.put_bytes("image/png", picture(backup / "teal.png", "teal"))
    damaged = store.put_image("image/jpeg", b64encode(picture(backup / "orange.jpg", "orange")).decode())
    missing = store.put_image("image/png", b64encode(picture(backup / "violet.png", "violet")).decode())
    sessions = [session(ALICE, "alice", legacy), session(BOB, "bob", damaged), session(CAROL, "carol", missing)]
    store_sessions(realm, sessions)

    with open(store.locate(damaged.blob_id), "r+b") as file:
        file.seek(-500, io.SEEK_END)
        file.write(b"AAAAAAAA")
    store.delete(missing.blob_id)

    with open(folder / "forks.log", "w") as log:
        for each in [*sessions, sessions[0]]:
            try:
                preflight_messages_for_durable_fork(store, each["messages"])
            except BlobkitError as error:
                print(f"{TIME} ERROR tool 'fork_off' failed: session error: store error: {error}", file=log)


def make_tenants(folder: Path) -> None:
    """Three realms in `tenants/`. One has lost an image, one has a GIF, and both have legacy ids."""
    faults = {"harbour": ["lost", "legacy", "", ""], "meadow": ["legacy", "gif", "legacy", "", ""], "orchard": [""] * 3}
    colours, numbers = itertools.cycle(["teal", "orange", "violet", "crimson", "seagreen"]), itertools.count(4)
    for name, kinds in faults.items():
        make_realm(realm := folder / "tenants" / name)
        store, sessions = open_store(realm), []
        for kind, colour, n in zip(kinds, colours, numbers, strict=False):
            form, reach = "gif" if kind == "gif" else "png", 3 / 1.5**n
            view = (-0.75 - reach, 0.15 - reach * 0.75, -0.75 + reach, 0.15 + reach * 0.75)
            data = picture(folder / "uploads" / f"{n}.{form}", colour, view)
            image = store.put_bytes("image/png", data) if kind == "legacy" else store.put(data)
            if kind == "lost":
                store.delete(image.blob_id)
            sessions.append(session(f"019000{n:02}-0000-7000-8000-0000000000{n:02}", name, image))
        store_sessions(realm, sessions)


def tour(folder: Path) -> None:
    def run(purpose: str, command: str, status: int) -> None:
        print(f"\n# {purpose}\n$ {command}", flush=True)
        if (got := subprocess.run(shlex.split(command), cwd=folder).returncode) != status:
            sys.exit(f"The demo failed: `{command}` exited with {got}, not {status}.")

    run("Is every blob what its id says?", "blobkit verify demo", 1)
    run("Why did the forks fail?", "blobkit explain forks.log --store demo", 0)
    run("What stops a fork of alice's session?", f"blobkit preflight {ALICE} --store demo", 1)
    run("Check the sessions against the blobs.", "blobkit doctor demo", 1)
    run("Restore the damaged and the missing image.", "blobkit repair demo --from backup --apply", 0)
    run("Give the legacy reference its content id.", "blobkit migrate demo --apply", 0)
    run("alice's session now forks on any runtime.", f"blobkit preflight {ALICE} --store demo --strict", 0)
    run("No error or warning is left.", "blobkit doctor demo --fail-on warning", 0)
    run("Take a snapshot. A runtime could go on meanwhile.", "blobkit backup demo repository", 0)
    run("The disk is lost.", "rm -r demo", 0)
    run("Is the snapshot whole?", "blobkit verify repository", 0)
    run("Bring it back.", "blobkit restore repository demo", 0)
    run("Every session and image is there again.", "blobkit doctor demo --fail-on warning", 0)
    run("A whole fleet at a glance, and as a page.", "blobkit doctor demo tenants --html report.html", 1)
    print(f"\nOpen {(folder / 'report.html').absolute().as_uri()}")


def main() -> None:
    if len(sys.argv) != 2 or sys.argv[1].startswith("-") or not shutil.which("blobkit"):
        sys.exit(__doc__)
    folder = Path(sys.argv[1])
    fresh_folder(folder)
    make_deployment(folder)
    make_tenants(folder)
    tour(folder)


if __name__ == "__main__":
    main()
