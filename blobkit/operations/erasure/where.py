"""Where one image is: its ids, who holds it, and each copy of its bytes."""

from dataclasses import dataclass, field

from blobkit.copies import Place
from blobkit.deployment import Deployment
from blobkit.operations.advice import Command, command, save_image
from blobkit.operations.erasure.tracing import Traces
from blobkit.reports import Report
from blobkit.sessions.references import weightiest_first
from blobkit.sessions.source import Reference


@dataclass(frozen=True)
class InlineCopy:
    """`location` is the file, with the table and row or the line."""

    location: str
    path: str
    session_id: str | None

    @classmethod
    def at(cls, place: Place) -> InlineCopy:
        return cls(str(place), place.path, place.session_id)


@dataclass
class WhereReport(Report):
    """`files` are the image's own, in any store. Without its bytes, `media_type` and `size` are null."""

    target: str
    ids: list[str]
    media_type: str | None = None
    size: int | None = None
    files: list[str] = field(default_factory=list)
    references: list[Reference] = field(default_factory=list)
    inline_copies: list[InlineCopy] = field(default_factory=list)
    erased: bool = False
    unread: list[str] = field(default_factory=list)

    @property
    def is_found(self) -> bool:
        return bool(self.files or self.references or self.inline_copies)


def where(deployment: Deployment, traces: Traces) -> WhereReport:
    picture = next(iter(traces.image.pictures), None)
    report = WhereReport(deployment.location, sorted(traces.image.ids))
    if picture:
        report.media_type, report.size = picture.media_type, len(picture.data)
    report.references = weightiest_first(each for held in traces.index.holders.values() for each in held)
    report.inline_copies = list(map(InlineCopy.at, traces.inline))
    for found in traces.stored:
        location = found.store.locate(found.blob_id)
        if found.contains:
            report.inline_copies.append(InlineCopy(location, location, None))
        else:
            report.files.append(location)
    report.files += (f"{store.location}/{stray.key}" for store, stray in traces.strays)
    report.inline_copies = [each for each in report.inline_copies if each.path not in report.files]
    report.erased = not traces.image.ids.isdisjoint(deployment.store.erased())
    report.unread = traces.unread
    report.next_steps += _next_steps(deployment, traces, report)
    return report


def _next_steps(deployment: Deployment, traces: Traces, report: WhereReport) -> list[Command]:
    own = [each.blob_id for each in traces.stored if each.store is deployment.store and not each.contains]
    if own and report.media_type:
        return [save_image(deployment, own[0], report.media_type)]
    return [command("repair", deployment)] if report.references and not report.erased else []
