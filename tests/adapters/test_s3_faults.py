"""Against a faulty server, no run is falsely clean and no blob is falsely corrupt or missing."""

import signal
import threading
import time

import pytest
from support import content_id, image, raw_id
from support.faulty_s3 import edited, refusal, reset, truncated, truncated_without_length

from blobkit import DeleteFailed, ReadFailed, WriteFailed
from blobkit.adapters import open_store
from blobkit.adapters.backends.s3 import listing
from blobkit.adapters.backends.s3.writing import PART

pytest_plugins = ["support.s3_fixtures"]

SMALL, LARGE = image(1), image(2, 900_000)
FAULTS = {
    "denied": (refusal(403, "AccessDenied", "dummy-secret"), "s3:ListBucket"),
    "archived": (refusal(403, "InvalidObjectState"), "archived"),
    "throttled": (refusal(503, "SlowDown"), "busy"),
    "failing": (refusal(500, "InternalError"), "HTTP 500"),
    "bare-404": (refusal(404, None), "HTTP 404"),
    "bucket-gone": (refusal(404, "NoSuchBucket"), "no such bucket"),
    "reset": (reset, "cut off"),
    "truncated": (truncated, "cut off"),
    "no-length": (truncated_without_length, "did not send"),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize(("layout", "suffix"), [("meerkat", "json"), ("meta", "bin"), ("meta", "json")])
def test_a_read_that_keeps_failing_is_unreadable(cli, proxy, stored, fault, layout, suffix):
    url, (spoil, cause) = stored(layout, SMALL, image(3)), FAULTS[fault]
    proxy.spoil(pattern := f"GET .*{content_id(SMALL)[7:]}.{suffix}", spoil)
    result = cli("verify", url, "--json", status=3)
    assert [result.json[name] for name in ("ok", "unreadable", "corrupt", "missing")] == [1, 1, 0, 0]
    assert not result.json["complete"]
    assert cause in result.json["problems"][0]["detail"]
    assert "dummy-secret" not in result.output
    assert len(proxy.seen(pattern)) <= 11
    assert not proxy.seen("^(PUT|POST|DELETE)")


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (refusal(400, "KMS.DisabledException"), "the KMS key cannot be used (HTTP 400 KMS.DisabledException)"),
        (refusal(403, "AccessDenied", "dummy-secret is not authorized to perform: kms:Decrypt"), "needs kms:Decrypt"),
        (refusal(400, "XAmzContentSHA256Mismatch"), "(HTTP 400 XAmzContentSHA256Mismatch)"),
        (refusal(400, "key=dummy-secret"), "(HTTP 400)"),
    ],
    ids=["kms-disabled", "kms-denied", "digits", "no-code"],
)
def test_a_refusal_is_named_by_its_code_and_never_blamed_on_another_permission(cli, proxy, stored, fault, cause):
    url = stored("meerkat", SMALL)
    proxy.spoil(r"GET .*\.json", fault)
    output = cli("verify", url, status=3).output
    assert cause in output
    assert "s3:ListBucket" not in output
    assert "dummy-secret" not in output


@pytest.mark.parametrize("fault", ["throttled", "reset", "truncated"])
@pytest.mark.parametrize("data", [SMALL, LARGE], ids=["small", "large"])
def test_a_passing_fault_is_retried(cli, proxy, stored, monkeypatch, fault, data):
    monkeypatch.setenv("AWS_EXECUTION_ENV", "retrying")  # A client whose retry quota no other test has spent.
    url = stored("meta", data)
    proxy.spoil(r"GET .*\.bin", FAULTS[fault][0], times=3)
    assert cli("verify", url, "--json").json["ok"] == 1
    assert len(proxy.seen(r"GET .*\.bin")) == 4


@pytest.mark.parametrize("layout", ["meerkat", "meta"])
def test_a_large_body_that_is_always_cut_off_is_unreadable_and_never_handed_over(cli, tmp_path, proxy, stored, layout):
    url = stored(layout, LARGE)
    proxy.spoil(r"GET .*(\.bin|/../\w+\.json)$", truncated)
    assert cli("verify", url, "--json", status=3).json["unreadable"] == 1
    cli("get", content_id(LARGE), "--store", url, "-o", "out.png", status=1)
    assert not (tmp_path / "out.png").exists()


@pytest.mark.parametrize("second", ["ignores-range", "replaced", "replaced-unnoticed", "removed"])
def test_a_resumed_read_never_joins_pieces_that_do_not_belong_together(on_moto, proxy, stored, second):
    store, key = open_store(stored("meta", LARGE)), f"objects/{content_id(LARGE)[7:]}.bin"

    def resume(forward):
        if second == "removed":
            on_moto.delete(key)
        elif second != "ignores-range":
            on_moto.put(key, image(5, len(LARGE)))
        return forward({"ignores-range": ["range"], "replaced-unnoticed": ["if-match"]}.get(second, []))

    proxy.spoil(r"GET .*\.bin", truncated, times=1)
    proxy.spoil(r"GET .*\.bin", resume)
    with pytest.raises(ReadFailed):
        store.prove(content_id(LARGE))


LISTING_FAULTS = {name: FAULTS[name][0] for name in ("denied", "throttled", "reset", "truncated")} | {
    "no-token": edited(rb"<NextContinuationToken>.*</NextContinuationToken>", b""),
    "a-web-page": edited(rb".+", b"<html><body>Sign in</body></html>"),
    "not-xml": edited(rb".+", b"Sign in"),
    "unsorted": edited(rb"(<Contents>.*?</Contents>)(<Contents>.*?</Contents>)", rb"\2\1"),
}


@pytest.mark.parametrize("fault", LISTING_FAULTS)
@pytest.mark.parametrize("layout", ["meerkat", "meta"])
def test_a_listing_that_fails_midway_is_never_clean(cli, tmp_path, proxy, stored, monkeypatch, layout, fault):
    url = stored(layout, *map(image, range(7)))
    monkeypatch.setattr(listing, "_PAGE", 2)
    # The flat listing of meerkat's folders, or a later page of Meta's objects.
    proxy.spoil(r"^(?!.*delimiter).*list-type|^(?=.*objects/).*(continuation-token|start-after)", LISTING_FAULTS[fault])
    report = cli("verify", url, "--json", status=3).json
    assert (report["complete"], report["corrupt"], report["missing"]) == (False, 0, 0)
    assert report["errors"]


@pytest.mark.parametrize("size", [100, PART + 1], ids=["single", "multipart"])
def test_a_conflict_starts_the_upload_over(on_moto, proxy, size):
    store, data = open_store(on_moto.url), image(4, size)
    proxy.spoil(r"PUT .*\.bin$|POST .*uploadId", refusal(409, "ConditionalRequestConflict"), times=1)
    store.put_bytes("image/png", data)
    assert on_moto.get(f"objects/{raw_id(data)[7:]}.bin") == data
    assert len(proxy.seen(r"PUT .*\.bin$|POST .*uploads")) == 2
    assert unfinished(on_moto) == []


def unfinished(prefix):
    return prefix.server.client.list_multipart_uploads(Bucket=prefix.bucket, Prefix=prefix.prefix).get("Uploads", [])


def interrupt(forward):
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    time.sleep(0.1)
    return forward()


@pytest.mark.parametrize(
    ("pattern", "fault", "error"),
    [
        ("partNumber=2", FAULTS["denied"][0], WriteFailed),
        ("POST .*uploadId", refusal(200, "InternalError"), WriteFailed),
        ("partNumber=2", interrupt, KeyboardInterrupt),
    ],
    ids=["part", "error-inside-200", "ctrl-c"],
)
def test_a_multipart_upload_that_does_not_finish_is_aborted(on_moto, proxy, monkeypatch, pattern, fault, error):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    store = open_store(on_moto.url)
    proxy.spoil(pattern, fault)
    proxy.spoil("DELETE .*uploadId", FAULTS["throttled"][0], times=2)
    with pytest.raises(error):
        store.put_bytes("image/png", image(4, PART + 1))
    assert (on_moto.listed(), unfinished(on_moto)) == ([], [])


def test_an_object_that_cannot_be_read_is_not_overwritten(proxy, stored):
    store = open_store(stored("meerkat", SMALL))
    proxy.spoil(r"GET .*\.json", FAULTS["archived"][0])
    with pytest.raises(WriteFailed, match="archived"):
        store.put_bytes_addressed(content_id(SMALL), "image/png", SMALL)
    assert not proxy.seen("^(PUT|POST)")


def test_a_denied_delete_is_an_error(proxy, stored):
    store = open_store(stored("meerkat", SMALL))
    proxy.spoil("DELETE ", FAULTS["denied"][0])
    with pytest.raises(DeleteFailed, match="s3:DeleteObject"):
        store.delete(content_id(SMALL))
