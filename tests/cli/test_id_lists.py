"""`--ids-from` takes what blobkit itself prints, however it was saved since."""

import gzip

import pytest
from support import content_id, image, plant

IDS = [content_id(image(seed)) for seed in range(3)]
HEADER = "old_id,new_id,recipe,map_version\n"


@pytest.fixture
def store(tmp_path):
    for seed, blob_id in enumerate(IDS):
        plant(tmp_path / "store", "meta", blob_id, image(seed))
    return tmp_path / "store"


@pytest.mark.parametrize("form", [[], ["--json"]], ids=["text", "json"])
@pytest.mark.parametrize(
    "save",
    [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-16"), lambda text: gzip.compress(text.encode())],
)
def test_the_output_of_ls_names_its_blobs_damaged_ones_too(cli, store, form, save):
    (store / f"meta/{IDS[0][7:]}.json").write_text("{")
    listed = cli("ls", store, *form, status=1).stdout
    plant(store, "meta", content_id(image(9)), image(9))
    report = cli("verify", store, "--ids-from", "-", "--json", input=save(listed), status=1).json
    assert (report["ok"], [problem["blob_id"] for problem in report["problems"]]) == (2, IDS[:1])


def test_the_output_of_put_names_its_blobs(cli, store, tmp_path):
    (tmp_path / "my photo").write_bytes(image(9))
    printed = cli("put", "my photo", "--store", store).stdout
    assert cli("verify", store, "--ids-from", "-", "--json", input=printed).json["checked"] == 1


@pytest.mark.parametrize("name", ["map.csv", "map.parquet"])
def test_an_id_map_names_each_old_blob_and_its_twin(cli, written, name):
    state = written("mobkit-0.8.40")
    cli("migrate", state, "--apply", "--writers-stopped", "--map", name, status=None)
    plant(state / "blobs", "meta", IDS[0], image(0))
    report = cli("verify", state, "--ids-from", name, "--json").json
    assert report["recipes"] == {"meerkat": 9, "meta": 9, "meta-legacy": 0}


@pytest.mark.parametrize("delimiter", [";", "\t", ", "])
def test_a_map_from_a_spreadsheet_is_the_same(cli, store, delimiter):
    saved = f"\ufeffrecipe,NEW_ID,,old_id \nmeta,{IDS[0]},,{IDS[1]}\n,,,\n".replace(",", delimiter).replace(
        "\n", "\r\n"
    )
    assert cli("verify", store, "--ids-from", "-", "--json", input=saved).json["ok"] == 2


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (f"{HEADER}{IDS[0]},{IDS[1]},meta,1\n{IDS[2]}\n".encode(), "line 3"),
        (f"{HEADER}{IDS[0]},{IDS[1]},meta,2\n".encode(), "line 2: its map_version is 2"),
        (f'[\n{{"blob_id": "{IDS[0]}"}},'.encode(), "no JSON list"),
        (b"[]", "no ids"),
        (b"PAR1 and no more", "Parquet"),
        (gzip.compress(f"{IDS[0]}\n".encode())[:-8], "cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_list_that_is_not_whole_is_refused(cli, store, data, cause):
    assert cause in cli("verify", store, "--ids-from", "-", input=data, status=2).stderr
