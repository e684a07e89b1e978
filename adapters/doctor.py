"""`doctor`, and the files that it reads and writes beside its report."""

import os
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Unpack

from blobkit.adapters.formats.baseline import read_baseline
from blobkit.adapters.home.keys import given_key_folder
from blobkit.adapters.inspection import inspect_deployment, root_marks
from blobkit.adapters.outputs import output_file
from blobkit.adapters.targets import AnyTargets, Where, open_some, scope_of
from blobkit.errors import BadInput, file_faults
from blobkit.hashing.files import StrPath
from blobkit.operations import doctor as operation
from blobkit.scan.plan import Plan
lazy from blobkit.adapters.formats.metrics import Metrics
lazy from blobkit.adapters.page import write_page


@file_faults()
def doctor(
    targets: AnyTargets = None,
    *,
    quick: bool = False,
    fail_on: str = "error",
    keys: StrPath | None = None,
    baseline: StrPath | None = None,
    html: StrPath | None = None,
    no_images: bool = False,
    metrics: StrPath | None = None,
    plan: Plan | None = None,
    **where: Unpack[Where],
) -> operation.DoctorReport:
    """Check whole deployments. It changes nothing, takes no fence, and is safe beside a live runtime.

    `quick` hashes no blob. `fail_on` is the least severity that makes the report `failed`, unless the JSON report in
    `baseline` has the finding too. `keys` is the folder of the members' keys, if they are not in a usual place. `html`
    and `metrics` are files to write. The page has thumbnails unless `no_images`.
    """
    files = [os.path.realpath(path) for path in (baseline, html, metrics) if path is not None]
    if len(set(files)) < len(files):
        raise BadInput("--baseline, --html and --metrics each take a file of their own")
    if no_images and html is None:
        raise BadInput("--no-images goes with --html")
    with ExitStack() as stack:
        figures = None
        if metrics is not None:
            labels = {"scope": scope_of(targets, where), "check": "quick" if quick else "full"}
            figures = stack.enter_context(Metrics(metrics, "doctor", **labels).written())
        found, inspect = open_some(targets, where), partial(inspect_deployment, keys=given_key_folder(keys))
        if figures:
            figures.keep_out_of(found.deployments)
        page = None if html is None else output_file(html, found.deployments)
        earlier = None if baseline is None else read_baseline(baseline)
        marks = [mark for root in found.roots for mark in root_marks(Path(root))]
        report = operation.doctor(
            found, inspect, quick=quick, fail_on=fail_on, plan=plan, marks=marks, baseline=earlier
        )
        if figures:
            figures.add_doctor(report)
        if page:
            write_page(page, report, found, plan or Plan(), with_thumbnails=not no_images)
    return report
