"""`manifest create`, `check` and `diff`. pyarrow is imported only when a file is opened."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Unpack

from blobkit.adapters.outputs import output_file
from blobkit.adapters.targets import STORE_VARIABLE, Target, Where, open_deployment
from blobkit.deployment import Deployment
from blobkit.errors import BadInput, Refused, file_faults
from blobkit.hashing.files import StrPath
from blobkit.operations import manifest as operation
from blobkit.operations.advice import command, flags
from blobkit.operations.manifest import CheckReport, DiffReport, InventoryReport, Manifest, ManifestRow
from blobkit.operations.manifest.entries import LISTED
from blobkit.scan.plan import Plan
lazy from blobkit.adapters.formats.manifest import reading_manifest, writing_manifest
lazy from blobkit.adapters.formats.signatures import signature_path


@file_faults()
def create_manifest(
    target: Target | None,
    output: StrPath,
    *,
    sign: StrPath | None = None,
    force: bool = False,
    plan: Plan | None = None,
    limit: int = LISTED,
    **where: Unpack[Where],
) -> InventoryReport:
    """Hash every blob, and write the inventory as a Parquet file. `sign` is an Ed25519 key, for `<output>.sig`."""
    deployment = open_deployment(target, **where)
    with new_manifest(output, deployment.location, key=sign, replace=force, sources=[deployment]) as write:
        report = operation.create_manifest(deployment, write, plan, limit)
    report.manifest, report.signature = os.fspath(output), None if sign is None else f"{os.fspath(output)}.sig"
    if report.damaged:
        report.next_steps.append(command("repair", deployment))
    report.next_steps.append(command("manifest", "check", output, deployment, *flags(key=sign)))
    return report


@file_faults()
def check_manifest(
    manifest: StrPath,
    target: Target | None = None,
    *,
    key: StrPath | None = None,
    ignore_signature: bool = False,
    plan: Plan | None = None,
    limit: int = LISTED,
    **where: Unpack[Where],
) -> CheckReport:
    """Verify the signature, then a store against the manifest: BLOBKIT_STORE by default, else the manifest's own."""
    with open_manifest(manifest, key=key, ignore_signature=ignore_signature) as opened:
        default = os.environ.get(STORE_VARIABLE) or opened.target
        deployment = open_deployment(default if target is None else target, **where)
        report = operation.check_manifest(deployment, opened, plan, limit)
    if report.missing:  # Nothing in a store remembers a vanished blob, so `repair` would not look for it.
        report.next_steps.append(command("copy", "BACKUP", deployment))
    elif report.corrupt:
        report.next_steps.append(command("repair", deployment))
    return report


@file_faults()
def diff_manifests(old: StrPath, new: StrPath, *, key: StrPath | None = None, limit: int = LISTED) -> DiffReport:
    """The blobs that were added, removed or changed between two manifests. With `key`, both must be signed."""
    with (
        open_manifest(old, key=key, ignore_signature=True) as before,
        open_manifest(new, key=key, ignore_signature=True) as after,
    ):
        return operation.diff_manifests(before, after, limit)


@contextmanager
def new_manifest(
    path: StrPath, target: str, *, key: StrPath | None = None, replace: bool = False, sources: Sequence[Deployment] = ()
) -> Iterator[Callable[[list[ManifestRow]], None]]:
    """A function that takes rows in id order. The file appears whole, and signed with `key`, or not at all."""
    names = [os.fspath(path), signature_path(path)]
    if key is not None and os.path.realpath(key) in map(os.path.realpath, names):
        raise BadInput(f"{os.fspath(key)} is the signing key, and would be overwritten")
    with file_faults():
        output, _ = (output_file(name, sources) for name in names)
        if not replace and (taken := list(filter(os.path.lexists, names))):
            raise Refused(f"{taken[0]} exists: choose another name, or replace it with --force")
        with writing_manifest(output, target, key) as write:
            yield write


@contextmanager
def open_manifest(path: StrPath, *, key: StrPath | None = None, ignore_signature: bool = False) -> Iterator[Manifest]:
    """Raises BadSignature unless `key` signed it. A signed one opens without a key only with `ignore_signature`."""
    if key is None and not ignore_signature and os.path.lexists(signature_path(path)):
        raise BadInput(f"{os.fspath(path)} is signed: give the public key with --key, or pass --ignore-signature")
    with file_faults(), reading_manifest(path, key) as manifest:
        yield manifest
