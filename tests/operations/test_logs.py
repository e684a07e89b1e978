"""Finding upstream's messages in logs, however they were written down."""

# ruff: noqa: E501

import io
import json
import random
import re

import pytest
from hypothesis import given, strategies as st
from support import DATA

from blobkit import explain
from blobkit.errors import BadInput
from blobkit.operations.explain import logs
from blobkit.operations.explain.logs import Log, read_logs

REAL = [json.loads(line) for line in (DATA.parent / "golden" / "errors.jsonl").read_text().splitlines()[1:]]
A, B = "sha256:" + "a1" * 32, "sha256:" + "b2" * 32
UUID = "01a2d7b0-9ea9-7552-8200-9cb3d957d83b"
MISMATCH = f"blob identity mismatch: expected {A}, found {B}"
WEDGE = "live transcript does not preserve the graph-proved audited endpoint"

# A message, what it claims where no store is at hand, the blob that it is about, and its Debug form.
MESSAGES = [
    (MISMATCH, "unknown", A, f'BlobIdentityMismatch {{ expected_blob_id: BlobId("{A}"), actual_blob_id: BlobId("{B}") }}'),
    (f"realtime user-content blob verification changed staged identity: expected {A} image/png, found {B} image/png", "unknown", A, None),
    (f"realtime user-content blob verification changed staged identity: expected {A} image/png, found {A} image/jpeg", "media-type-mismatch", A, None),
    ("blob media type mismatch: expected canonical image/png, found image/png; charset=binary", "media-type-mismatch", None, 'MediaTypeMismatch { expected_media_type: "image/png", actual_media_type: "image/png; charset=binary" }'),
    ("unsupported image media type: image/svg+xml", "unforkable-image", None, 'UnsupportedMediaType { media_type: "image/svg+xml" }'),
    ("image bytes do not match declared media type image/png", "unforkable-image", None, 'SignatureMismatch { media_type: "image/png" }'),
    ("image payload contains invalid base64: Invalid padding", "unforkable-image", None, 'InvalidBase64 { detail: "Invalid padding" }'),
    ("image payload exceeds the encoded limit of 8 bytes (actual 12)", "unforkable-image", None, "EncodedTooLarge { max_encoded_bytes: 8, actual_encoded_bytes: 12 }"),
    ("image payload exceeds the decoded limit of 8 bytes (actual 9)", "unforkable-image", None, "DecodedTooLarge { max_decoded_bytes: 8, actual_decoded_bytes: 9 }"),
    ("realtime user-image projection exceeds the 8-byte cumulative decoded limit (attempted 9 bytes)", "unforkable-image", None, "CumulativeBudgetExceeded { max_bytes: 8, attempted_bytes: 9 }"),
    (f"blob not found: {A}", "missing-blob", A, f'NotFound(BlobId("{A}"))'),
    ("blob not found: sha256:../../x", "not-a-blob-id", None, 'NotFound(BlobId("sha256:../../x"))'),
    ("invalid non-canonical blob id: photo-1", "not-a-blob-id", None, 'InvalidId(BlobId("photo-1"))'),
    (f"blob {A} is corrupt: EOF at line 1 column 2", "corrupt-blob", A, f'Corrupt {{ blob_id: BlobId("{A}"), detail: "EOF at line 1 column 2" }}'),
    (f"blob {A} exceeds the bounded read limit of 8 encoded bytes", "unforkable-image", A, f'ReadLimitExceeded {{ blob_id: BlobId("{A}"), max_encoded_bytes: 8, actual_encoded_bytes: None }}'),
    ("blob payload of 9 encoded bytes exceeds the store's write limit of 8 bytes", "unforkable-image", None, "WriteLimitExceeded { max_blob_bytes: 8, actual_encoded_bytes: 9 }"),
    ("blob store write refused: maintenance fence held on /srv/my realms/demo/realm", "fence-held", None, 'MaintenanceFenceHeld { path: "/srv/my realms/demo/realm" }'),
    ("blob store read failed: Permission denied (os error 13)", "unreadable-blob", None, 'Store(ReadFailed("Permission denied (os error 13)"))'),
    ("blob store read failed: expected value at line 1 column 1", "corrupt-blob", None, 'BlobStore(ReadFailed("expected value at line 1 column 1"))'),
    ("blob store read failed: invalid legacy blob base64: Invalid padding", "corrupt-blob", None, None),
    ("blob store read failed: invalid blob base64 payload: Invalid padding", "corrupt-blob", None, None),
    ("blob store write failed: No space left on device (os error 28)", "unknown", None, 'Store(WriteFailed("No space left on device (os error 28)"))'),
    ("blob store delete failed: busy", "unknown", None, 'DeleteFailed("busy")'),
    ("blob store unsupported: bytes", "unknown", None, 'BlobStore(Unsupported("bytes"))'),
    ("blob store internal error: poisoned", "unknown", None, 'BlobStore(Internal("poisoned"))'),
    (f"blob store write failed: atomic blob write failed read-back verification for {A}", "corrupt-blob", A, f'Store(WriteFailed("atomic blob write failed read-back verification for {A}"))'),
    ("blob store write failed: invalid blob base64: Invalid padding", "unforkable-image", None, None),
    (f"blob store write failed: blob store addressed {B} but the caller requested {A}", "unknown", A, None),
    (f"the blob store addressed image {A} as {B}", "unknown", A, None),
    (f"required image blob is unavailable before llm execution: {A}", "missing-blob", A, None),
    (f"realtime user image blob {A} contains invalid base64: bad", "unforkable-image", A, f'InvalidBase64 {{ context: "blob {A}", detail: "bad" }}'),
    ("realtime user image inline content contains invalid base64: bad", "unforkable-image", None, 'InvalidBase64 { context: "inline content", detail: "bad" }'),
    (f"realtime history image {A} (image/png) was not hydrated at the projection boundary", "unknown", A, None),
    (f"blob '{A}' payload is not valid base64: bad", "unforkable-image", A, None),
    (f"session {UUID} references missing blob {A}", "missing-blob", A, None),
    (f"console frame references missing blob {A}", "missing-blob", A, None),
    ("3 additional dangling blob reference(s) not listed individually (53 total)", "missing-blob", None, None),
    ("3 additional dangling console blob reference(s) not listed individually (53 total)", "missing-blob", None, None),
    (f"continuity mirror: the blob store holds no copy of a referenced blob that matches its id blob_id={A}", "missing-blob", A, None),
    (f'{{"blob_id":"{A}","message":"continuity mirror: the blob store holds no copy of a referenced blob that matches its id"}}', "missing-blob", A, None),
    (f"restore refused: blobs.jsonl:7: blob_id {A} does not match its media type and bytes", "corrupt-blob", A, None),
    (f"restore refused: blobs.jsonl:7: the store already holds blob {A[7:]} with different bytes", "corrupt-blob", A, None),
    (f"[image unavailable: {A}]", "missing-blob", A, None),
    (f"WholeBlob audited endpoint divergence for runtime '{UUID}': {WEDGE}", "wedged-session", None, f'AuditedEndpointDivergence {{ runtime_id: "{UUID}", detail: "{WEDGE}" }}'),
    (f"Store read failed: WholeBlob body is not a valid current Session: {WEDGE}", "wedged-session", None, None),
    (f"live transcript (3 rows) is shorter than the graph-proved audited endpoint (5 rows, revision {A})", "wedged-session", None, None),
    (f"session {UUID} has a committed WholeBlob document whose live transcript does not preserve its graph-proved audited endpoint; it is", "wedged-session", None, f"WholeBlobAuditedEndpointDivergence {{ id: SessionId({UUID}) }}"),
    ('{"code":"SESSION_WHOLEBLOB_AUDITED_ENDPOINT_DIVERGENCE"}', "wedged-session", None, None),
    ("mob_member_session_repair_required", "wedged-session", None, None),
    ("WholeBlob body digest differs from store authority", "wedged-session", None, None),
]  # fmt: skip


def seen(log):
    found = read_logs([Log(None, io.BytesIO(log if isinstance(log, bytes) else log.encode()))])
    return [(failure.message, sighting.count, sighting.line) for failure, sighting in found.items()]


def pretty(debug):
    """As Rust's `{:#?}` lays a value out."""
    lines, depth = [""], 0
    for token in re.findall(r'"[^"]*"|\{ | \}|, |.', debug):
        if token in (")", " }"):
            depth -= 1
            lines[-1] += ","
            lines.append("    " * depth + token.strip())
        elif token in ("(", "{ ", ", "):
            depth += token != ", "
            lines[-1] += token.strip()
            lines.append("    " * depth)
        else:
            lines[-1] += token
    return "\n".join(lines)


DRESSES = {
    "plain": lambda text: text,
    "wrapped": lambda text: f"Tool execution failed: tool 'fork_off' failed: failed to hydrate image refs: {text}",
    "json": lambda text: json.dumps({"code": -32603, "message": text, "data": None}),
    "json twice": lambda text: json.dumps({"log": json.dumps({"message": text}).replace("/", "\\/")}),
    "colours": lambda text: "\x1b[31mERROR\x1b[0m " + text.replace("sha256", "\x1b[1;2msha256") + "\x1b[0m",
    "json colours": lambda text: json.dumps({"log": text.replace("sha256", "\x1b[3msha256") + "\n"}),
    "journal": lambda text: "".join(f"Jan 04 03:00:01 host meta[7]: {line}\r\n" for line in text.splitlines()),
}


@pytest.mark.parametrize(("display", "cause", "blob_id", "debug"), MESSAGES)
def test_every_message_is_one_failure_in_every_dress(display, cause, blob_id, debug):
    forms = [display, *([debug, pretty(debug)] if debug else [])]
    log = "\nan unrelated line\n".join(dress(form) for form in forms for dress in DRESSES.values())
    (diagnosis,) = explain(io.BytesIO(log.encode())).diagnoses
    assert (diagnosis.cause, diagnosis.blob_id, diagnosis.count) == (cause, blob_id, len(forms) * len(DRESSES))


@pytest.mark.parametrize("case", REAL, ids=lambda case: f"{case['fault']}-{case['call']}-{case['layout']}")
def test_upstreams_display_and_debug_texts_are_the_same_failure(case):
    ((message, count, _),) = seen("\n".join([case["display"], case["debug"], pretty(case["debug"])]))
    assert message in case["display"]
    assert count == 2 + max(1, pretty(case["debug"]).count(message))  # A failed turn's error holds its text twice.


def test_each_distinct_failure_has_its_count_and_first_line():
    log = b"starting \xff\xfe\n" + f"{MISMATCH} id=1\nblob not found: {B}\n\n{MISMATCH} id=2 again={MISMATCH}".encode()
    assert seen(log) == [(MISMATCH, 2, 2), (f"blob not found: {B}", 1, 3)]


def test_a_logs_own_fields_do_not_make_failures_distinct():
    log = "\n".join(f"blob store read failed: I/O error (os error 5) request_id={n}" for n in range(3))
    assert seen(log) == [("blob store read failed: I/O error (os error 5)", 3, 1)]


def test_other_digests_and_other_errors_in_a_log_are_no_failures():
    log = f"pulled image@{A}\nchecksum mismatch: expected {A}\nrevision={B}\nNotFound(SessionId({UUID}))\nBlobId({A})"
    assert seen(log) == []


def test_a_wrapper_counts_only_where_the_log_has_nothing_better():
    wrapper = "Error: failed to hydrate image refs before llm execution"
    assert seen(f"{wrapper}\n\nCaused by:\n    blob not found: {A}") == [(f"blob not found: {A}", 1, 4)]
    assert "cut off" in explain(wrapper).diagnoses[0].summary


def test_a_message_that_is_cut_short_keeps_its_first_id_and_takes_none_from_the_next():
    cut = f'BlobIdentityMismatch {{ expected_blob_id: BlobId("{B}"), act'
    assert [message for message, _, _ in seen(f"{cut}\n{MESSAGES[0][3]}")] == [
        f"blob identity mismatch: expected {B}",
        MISMATCH,
    ]


def test_a_list_of_ids_is_read_as_ids():
    assert seen(f"\ufeff{A}\r\n\r\n{B[7:].upper()}\r\n{A}") == [(A, 2, 1), (B, 1, 3)]


@pytest.mark.parametrize("width", [17, 40, 80, 100, 132])
def test_a_pasted_error_may_be_broken_anywhere_by_a_terminal(width):
    broken = "\n".join(MISMATCH[start : start + width] for start in range(0, len(MISMATCH), width))
    assert [diagnosis.message for diagnosis in explain(broken).diagnoses] == [MISMATCH]


@given(st.integers(1, 700), st.lists(st.sampled_from(MESSAGES), max_size=6), st.binary(max_size=30))
def test_where_the_log_is_cut_into_pieces_changes_nothing(size, chosen, noise):
    log = b"\n".join(noise + b"\n" + pretty(debug).encode() if debug else text.encode() for text, _, _, debug in chosen)
    whole = seen(log)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(logs, "_PIECE", size)
        patch.setattr(logs, "_REACH", 400)
        assert seen(log) == whole


def test_mangled_messages_never_crash_and_never_hide_a_whole_one():
    chance = random.Random(7)
    texts = [pretty(debug) if debug else display for display, _, _, debug in MESSAGES]
    for _ in range(600):
        text = bytearray(chance.choice(list(DRESSES.values()))(chance.choice(texts)).encode())
        for _ in range(chance.randint(1, 4)):
            start = chance.randrange(len(text) + 1)
            text[start : start + chance.choice([0, 1, 9, 200])] = chance.choice(
                [b"", b'"', b"\\", b"\n", b"{", b"\xff"]
            )
        assert explain("an error: " + text.decode(errors="surrogateescape")).diagnoses
        assert MISMATCH in [each.message for each in explain(io.BytesIO(text + b"\n" + MISMATCH.encode())).diagnoses]


@pytest.mark.parametrize(
    "unit",
    ["\\", " ", "\n", "\x1b[1;", "a1", "sha256:", "a=", "NotFound(BlobId(\n    ", "blob ", "session a:", f"blob_id={A} ",
     "maintenance fence held on ", "BlobIdentityMismatch {\n" + " " * 150],
)  # fmt: skip
def test_text_that_nearly_matches_hides_no_failure_after_it(unit):
    assert MISMATCH in [message for message, _, _ in seen(unit * (30_000 // len(unit)) + "\n\n" + MISMATCH)]


def _repeats(parsed):
    """The upper bound of each repeat in a parsed pattern."""
    for each in parsed if isinstance(parsed, list | tuple | re._parser.SubPattern) else ():
        if isinstance(each, tuple) and str(each[0]).endswith("_REPEAT"):
            yield each[1][1]
        yield from _repeats(each)


def test_every_repeat_in_a_messages_pattern_is_bounded_so_that_time_is_linear():
    assert max(_repeats(re._parser.parse("a(?:b|(c+)){1,2}"))) == re._parser.MAXREPEAT
    for pattern, template, _ in logs._SPELLINGS:
        compiled = logs._pattern(template, template != pattern.display)
        assert max(_repeats(re._parser.parse(compiled.pattern)), default=0) <= 1000, template


def test_a_line_is_searched_up_to_the_limit_and_refused_past_it(monkeypatch):
    monkeypatch.setattr(logs, "LINE_LIMIT", 2 << 20)
    line = MISMATCH.rjust(2 << 20, "x")
    assert seen(f"first\n{line}\n") == [(MISMATCH, 1, 2)]
    with pytest.raises(BadInput, match="line 2 of the log is over the limit of 2 MiB"):
        seen(f"first\nx{line}\n")
