"""blobkit against answers that the real meerkat and Meta gave. tests/interop/test_golden_files.py records them."""

import json

import pytest
from golden.replay import GOLDEN, blobkit_answer, new_files


def recorded(name):
    header, *rows = map(json.loads, (GOLDEN / name).read_text().splitlines())
    assert header["version"] == 1
    return rows


CASES = recorded("cases.jsonl")


@pytest.mark.parametrize(("op", "layout"), list(dict.fromkeys((case["op"], case["layout"]) for case in CASES)))
def test_blobkit_answers_and_writes_as_upstream_did(tmp_path, op, layout):
    for number, case in enumerate(CASES):
        if (case["op"], case["layout"]) == (op, layout):
            folder = tmp_path / str(number)
            assert blobkit_answer(case, folder) == case["answer"], f"line {number + 2} of cases.jsonl"
            if "written" in case:
                assert new_files(case, folder) == case["written"], f"line {number + 2} of cases.jsonl"
