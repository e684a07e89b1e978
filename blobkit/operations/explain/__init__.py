"""From an error, a log or an id to its cause, the proof and the next command."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath

from blobkit.deployment import Deployment
from blobkit.errors import ReadFailed
from blobkit.hashing.addresses import Addresses
from blobkit.hashing.files import StrPath
from blobkit.ids import is_blob_id
from blobkit.operations.advice import command
from blobkit.operations.evidence import Ambiguous, DeploymentEvidence
from blobkit.operations.explain import messages
from blobkit.operations.explain.blobs import Evidence, diagnose_blob, diagnose_file
from blobkit.operations.explain.images import ImageSearch
from blobkit.operations.explain.logs import Failure, Log, read_logs
from blobkit.operations.explain.mismatch import diagnose_mismatch
from blobkit.operations.explain.named_session import diagnose_session
from blobkit.operations.explain.pasted import read_pasted, session_name, why_no_id
from blobkit.operations.explain.report import Cause, Diagnosis, Explanation
from blobkit.operations.explain.sessions import SessionSearch
from blobkit.reports import now
from blobkit.sessions.source import NoSuchSession, is_session_id

__all__ = ["Cause", "Diagnosis", "Explanation", "Log", "explain"]

_UNPARSED = re.compile(r"at line \d+ column|base64")
_NOTHING = Diagnosis(
    cause=Cause.UNKNOWN,
    summary="The text holds no blob id, and no message of meerkat's or Meta's about blobs.",
    advice="Give the whole error line, or check the whole deployment.",
    proven=False,
)


def explain(
    text: str | Iterable[Log], deployments: Sequence[Deployment] = (), *, file: StrPath | None = None
) -> Explanation:
    """Diagnose each distinct failure in some text or logs, from the targets and from `file`, a copy of the image.

    It changes nothing. There is always at least one diagnosis, and an `unknown` one says what evidence is lacking.
    Text that names a session gets what is wrong with that. Raises NoSuchSession for a name that names nothing.
    """
    started_at = now()
    failures = read_pasted(text) if isinstance(text, str) else read_logs(text)
    wanted = [failure[name] for failure in failures for name in ("id", "other", "text") if failure[name]]
    searched = [DeploymentEvidence(deployment, wanted) for deployment in deployments]
    declared = (kind for place in searched for named in wanted[:2] for kind in place.declared(named))
    evidence = Evidence(searched, None if file is None else Addresses.of_file(file, declared))
    diagnoser = _Diagnoser(evidence)
    diagnoses = [
        replace(diagnosis, message=failure.message, count=seen.count, line=seen.line, log=seen.log)
        for failure, seen in failures.items()
        for diagnosis in diagnoser.diagnose(failure)
    ]
    if isinstance(text, str) and (name := session_name(text)):
        if not failures:
            diagnoses = diagnose_session(evidence, name)
        elif is_session_id(name.lower()) and all(each.cause is Cause.UNKNOWN for each in diagnoses):
            with suppress(NoSuchSession):  # Eight digits may start either kind of id.
                diagnoses = diagnose_session(evidence, name)
    return Explanation(
        diagnoses or [replace(_NOTHING, fix=diagnoser.on_all("doctor"))],
        [place.location for place in searched],
        [note for place in searched for note in place.unread],
        started_at=started_at,
    )


class _Diagnoser:
    def __init__(self, known: Evidence) -> None:
        self._evidence, self._searched = known, known.searched
        self._images = [ImageSearch(known, place) for place in known.searched]
        self._sessions = [SessionSearch(place) for place in known.searched]

    def on_all(self, name: str) -> str:
        return (
            command(name, *(place.deployment for place in self._searched))
            if self._searched
            else command(name, "TARGET")
        )

    def diagnose(self, failure: Failure) -> list[Diagnosis]:
        """Where a blob is at fault in one deployment and sound in another, only the fault is told."""
        try:
            found = list(self._proven(failure))
        except ReadFailed as error:
            summary = "The store cannot be listed, so nothing is known about the blob."
            advice = "Check its permissions and mounts, as the user that runs the runtime."
            return [Diagnosis(cause=Cause.UNREADABLE, summary=summary, evidence=[error.detail], advice=advice)]
        except Ambiguous as error:
            return [Diagnosis(cause=Cause.UNKNOWN, summary=str(error), proven=False)]
        faults = [each for each in found if each.cause is not Cause.HEALTHY]
        if failure.pattern.cause is Cause.MISSING:
            faults = [each for each in faults if each.cause is Cause.MISSING] or faults
        return faults or found[:1] or [self._claimed(failure)]

    def _proven(self, failure: Failure) -> Iterable[Diagnosis]:
        pattern = failure.pattern
        if failure["other"]:
            return diagnose_mismatch(self._evidence, failure)
        if pattern.cause is Cause.NOT_AN_ID:
            return [self._no_id(failure["text"], failure["field"])]
        if failure["id"]:
            return self._of_blob(failure)
        if pattern is messages.BUDGET:
            return (each for search in self._sessions for each in search.over_budget(int(failure["limit"])))
        if pattern is messages.BODY_DIGEST:
            return (each for search in self._sessions for each in search.altered_bodies())
        if pattern.cause is Cause.WEDGED:
            return (each for search in self._sessions for each in search.wedged(failure["session"]))
        if pattern.has_images:
            return (each for search in self._images for each in search.culprits(failure))
        return []

    def _no_id(self, text: str, field: str) -> Diagnosis:
        references = [each for place in self._searched for each in place.references(text) if each.blob_id == text]
        fix = self.on_all("doctor") if references else None
        return Diagnosis(cause=Cause.NOT_AN_ID, summary=why_no_id(text, field), references=references, fix=fix)

    def _of_blob(self, failure: Failure) -> Iterator[Diagnosis]:
        named, pattern = failure["id"], failure.pattern
        if not is_blob_id(named) and (malformed := self._no_id(named, "")).references:
            yield malformed
            return
        known = [(place, verdict) for place in self._searched if (verdict := place.verdict(named))]
        for place, verdict in known:
            found = diagnose_blob(self._evidence, place, verdict, place.references(named))
            if not verdict.proof or pattern.cause not in (Cause.MISSING, Cause.CORRUPT, Cause.UNKNOWN):
                yield found
            elif pattern in (messages.BAD_RESTORE, messages.BACKUP_DIFFERS, messages.NOT_HYDRATED):
                evidence = ["The store's own copy is intact.", *found.evidence]
                yield replace(self._claimed(failure), evidence=evidence, target=place.location, fix=None)
            elif pattern.cause is Cause.UNKNOWN:
                yield found
            else:
                since = "It has been restored since, or the error is from another store."
                yield replace(found, advice=f"{since} {found.advice}".strip())
        if not known and pattern is messages.ID:
            from_file = self._evidence.file and diagnose_file(self._evidence.file, named)
            yield from [from_file] if from_file else (each for s in self._sessions for each in s.as_revision(named))

    def _claimed(self, failure: Failure) -> Diagnosis:
        """What the message says of itself, and why nothing here bears it out."""
        pattern, named = failure.pattern, failure["id"]
        found = Diagnosis(
            cause=pattern.cause, blob_id=named or None, summary=pattern.meaning, fix=self.on_all("doctor"), proven=False
        )
        if pattern.cause is Cause.FENCE:
            advice = f"Try again when it has ended. The process that holds it has {failure['path']}.mfence open."
            return replace(found, advice=advice, fix=command("doctor", PurePosixPath(failure["path"]).parent))
        if pattern.raised_as is ReadFailed and _UNPARSED.search(failure.detail):
            found = replace(found, cause=Cause.CORRUPT, summary="A blob's file cannot be parsed, and is not named.")
        if not (named or pattern.has_images or pattern.cause is Cause.WEDGED):
            return found
        file = self._evidence.file
        if file and pattern.cause in (Cause.MISSING, Cause.CORRUPT) and (address := file.find(named)):
            target = self._searched[0].deployment if len(self._searched) == 1 else "TARGET"
            fix = command("repair", target, "--from", file.source, "--id", address.blob_id)
            evidence = [f"{file.hashed}, which is that blob:", f"  {address.proof}"]
            return replace(found, evidence=evidence, advice="repair restores it from that file.", fix=fix)
        sought = "has or refers to this blob" if named else "gives this error now"
        evidence = [f"Nothing in {place.location} {sought}." for place in self._searched] or ["No store was searched."]
        if file and named:
            evidence.append(f"{file.hashed}: no recipe or usual media type gives it an id of the message.")
        advice = "Name the deployment that gave the error with --store" + (
            ", or the image with --file." if named else "."
        )
        again = command("explain", failure.message, "--store", "TARGET")
        return replace(found, evidence=evidence, advice=advice, fix=found.fix if self._searched else again)
