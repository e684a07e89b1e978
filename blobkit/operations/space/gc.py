"""Collecting garbage in two phases: a run sets blobs aside, and a later one puts them back or deletes them.

Order: a blob is durable in its new place before it leaves the old one. So a killed run may leave it in both.
"""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from blobkit.contents import Garbage, may_hold_text
from blobkit.deployment import Deployment
from blobkit.errors import BlobkitError, Incomplete, ReadFailed, Refused, describe
from blobkit.ids import BlobId
from blobkit.operations.migrate.settings import Settings, needs_writers_stopped, require_sound
from blobkit.operations.space.marking import LONGEST, Marks
from blobkit.operations.space.stock import stock
from blobkit.reports import NOT_JSON, Mode, Report
from blobkit.scan.fast import verify_batch
from blobkit.scan.pools import WRITING_THREADS, in_order, thread_pool
from blobkit.scan.verdicts import Status
from blobkit.sessions.writer import started
from blobkit.store.base import BlobStore

DEFAULT_DAYS = 30
_DAY = 86_400


@dataclass(frozen=True, slots=True)
class Moved:
    """`size` is what the blob takes on disk."""

    blob_id: BlobId
    size: int


@dataclass
class GcReport(Report):
    """In a dry run, the lists are what `apply` would do. Of the `kept` blobs, `young` ones are kept for that alone."""

    target: str
    mode: Mode
    older_than_days: int
    delete_after_days: int
    collected: list[Moved] = field(default_factory=list)
    put_back: list[Moved] = field(default_factory=list)
    deleted: list[Moved] = field(default_factory=list)
    kept: int = 0
    young: int = 0
    waiting: int = 0
    """The blobs that earlier runs set aside, and that stay there."""
    unread: list[str] = field(default_factory=list)
    """While it has anything, nothing is collected or deleted."""
    stopped: str | None = None
    needs_writers_stopped: bool = field(default=False, metadata=NOT_JSON)

    @property
    def has_changes(self) -> bool:
        return bool(self.collected or self.put_back or self.deleted)


@dataclass
class _Plan:
    collect: list[Moved] = field(default_factory=list)
    put_back: dict[str, list[Moved]] = field(default_factory=dict)
    delete: dict[str, list[Moved]] = field(default_factory=dict)


def gc(deployment: Deployment, garbage: Garbage, settings: Settings, report: GcReport) -> GcReport:
    """Faults and refusals are reported, not raised."""
    try:
        if deployment.repository:
            _collect_in_repository(deployment, garbage, settings, report)
        else:
            _collect_in_deployment(deployment, garbage, settings, report)
    except ReadFailed as error:
        report.unread.append(error.detail)
    except Incomplete as error:
        report.unread.append(str(error))
    except (BlobkitError, OSError) as error:
        report.stopped = describe(error)
    return report


def _collect_in_deployment(deployment: Deployment, garbage: Garbage, settings: Settings, report: GcReport) -> None:
    if not ((home := deployment.home) and deployment.sessions and home.keeps_sessions()):
        raise Refused(f"{deployment.location} is a store without its sessions, so nothing shows which blobs are in use")
    deployment.require_runtime_store()
    with settings.exclusive(deployment):
        for fault in deployment.sessions.faults():
            require_sound(fault)
        report.needs_writers_stopped = needs_writers_stopped(deployment)
        settings.require_writers_stopped(report.needs_writers_stopped)
        plan = _plan(deployment.store, garbage, lambda marks: marks.read(home.everything(LONGEST)), settings, report)
        _carry_out(plan, deployment.store, garbage, settings, report)


def _collect_in_repository(deployment: Deployment, garbage: Garbage, settings: Settings, report: GcReport) -> None:
    """A backup takes no lock. If one has begun meanwhile, it may rely on what was set aside, so that all goes back."""
    repository, store = deployment.repository, deployment.store
    assert repository, "the caller has asked"
    if running := repository.in_progress():
        raise Refused(f"the backup {running[0]} is running, and may rely on any blob: let it finish")
    names = repository.names()
    if orphans := sorted(set(repository.archived()) - set(names)):
        raise Incomplete(f"snapshot {orphans[0]} has no index, so its blobs are unknown: run `blobkit verify`")

    def mark(marks: Marks) -> None:
        for name in names:
            try:
                marks.unnamed.difference_update(digest.encode() for digest in repository.blobs_of(name))
            except BlobkitError as error:
                marks.unread.append(f"snapshot {name}: {error}")

    plan = _plan(store, garbage, mark, settings, report)
    _carry_out(plan, store, garbage, settings, report)
    if settings.apply and plan.collect and (repository.in_progress() or set(repository.names()) - set(names)):
        _move(plan.collect, garbage.new(settings.run), store)
        garbage.tidy(settings.run)
        report.kept, report.collected = report.kept + len(report.collected), []
        raise Refused("a backup began meanwhile, so nothing was set aside: run this again once it has finished")


def _plan(
    store: BlobStore, garbage: Garbage, mark: Callable[[Marks], None], settings: Settings, report: GcReport
) -> _Plan:
    now, runs = time.time(), garbage.runs()
    texts: dict[str, BlobStore] = {}
    sizes: dict[str, int] = {}
    young: set[str] = set()
    for blob in stock(store, settings.plan):
        sizes[blob.digest] = blob.size
        if now - blob.modified < report.older_than_days * _DAY:
            young.add(blob.digest)
        if may_hold_text(blob.media_type):
            texts[blob.digest] = store
    aside = {run: list(stock(held, settings.plan)) for run, held in runs.items()}
    for run, blobs in aside.items():
        texts |= {
            each.digest: runs[run] for each in blobs if may_hold_text(each.media_type) and each.digest not in sizes
        }

    marks = Marks.among([*sizes, *(blob.digest for blobs in aside.values() for blob in blobs)])
    mark(marks)
    only_young = [digest for digest in young if not marks.is_named(digest)]
    marks.unnamed.difference_update(digest.encode() for digest in only_young)
    marks.follow(texts)

    plan, report.unread, report.young = _Plan(), list(dict.fromkeys(marks.unread)), len(only_young)
    if not marks.unread:
        plan.collect = [Moved(BlobId.of(digest), size) for digest, size in sizes.items() if not marks.is_named(digest)]
    report.kept = len(sizes) - len(plan.collect)
    for run, blobs in aside.items():
        plan.put_back[run] = [Moved(BlobId.of(blob.digest), blob.size) for blob in blobs if marks.is_named(blob.digest)]
        rest = [Moved(BlobId.of(blob.digest), blob.size) for blob in blobs if not marks.is_named(blob.digest)]
        if now - started(run) >= report.delete_after_days * _DAY and not marks.unread:
            plan.delete[run] = rest
        else:
            report.waiting += len(rest)
    return plan


def _carry_out(plan: _Plan, store: BlobStore, garbage: Garbage, settings: Settings, report: GcReport) -> None:
    runs = garbage.runs()
    for run, blobs in plan.put_back.items():
        if settings.apply:
            _put_back(blobs, runs[run], store)
        report.put_back += blobs
    for run, blobs in plan.delete.items():
        if settings.apply:
            _remove(blobs, runs[run])
        report.deleted += blobs
    if settings.apply:
        for run in runs:
            garbage.tidy(run)
        _move(plan.collect, store, garbage.new(settings.run))
    report.collected += plan.collect


def _put_back(blobs: list[Moved], aside: BlobStore, store: BlobStore) -> None:
    """Only a good copy goes back, and never over one that is there. A damaged one stays for `repair`."""
    digests = [blob.blob_id.digest for blob in blobs]
    states = zip(blobs, verify_batch(aside, digests), verify_batch(store, digests), strict=True)
    there, absent = [], []
    for blob, old, now in states:
        if now.status is Status.OK:
            there.append(blob)
        elif old.status is Status.OK:
            absent.append(blob)
    with store.writer() as writer:
        writer.keep(blob.blob_id for blob in there)
    _remove(there, aside)
    _move(absent, aside, store)


def _move(blobs: Sequence[Moved], source: BlobStore, destination: BlobStore) -> None:
    if blobs:
        with destination.writer() as writer:
            _for_each(blobs, lambda blob_id: writer.take(source, blob_id))
        _remove(blobs, source)


def _remove(blobs: Sequence[Moved], store: BlobStore) -> None:
    if blobs:
        with store.writer() as writer:
            _for_each(blobs, writer.remove)


def _for_each(blobs: Iterable[Moved], act: Callable[[BlobId], None]) -> None:
    pool = thread_pool(WRITING_THREADS)
    try:
        for _ in in_order(pool, act, (blob.blob_id for blob in blobs), 4 * WRITING_THREADS):
            pass
    finally:
        pool.shutdown(cancel_futures=True)
