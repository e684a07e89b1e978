"""`doctor --html`: a report as one page, which fetches nothing.

Jinja escapes what is in the markup. The long lists are compressed JSON, which the script puts in as text.
"""

import gzip
import hashlib
import json
import re
import warnings
from base64 import b64encode
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

import jinja2

from blobkit.adapters.outputs import Output
from blobkit.deployment import Targets
from blobkit.operations.doctor.previews import MOST_PREVIEWS, Preview, previews
from blobkit.operations.doctor.report import DoctorReport, Finding, Forkable, SessionVerdict
from blobkit.operations.doctor.tasks import tasks
from blobkit.operations.space.du import du
from blobkit.scan.plan import Plan
lazy from blobkit.adapters.formats.pictures import thumbnail

PAGE_LIMIT = 19_500_000
_PREVIEWS_LIMIT, _SESSIONS_LIMIT = 5_000_000, 2_000_000
_ROWS_IN_A_PACK = 250
_LONGEST_TEXT = 2000
_LONG_ID = re.compile(r"(sha256:[0-9a-f]{8})[0-9a-f]{56}")
_FILES = Path(__file__).parent


def write_page(output: Output, report: DoctorReport, targets: Targets, plan: Plan, *, with_thumbnails: bool) -> None:
    """It also measures the space, and reads the affected images. Lists are cut, worst first, to keep the page small."""
    shrink = _shrinker() if with_thumbnails else None
    with warnings.catch_warnings(action="ignore"):  # Pillow's, about odd images.
        images = _packed(map(_preview_row, previews(report, targets, shrink)), _PREVIEWS_LIMIT)
    worst_first = sorted(report.sessions, key=lambda each: each.fork is Forkable.AS_IS)
    script, space = (_FILES / "page.js").read_text("utf-8"), du(targets, plan)
    facts: dict[str, Any] = {
        "report": report,
        "tasks": tasks(report),
        "forks": {fork: sum(part.forks[fork] for part in report.targets) for fork in Forkable},
        "healths": Counter(part.health for part in report.targets),
        "space": space,
        "space_of": {part.target: part for part in space.targets},
        "lacks_pillow": with_thumbnails and not shrink,
        "most_previews": MOST_PREVIEWS,
        "style": (_FILES / "page.css").read_text("utf-8"),
        "script": script,
        "script_digest": b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }
    packs = {"previews": images, "sessions": _packed(map(_session_row, worst_first), _SESSIONS_LIMIT)}
    room = PAGE_LIMIT - len(_rendered(**facts, packs=packs))
    packs["findings"] = _packed(map(_finding_row, report.findings), room)
    with output.open() as file:
        file.write(_rendered(**facts, packs=packs))


def _shrinker() -> Callable[[bytes], bytes] | None:
    if not find_spec("PIL"):
        return None
    return thumbnail


def _rendered(**values: object) -> bytes:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FILES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["grouped"] = "{:,}".format
    return templates.get_template("page.html").render(values).encode(errors="backslashreplace")


def _packed(rows: Iterator[Iterable[object]], limit: int) -> list[str]:
    """As many rows as fit in `limit` bytes, as the base64 of gzipped JSON."""
    packs = []
    while some := list(islice(rows, _ROWS_IN_A_PACK)):
        pack = b64encode(gzip.compress(json.dumps(some, separators=(",", ":")).encode(), 6, mtime=0)).decode()
        if (limit := limit - len(pack) - len('"", ')) < 0:
            break
        packs.append(pack)
    return packs


# page.js names these columns.


def _finding_row(each: Finding) -> Iterable[object]:
    whose = each.target, each.session_id, each.member, each.created_at
    place = each.location or (None if each.blob_id else each.path)
    message = each.message[:_LONGEST_TEXT]
    return each.severity, each.code, each.known, *whose, each.blob_id, place, message, each.fix, each.save


def _session_row(each: SessionVerdict) -> Iterable[object]:
    reason = _LONG_ID.sub(r"\1…", each.attesting_error or each.strict_error or "")
    return each.fork, each.target, each.session_id, each.member, reason[:_LONGEST_TEXT]


def _preview_row(each: Preview) -> Iterable[object]:
    thumbnail = b64encode(each.thumbnail).decode() if each.thumbnail else None
    return each.target, each.blob_id, each.ids, each.media_type, each.size, thumbnail, each.remark
