"""A repository in a bucket."""

import shutil

import pytest
from support import content_id, image, plant
from support.backups import meaning
from support.faulty_s3 import edited, refusal, reset, truncated
from support.realms import held, realm

pytest_plugins = ["support.backups", "support.s3_fixtures"]


def test_a_deployment_comes_back_from_a_bucket_which_serves_as_a_store_too(cli, state, age_key, s3, tmp_path):
    (state / "large").write_bytes(image(1, 6 << 20))
    expected, blobs = meaning(state), held(state / "blobs")
    for _ in range(2):
        name = cli("backup", state, s3.url, "--encrypt-to", age_key, "--keep", "1", "--json").json["snapshot"]
    assert [key for key in s3.listed() if not key.startswith("blobs/")] == [
        "blobkit-repository",
        f"snapshots/{name}.index",
        f"snapshots/{name}.tar.zst.age",
    ]
    assert "1 snapshot checked: 1 whole" in cli("verify", s3.url).stdout
    cli("restore", s3.url, "back", "--identity", "key.txt")
    assert meaning(tmp_path / "back") == expected
    shutil.rmtree(state / "blobs")
    cli("doctor", state, "--blobs", s3.url)
    cli("repair", state, "--from", s3.url, "--apply")
    assert held(state / "blobs") == blobs


@pytest.fixture
def back_up(cli, home, age_key, on_moto, proxy, tmp_path):
    """There is one snapshot, and the realm has gained a blob since."""

    def run(*options, status=0):
        return cli("backup", "realm", on_moto.url, "--encrypt-to", age_key, *options, "--json", status=status)

    realm(tmp_path / "realm", image(1), image(2))
    run()
    plant(tmp_path / "realm/blobs", "meerkat", content_id(image(3)), image(3))
    proxy.reset()
    return run


def test_a_later_run_sends_only_the_new_blob_and_downloads_no_old_one(back_up, proxy):
    assert back_up().json["copied"] == 1
    asked = {line.split()[0] + line.rpartition("/")[2] for line, _ in proxy.requests if line.endswith(".json")}
    assert asked == {f"PUT{content_id(image(3))[7:]}.json"}
    assert not proxy.seen(r"GET .*\.age")


def lost_answer(forward):
    forward()
    return reset(forward)


@pytest.mark.parametrize(
    ("request_", "fault"),
    [
        ("PUT .*/running/", refusal(403, "AccessDenied")),
        ("PUT .*/blobs/", refusal(503, "SlowDown")),
        (r"PUT .*\.age", reset),
        (r"PUT .*\.age", lost_answer),
        (r"PUT .*\.index", refusal(500, "InternalError")),
        (r"PUT .*\.index", lost_answer),
        ("DELETE", refusal(403, "AccessDenied")),
        (r"DELETE .*\.age", reset),
        ("GET .*prefix=.*/snapshots/", refusal(500, "InternalError")),
    ],
)
def test_a_fault_fails_the_run_and_leaves_every_snapshot_whole(cli, back_up, on_moto, proxy, request_, fault):
    proxy.spoil(request_, fault)
    assert "error: " in back_up("--keep", "1", status=1).stderr
    proxy.reset()
    assert cli("verify", on_moto.url, "--json").json["targets"][0]["snapshots"]
    cli("restore", on_moto.url, "back", "--identity", "key.txt")
    back_up()


@pytest.mark.parametrize(
    ("request_", "fault", "status"),
    [
        (r"GET .*\.age", truncated, 3),
        (r"GET .*\.age", edited(b"age-encryption", b"age-encryptioN"), 1),
        (r"GET .*\.index", refusal(403, "AccessDenied"), 3),
        (r"GET .*/blobs/.*\.json", refusal(403, "InvalidObjectState"), 3),
        ("GET .*prefix=.*/snapshots/", refusal(500, "InternalError"), 3),
    ],
)
def test_what_cannot_be_fetched_is_not_called_damaged_or_restored(
    cli, back_up, on_moto, proxy, tmp_path, request_, fault, status
):
    proxy.spoil(request_, fault)
    cli("verify", on_moto.url, status=status)
    cli("restore", on_moto.url, "back", "--identity", "key.txt", status=status)
    assert not (tmp_path / "back").exists()
