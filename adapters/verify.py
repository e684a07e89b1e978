"""`verify`."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Unpack

from blobkit.adapters.targets import AnyTargets, Where, open_some
from blobkit.errors import file_faults
from blobkit.hashing.files import StrPath
from blobkit.operations import verify as operation
from blobkit.scan.checkpoint import Checkpoint
from blobkit.scan.plan import Plan
lazy from blobkit.adapters.cluster import dask_executor
lazy from blobkit.adapters.formats.checkpoint import FolderCheckpoint


@file_faults()
def verify(
    targets: AnyTargets = None,
    plan: Plan | None = None,
    checkpoint: Checkpoint | StrPath | None = None,
    *,
    ids: Sequence[str] = (),
    scheduler: str | None = None,
    **where: Unpack[Where],
) -> operation.VerifyReport:
    """Hash every blob, or only `ids`. It changes nothing, and reports damage in place of raising it.

    `checkpoint` is a folder that keeps progress, and `scheduler` the address of a Dask scheduler to run on.
    """
    found, plan = open_some(targets, where), plan or Plan()
    if isinstance(checkpoint, str | os.PathLike):
        checkpoint = FolderCheckpoint(checkpoint)
    with ExitStack() as stack:
        if scheduler is not None:
            plan = replace(plan, executor=stack.enter_context(dask_executor(scheduler)))
        return operation.verify(found, plan, checkpoint, [ids] if isinstance(ids, str) else ids)
