"""blobkit and the real code, on generated cases. INTEROP_SEED picks other cases."""

import os

import pytest
from cases import SIGNATURES, b64, compact, envelope, generate, sha256_id, user_image
from compare import compare

from blobkit.hashing import codec, media
from blobkit.hashing.recipes import Recipe
from blobkit.store.base import BlobStore
from blobkit.store.meta import MetaStore
from blobkit.store.values import BlobAddressAttestation
from blobkit.transcript import fork, gates, hydration, images

SEED = os.environ.get("INTEROP_SEED", "0")
PAYLOAD = {"ok", "UnsupportedMediaType", "InvalidBase64", "SignatureMismatch"}
SIZES = {"EncodedTooLarge", "DecodedTooLarge"}
REFERENCE = PAYLOAD - {"InvalidBase64"} | {"InvalidId", "NotFound", "MediaTypeMismatch", "BlobIdentityMismatch"}
BOUNDED = REFERENCE | {"ReadLimitExceeded", "DecodedTooLarge"}
REALTIME = {"ok", "NotFound", "InvalidBase64", "BlobIdentityMismatch", "CumulativeBudgetExceeded"}

# The operation, the layout, how many cases, and the answers that upstream must give to some of them.
BATCHES = [
    ("canonical_type", None, 1000, {"ok"}),
    ("content_id", None, 1500, {"ok"}),
    ("meta_id", None, 1000, {"ok"}),
    ("is_canonical_id", None, 500, {"ok"}),
    ("validate", None, 2000, PAYLOAD | SIZES),
    ("preflight", "meta_strict", 1000, REFERENCE),
]
# Meta encodes what it reads afresh, so only meerkat's store can hand a gate bad base64.
for layout, unparseable in [("meerkat", {"Corrupt", "InvalidBase64"}), ("meta", {"ReadFailed"})]:
    BATCHES += [
        ("verify", layout, 1000, BOUNDED | unparseable),
        ("verify_accepting", layout, 1000, BOUNDED | unparseable),
        ("ensure", layout, 1000, PAYLOAD | SIZES),
        ("preflight", layout, 1500, REFERENCE | unparseable),
        ("realtime", layout, 2000, REALTIME | unparseable),
        *((op, layout, 500, {"ok"}) for op in ["put_image", "get", "get_limited", "exists", "delete", "attest"]),
    ]
BATCHES.append(("hydrate", "meerkat", 1000, {"ok", "NotFound", "Corrupt"}))


def row(op, layout, *rest, name=None):
    marks = [pytest.mark.meta] if "meta" in f"{op}{layout}" else []
    return pytest.param(op, layout, *rest, marks=marks, id=name or f"{op}-{layout or 'pure'}")


@pytest.mark.parametrize(("op", "layout", "count", "reached"), [row(*batch) for batch in BATCHES])
def test_generated_cases_get_upstreams_answer(driver, tally, op, layout, count, reached):
    verdicts = [compare(driver, case) for case in generate(op, layout, count, seed=SEED)]
    tally.update("disagree" if each.disagreement else each.difference or "agree" for each in verdicts)
    disagreements = sorted((each.disagreement for each in verdicts if each.disagreement), key=len)
    assert not disagreements, f"{len(disagreements)} of {count} disagree. The shortest:\n{disagreements[0]}"
    assert reached <= {each.upstream for each in verdicts}


@pytest.mark.parametrize(("op", "layout"), [row("preflight", "meerkat"), row("preflight", "meta")])
@pytest.mark.parametrize("source", ["inline", "blob"])
@pytest.mark.parametrize("excess", [0, 1, 2])
def test_the_fork_limit_falls_on_the_same_byte(driver, op, layout, source, excess):
    text = b64(SIGNATURES["image/png"].ljust((20 << 20) + excess, b"\0"))
    blob_id = sha256_id("image/png", text.encode())
    if source == "inline":
        messages, files = user_image("image/png", data=text), {}
    else:
        messages = user_image("image/png", blob_id=blob_id)
        files = envelope(blob_id, compact({"media_type": "image/png", "data": text}))
    verdict = compare(driver, {"op": op, "layout": layout, "args": {"messages": messages}, "files": files})
    too_long = "EncodedTooLarge" if source == "inline" else "ReadLimitExceeded"
    assert (verdict.upstream, verdict.disagreement) == (["ok", "DecodedTooLarge", too_long][excess], None)


def preceded_by(check):
    """A mutation that runs one of a function's checks ahead of all the others."""

    def mutate(real):
        def mutant(*arguments):
            check(*arguments)
            return real(*arguments)

        return mutant

    return mutate


def replaced_by(mutant):
    return lambda real: mutant


def backwards(real):
    return lambda messages: reversed(list(real(messages)))


def python_strip(real):
    return real + "\x1c\x1d\x1e\x1f"


def no_separator(real):
    return lambda recipe, media_type: real(recipe, media_type)[:-1]


def lax_padding(real):
    return lambda text: real(bytes(text) + b"=" * (-len(text) % 4))


def no_runtime_notice(real):
    return tuple(kind for kind in real if kind != "runtime_notice")


def writes_another_file(real):
    return lambda store, media_type, data: (real(store, media_type, ""), real(store, media_type, data))[1]


DECODE_FIRST = preceded_by(lambda media_type, data, limit: codec.decode(data.encode()))
READ_FIRST = preceded_by(lambda store, blob_id, media_type, limit: store.get_unverified(blob_id))
ALWAYS_ATTEST = replaced_by(lambda store, blob_id, payload: BlobAddressAttestation.StoreAddress)
MUTATIONS = {
    "no zero byte in the recipe": ("content_id", None, Recipe, "preamble", no_separator),
    "type hashed as given": ("content_id", None, Recipe, "stored_type", replaced_by(lambda recipe, given: given)),
    "Python's white space": ("canonical_type", None, media, "_WHITE_SPACE", python_strip),
    "base64 without padding": ("validate", None, codec, "decode", lax_padding),
    "base64 checked before type and size": ("validate", None, gates, "validate_image_blob_payload", DECODE_FIRST),
    "blob read before its type is checked": ("verify", "meerkat", gates, "_read_valid", READ_FIRST),
    "fork goes from the last image": ("preflight", "meerkat", fork, "images", backwards),
    "hydration goes from the last image": ("realtime", "meerkat", hydration, "images", backwards),
    "runtime notices skipped": ("preflight", "meerkat", images, "_NOTICES_WITH_CONTENT", no_runtime_notice),
    "everything attested": ("verify_accepting", "meta", MetaStore, "attest_address", ALWAYS_ATTEST),
    "get does not verify": ("get", "meerkat", BlobStore, "get", replaced_by(BlobStore.get_unverified)),
    "a put leaves another blob": ("put_image", "meerkat", BlobStore, "put_image", writes_another_file),
}


@pytest.mark.parametrize(
    ("op", "layout", "owner", "name", "mutate"), [row(*mutation, name=name) for name, mutation in MUTATIONS.items()]
)
def test_a_broken_blobkit_fails_the_comparison(driver, monkeypatch, op, layout, owner, name, mutate):
    with monkeypatch.context() as patch:
        patch.setattr(owner, name, mutate(getattr(owner, name)))
        media.canonical_media_type.cache_clear()
        # The gates are called by their public names too.
        patch.setattr("blobkit.validate_image_blob_payload", gates.validate_image_blob_payload)
        cases = generate(op, layout, 1000, seed=SEED)
        witness = next((case for case in cases if compare(driver, case).disagreement), None)
    media.canonical_media_type.cache_clear()
    assert witness, "no case noticed the mutation"
    assert not compare(driver, witness).disagreement
