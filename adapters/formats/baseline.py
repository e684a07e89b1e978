"""Reading what `doctor --json` printed."""

import json
import os

import msgspec

from blobkit.errors import BadInput
from blobkit.hashing.files import StrPath
from blobkit.operations.doctor.baseline import Baseline
from blobkit.operations.doctor.report import Finding, Inventory

BASELINE_LIMIT = 1 << 30


class _EarlierReport(msgspec.Struct):
    findings: list[Finding]
    inventory: list[Inventory]


def read_baseline(path: StrPath) -> Baseline:
    """Raises BadInput unless it is a whole report."""
    name = os.fspath(path)
    with open(path, "rb") as file:
        data = file.read(BASELINE_LIMIT + 1)
        if len(data) > BASELINE_LIMIT:
            raise BadInput(f"the baseline {name} is over the limit of {BASELINE_LIMIT >> 30} GiB")
    if not data.strip():
        raise BadInput(f"the baseline {name} is empty. A shell empties the file after `>`, so print to another one")
    try:
        earlier = msgspec.convert(json.loads(data), _EarlierReport)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise BadInput(f"the baseline {name} is not what `blobkit doctor --json` printed: {error}") from None
    return Baseline(name, earlier.findings, (each.root for each in earlier.inventory))
