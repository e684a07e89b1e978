"""`explain` and `compare`."""

import io
import os
import re
import sys
from collections.abc import Generator
from contextlib import ExitStack, closing, suppress
from typing import IO, Unpack

from blobkit.adapters.formats.compression import Decompressed
from blobkit.adapters.targets import AnyTargets, Where, default_targets, open_deployments
from blobkit.deployment import Deployment
from blobkit.errors import BadInput, BadTarget, WrongType, file_faults
from blobkit.hashing.files import StrPath
from blobkit.operations import compare as comparing, explain as explaining
from blobkit.operations.explain import Log
from blobkit.operations.explain.pasted import has_message, read_pasted, session_name
from blobkit.sessions.source import NoSuchSession

Text = StrPath | IO[bytes]
"""An error, an id or a session's name, or a log: its path, or a file opened in binary mode."""

_BLOB_FILE = re.compile(r"[0-9a-f]{64}\.(json|bin)\Z", re.IGNORECASE)
_FILE_NAME = re.compile(
    r"(?=[^\0]{1,1024}\Z)(\S*[/*]\S*|[.~]*/.*|.*\.(log([.-][\w.-]*)?|txt|jsonl?|out|err|gz|zst|xz|bz2))", re.IGNORECASE
)


@file_faults()
def explain(
    text: Text | list[Text] | tuple[Text, ...],
    targets: AnyTargets = None,
    *,
    file: StrPath | None = None,
    **where: Unpack[Where],
) -> explaining.Explanation:
    """The cause of each distinct failure in an error, an id, a session or some logs, with the proof.

    A list is of logs, or of the words of one text. `file` is a copy of the image.
    """
    words: list[Text] = list(text) if isinstance(text, list | tuple) else [text]
    deployments = _searched(targets, where)
    if (pasted := _pasted(words)) is not None:
        try:
            return explaining.explain(pasted, deployments, file=file)
        except NoSuchSession as error:
            what = "it is a folder" if os.path.isdir(pasted) else "no such file"
            raise NoSuchSession(f"{pasted.strip()}: {what}, and {error}") from None
    faults: dict[str, str | None] = {}
    with closing(_opened(words, faults)) as logs:
        report = explaining.explain(logs, deployments, file=file)
    report.logs += faults
    report.notes += (f"{name} was not read to its end: {fault}" for name, fault in faults.items() if fault)
    report.complete = not any(faults.values())
    return report


def _pasted(words: list[Text]) -> str | None:
    """The text, or None if the words are logs. A mistyped log's name raises."""
    for word in words:
        if not isinstance(word, str | os.PathLike) and not hasattr(word, "read"):
            raise WrongType.of(word, "what is explained", "text, a path or a file opened in binary mode")
    others = [os.fspath(word) for word in words if isinstance(word, str | os.PathLike) and not _is_log(word)]
    if words and not others:
        return None
    text = " ".join(os.fspath(word) for word in words if isinstance(word, str | os.PathLike))
    found, has_logs = read_pasted(text), len(others) < len(words)
    if has_message(found):  # Some of a message's words may happen to name files, or be a dash.
        return text
    if has_logs or (others and not found and all(map(_FILE_NAME.fullmatch, others))):
        os.stat(others[0])  # It tells an absent file from one that is out of reach.
        raise BadInput(f"{others[0]} is no log")
    return text


def _is_log(name: StrPath) -> bool:
    """A pipe is one too. A folder is refused when it is opened, unless a member may have its name."""
    if os.path.isdir(name):
        return session_name(os.fspath(name)) is None
    return os.path.exists(name) and not _BLOB_FILE.search(os.fspath(name))


def _opened(words: list[Text], faults: dict[str, str | None]) -> Generator[Log]:
    """One is open at a time. Each gets an entry in `faults`, which is None if it was read to its end."""
    for word in words:
        with ExitStack() as stack:
            stream: IO[bytes]
            if isinstance(word, str | os.PathLike):
                name, stream = os.fspath(word), stack.enter_context(open(word, "rb"))
            else:
                name, stream = "standard input" if word is getattr(sys.stdin, "buffer", None) else "the log", word
            log = io.BufferedReader(plain := Decompressed(stream))
            if log.peek().startswith(b"PK\3\4"):
                raise BadInput(f"{name} is a zip archive: pipe its logs in, with unzip -p")
            yield Log(name, log)
            faults[name] = faults.get(name) or plain.fault


@file_faults()
def compare(
    a: StrPath, b: StrPath, targets: AnyTargets = None, *, file: StrPath | None = None, **where: Unpack[Where]
) -> comparing.Comparison:
    """Whether two ids or files are the same image. They differ only if both payloads were hashed."""
    return comparing.compare(a, b, _searched(targets, where), file=file)


def _searched(targets: AnyTargets, where: Where) -> list[Deployment]:
    """Neither command needs a store, so there may be no default one, and an empty list of targets names none."""
    if targets is None:
        with suppress(BadTarget):
            targets = default_targets(where.get("context_root"))
    return [] if targets in (None, [], ()) else open_deployments(targets, **where).whole()
