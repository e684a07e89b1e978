"""Stores in a bucket behave as stores in a folder."""

import multiprocessing
import os
import pickle
import subprocess

import pytest
from support import b64, content_id, flip, image, plant, raw_id, tree
from support.s3_fixtures import need

from blobkit.adapters import open_store
from blobkit.adapters.backends.s3 import S3Backend, listing
from blobkit.adapters.backends.s3.pace import CONCURRENCY, Pace
from blobkit.scan.fast import verify_batch, verify_fast
from blobkit.scan.plan import nth_share

pytest_plugins = ["support.s3_fixtures"]
LAYOUTS = pytest.mark.parametrize("layout", ["meerkat", "meta"])
COUNTS = "checked", "ok", "corrupt", "missing", "unreadable", "recipes", "bytes", "complete"


def planted(folder, layout, count):
    """The payload files of `count` images, by id."""
    return {content_id(data): plant(folder, layout, content_id(data), data) for data in map(image, range(count))}


def outcome(report):
    return [report[name] for name in COUNTS], [(each["blob_id"], each["status"]) for each in report["problems"]]


def rclone(server, *arguments):
    need("rclone")
    environment = server.environment | {"PATH": os.environ["PATH"]}
    subprocess.run(["rclone", "copy", "--transfers=16", *map(str, arguments)], env=environment, check=True, timeout=120)


@pytest.mark.parametrize("name", ["meta-0.9.7-upgraded", "realms-0.9.8-sqlite"])
def test_a_real_store_uploaded_with_rclone_verifies_as_it_is(cli, written, on_minio, name):
    blobs = written(name) / "blobs"
    rclone(on_minio.server, blobs, f"s3:{on_minio.bucket}/{on_minio.prefix}")
    local = cli("verify", blobs, "--json").json
    assert local["ok"] > 0
    assert outcome(cli("verify", on_minio.url, "--json").json) == outcome(local)


def test_a_listing_goes_past_a_thousand_keys(cli, tmp_path, on_minio):
    ids = planted(tmp_path / "blobs", "meerkat", 1010)
    rclone(on_minio.server, tmp_path / "blobs", f"s3:{on_minio.bucket}/{on_minio.prefix}", "--no-check-dest")
    assert list(open_store(on_minio.url).ids()) == sorted(ids)
    assert cli("verify", on_minio.url, "--json").json["ok"] == 1010


@LAYOUTS
def test_a_copy_to_s3_and_back_keeps_every_id_and_payload(cli, tmp_path, s3, layout):
    planted(tmp_path / "there", layout, 3)
    plant(tmp_path / "there", layout, raw_id(image(9, 300_000)), image(9, 300_000))
    assert cli("copy", "there", s3.url, "--layout", layout, "--json").json["copied"] == 4
    assert cli("copy", "there", s3.url, "--json").json["present"] == 4
    cli("copy", s3.url, "back", "--layout", layout)
    there, back = (tree(tmp_path / name) for name in ("there", "back"))
    assert sorted(there) == sorted(back) == s3.listed()
    assert all(back[key] == s3.get(key) == data for key, data in there.items() if not key.startswith("meta/"))


@LAYOUTS
def test_the_blob_commands_answer_as_on_a_folder(cli, tmp_path, on_minio, layout):
    (tmp_path / "a.png").write_bytes(data := image(1))
    answers = []
    for store in ("local", on_minio.url):
        where = "--store", store, "--json"
        cli("put", "a.png", "--layout", layout, "--recipe", "meta", *where)
        assert cli("put", "a.png", *where).json[0]["blob_id"] == content_id(data)
        assert cli("get", content_id(data)[7:17], *where).json["data"] == b64(data)
        cli("get", content_id(image(2)), *where[:2], status=1)
        assert cli("compare", raw_id(data), content_id(data), *where).json["verdict"] == "same-content"
        mismatch = f"blob identity mismatch: expected {raw_id(data)}, found {content_id(data)}"
        answers.append(
            (
                [each["cause"] for each in cli("explain", mismatch, *where).json["diagnoses"]],
                [(row["blob_id"], row["media_type"], row["size"]) for row in cli("ls", store, "--json").json],
                outcome(cli("verify", store, "--json").json),
                [each["code"] for each in cli("doctor", store, "--json").json["findings"]],
            )
        )
    assert answers[0] == answers[1]
    assert answers[0][0] == ["legacy-reference"]


@LAYOUTS
def test_damage_is_found_as_on_a_folder_and_set_aside_by_a_repair(cli, tmp_path, on_minio, layout):
    planted(tmp_path / "backup", layout, 4)
    flipped, emptied, *_ = planted(tmp_path / "blobs", layout, 4).values()
    flip(flipped)
    emptied.write_bytes(b"")
    (tmp_path / "blobs" / ".DS_Store").write_bytes(b"x")
    on_minio.upload(tmp_path / "blobs")
    remote = cli("verify", on_minio.url, "--json", status=1).json
    assert outcome(remote) == outcome(cli("verify", "blobs", "--json", status=1).json)
    assert remote["corrupt"] == 2
    cli("repair", on_minio.url, "--from", "backup", "--apply")
    assert cli("verify", on_minio.url, "--json").json["ok"] == 4
    assert flipped.read_bytes() in [on_minio.get(key) for key in on_minio.listed() if ".corrupt-" in key]


@pytest.mark.parametrize("checksums", ["when_required", "when_supported"])
def test_a_blob_larger_than_a_part_goes_up_in_parts_and_comes_back(on_minio, monkeypatch, checksums):
    monkeypatch.setenv("AWS_REQUEST_CHECKSUM_CALCULATION", checksums)
    store, data = open_store(on_minio.url), image(3, 11 << 20)
    blob_id = store.put_bytes("image/png", data).blob_id
    key = f"{on_minio.prefix}/objects/{raw_id(data)[7:]}.bin"
    assert on_minio.server.client.head_object(Bucket=on_minio.bucket, Key=key)["ETag"].endswith('-3"')
    assert store.get_bytes(blob_id).data == data
    assert verify_fast(store, [blob_id.digest])[blob_id.digest].size == len(data)


@LAYOUTS
def test_pages_match_a_folder_whatever_the_page_size_and_shard(tmp_path, s3, monkeypatch, layout):
    for digits in ("00", "0f", "10", "9f", "a0", "a0f", "a0e", "ff"):
        plant(tmp_path, layout, digits.ljust(64, "1"), b"")
    for stray in (
        "README",
        "9z.txt",
        "a0.txt",
        "a0/x.tmp",
        "a0/deep/1",
        "a0/deep/2",
        "a0x/y",
        "0f/" + "e" * 64 + ".json",
    ):
        (tmp_path / stray).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / stray).write_bytes(b"x")
    s3.upload(tmp_path)
    s3.put("10/", b"")  # As a console makes a folder.
    s3.server.client.put_object(Bucket=s3.bucket, Key=f"{s3.prefix}-neighbour/00/x", Body=b"")
    monkeypatch.setattr(listing, "_PAGE", 3)
    monkeypatch.setattr(listing, "_FIRST_PAGE_OF_A_RANGE", 2)
    remote, local = open_store(s3.url), open_store(tmp_path)
    for shards in (range(256), nth_share(1, 16), nth_share(2, 2), range(0x9F, 0xA0), range(0xA0, 0xA1)):
        ours, theirs = ([(p.digests, sorted(p.strays)) for p in store.pages(shards)] for store in (remote, local))
        assert ours == theirs


@pytest.mark.parametrize(("layout", "listings", "reads"), [("meerkat", 3, 1), ("meta", 3, 2)])
def test_a_scan_makes_a_few_listings_and_one_request_for_each_file(tmp_path, on_moto, proxy, layout, listings, reads):
    ids = planted(tmp_path, layout, 12)
    on_moto.upload(tmp_path)
    store = open_store(on_moto.url)
    proxy.reset()
    assert [verdict.status for verdict in verify_batch(store, [each.digest for each in store.ids()])] == ["ok"] * len(
        ids
    )
    assert len(proxy.seen("list-type")) <= listings
    agents = [headers["user-agent"] for headers in proxy.seen(r"GET .*\.(bin|json)$")]
    assert len(agents) == reads * len(ids)
    assert not any("Boto" in agent for agent in agents)


@pytest.mark.parametrize(("layout", "methods"), [("meerkat", "GET PUT"), ("meta", "GET GET GET PUT PUT")])
def test_a_put_looks_for_each_file_once_and_writes_it_once(on_moto, proxy, layout, methods):
    store = open_store(on_moto.url, layout)
    proxy.reset()
    store.put_bytes("image/png", image())
    assert [line.split()[0] for line, _ in proxy.requests] == methods.split()


def test_a_later_listing_never_gets_what_an_unfinished_one_read_ahead(tmp_path, on_moto):
    for digits in ("00", "01", "02", "03", "04"):
        plant(tmp_path, "meerkat", digits.ljust(64, "1"), b"")
    on_moto.upload(tmp_path)
    store = open_store(on_moto.url)
    next(unfinished := store.ids())
    on_moto.put(f"02/{'02'.ljust(64, '2')}.json", b"")
    assert len(next(store.pages(range(2, 3))).digests) == 2
    assert len(list(store.ids())) == 6
    assert len(list(unfinished)) >= 4


@pytest.mark.parametrize("prefix", ["a b/c+d", "100%25?x=1#é", "trailing/"])
def test_a_prefix_is_taken_as_written(s3, prefix):
    store = open_store(f"{s3.url}/{prefix}", "meerkat")
    blob_id = store.put_image("image/png", b64(image())).blob_id
    assert s3.listed() == [f"{prefix.rstrip('/')}/{blob_id.digest[:2]}/{blob_id.digest}.json"]
    assert list(store.ids()) == [blob_id]
    assert verify_fast(store, [blob_id.digest])


def test_a_mistyped_bucket_or_prefix_is_an_error_that_names_it(cli, s3):
    assert "s3://no-such-bucket/x: no such bucket" in cli("verify", "s3://no-such-bucket/x", status=2).stderr
    assert f"{s3.url} is empty" in cli("verify", s3.url, status=2).stderr
    s3.put("holiday.txt", b"x")
    assert f"{s3.url} is no blob store" in cli("verify", s3.url, status=2).stderr
    with pytest.raises(OSError, match="no such bucket") as raised:
        S3Backend.from_url("s3://no-such-bucket").open("key")
    assert not isinstance(raised.value, FileNotFoundError)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["s3://"], "names no bucket"),
        (["s3://127.0.0.1:1/bucket"], "--endpoint-url"),
        (["s3://key:hunter2@bucket/x"], "holds no credentials"),
        (["s3://key:hunter2/more@bucket/x"], "holds no credentials"),
        (["s3://bucket/a\nb"], "cannot be printed"),
        (["s3://bucket", "--endpoint-url", "127.0.0.1:1"], "http://HOST"),
        (["s3://bucket", "--endpoint-url", "http://key:hunter2@127.0.0.1:1"], "without credentials"),
        (["s3://bucket", "--endpoint-url", "http://127.0.0.1:port"], "http://HOST"),
    ],
)
def test_a_bad_url_is_refused_without_showing_a_password(cli, arguments, cause):
    output = cli("verify", *arguments, status=2).output
    assert cause in output
    assert "hunter2" not in output


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"AWS_SECRET_ACCESS_KEY": ""}, "missing: AWS_SECRET_ACCESS_KEY"),
        ({"AWS_PROFILE": "absent"}, "(absent) could not be found"),
        ({"AWS_ENDPOINT_URL": "http://key:hunter2@127.0.0.1:1"}, "without credentials"),
        ({"AWS_MAX_ATTEMPTS": "many"}, "AWS configuration"),
    ],
)
def test_a_bad_configuration_is_named_without_showing_a_secret(cli, on_moto, monkeypatch, changes, cause):
    for name, value in changes.items():
        monkeypatch.setenv(name, value)
    output = cli("verify", on_moto.url, status=2).output
    assert cause in output
    assert "hunter2" not in output


def test_a_state_directory_that_was_uploaded_whole_gets_the_url_of_its_blobs(cli, written, on_moto):
    on_moto.upload(written("meta-0.9.7-upgraded"))
    assert f"{on_moto.url}/blobs" in cli("verify", on_moto.url, status=2).stderr
    assert cli("verify", f"{on_moto.url}/blobs", "--json").json["ok"] > 0


def test_a_profile_gives_both_clients_their_keys_and_server(tmp_path, on_minio, monkeypatch):
    (tmp_path / "config").write_text(
        f"[profile p]\nendpoint_url={on_minio.server.url}\naws_access_key_id=dummy\naws_secret_access_key=dummy-secret"
    )
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_ENDPOINT_URL"):
        monkeypatch.setenv(name, "")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_PROFILE", "p")
    backend = S3Backend.from_url(on_minio.url)
    assert on_minio.server.url.encode() in pickle.dumps(backend)
    on_minio.put("key", b"value")
    assert backend.open("key").read(9) == backend.skim("key")[0] == b"value"


@pytest.mark.parametrize("variable", ["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT"])
def test_the_endpoint_option_beats_the_environment_in_both_clients(on_moto, proxy, monkeypatch, variable):
    monkeypatch.setenv(variable, proxy.url)
    on_moto.put("key", b"value")
    backend = S3Backend.from_url(on_moto.url, on_moto.server.url)
    assert backend.open("key").read(9) == backend.skim("key")[0] == b"value"
    assert proxy.requests == []


def test_a_custom_server_gets_no_checksums_unless_the_user_asks(on_moto, proxy, monkeypatch):
    def checksummed(seed):
        proxy.reset()
        open_store(on_moto.url, "meerkat").put_bytes("image/png", image(seed))
        return "x-amz-checksum-crc32" in proxy.seen("PUT ")[0]

    assert not checksummed(1)
    monkeypatch.setenv("AWS_REQUEST_CHECKSUM_CALCULATION", "when_supported")
    assert checksummed(2)


def test_a_backend_pickles_without_secrets_and_shares_its_process_s_client(on_moto):
    backend = S3Backend.from_url(on_moto.url, on_moto.server.url)
    assert b"dummy" not in pickle.dumps(backend)
    client = pickle.loads(pickle.dumps(backend))._clients.plain
    assert client is backend._clients.plain
    assert client.meta.config.max_pool_connections >= backend.concurrency > 1


def test_a_forked_process_builds_its_own_client_and_does_not_hang(on_minio):
    store = open_store(on_minio.url)
    digest = store.put_bytes("image/png", image()).blob_id.digest
    assert verify_fast(store, [digest])
    inherited = store.backend._clients

    def child():
        os._exit(verify_batch(store, [digest])[0].status != "ok" or store.backend._clients is inherited)

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join(30)
    process.kill()
    assert process.exitcode == 0
    assert verify_fast(store, [digest])


def test_the_pace_starts_low_rises_with_answers_and_halves_on_a_fault():
    pace = Pace(CONCURRENCY)
    assert pace.limit < CONCURRENCY / 4
    for _ in range(CONCURRENCY):
        with pace:
            pass
    for error, limit in [(FileNotFoundError, CONCURRENCY), (BlockingIOError, CONCURRENCY / 2)]:
        with pytest.raises(error), pace:
            raise error
        assert pace.limit == limit
    with pace:
        pass
    assert CONCURRENCY / 2 < pace.limit < CONCURRENCY / 2 + 1
