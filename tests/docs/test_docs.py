"""The manual's examples run, and print what it shows."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from support import DATA, EXPECTED, aged, content_id, image, plant, servers, tree
from support.backups import KEYS, meaning, plant_keys
from support.s3_fixtures import need

from blobkit.cli.main import main

pytest_plugins = ["support.backups"]
ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(sh|console|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
OUTSIDE = re.compile(r"(?<![\w./:])/(var/lib/meta|backup|a|b)\b")
PLAIN_COMMAND = re.compile(r"blobkit [\w ./:=-]+(#.*)?")
NEEDS_MORE = re.compile(r"^make |dask|MyStore|--rollback 2027", re.MULTILINE)
"""Examples that need Rust, a cluster, the reader's own class or the name of the reader's own run."""
STATES = {"backup.md": "meta-0.9.7-upgraded", "doctor.md": "meta-0.9.7-upgraded", "migrate.md": "mobkit-0.8.40-wedged"}
RELEASED_PAGES = dict(part.split("\n", 1) for part in (DATA / "0.1.0/manual.md").read_text().split("\n## ")[1:])
FAILURE = "blob identity mismatch: expected sha256:528c2441, found sha256:6d6832ae\n"


@pytest.fixture
def world(page, written, home, age_key, tmp_path, monkeypatch):
    """What the examples speak of, with `/` moved to a temporary folder."""
    (tmp_path / "var/lib").mkdir(parents=True)
    state = written(STATES.get(page.name, "mobkit-0.8.40")).rename(tmp_path / "var/lib/meta")
    plant_keys(home / KEYS, EXPECTED[STATES.get(page.name, "mobkit-0.8.40")])
    (tmp_path / "key.txt").rename(tmp_path / "backup.key")
    (tmp_path / "backup.pub").write_text(age_key)
    if page.name == "backup.md":
        for tool in ("age", "zstd"):
            need(tool)
    shutil.copytree(state / "blobs", tmp_path / "backup/blobs")
    for root in "ab":
        written("realms-0.9.8-sqlite").parent.rename(tmp_path / root)
    if page.name in ("repair.md", "prune.md", "split-brain.md"):
        os.utime(next(state.glob("blobs/meta/528c*")), (1, 1))
        next(state.glob("blobs/objects/528c*")).unlink()
        archive = shutil.copytree(tmp_path / "b/demo", tmp_path / "b/demo.pre-0.9.8-1790000000.split-brain")
        for seed, realm in enumerate([tmp_path / "b/demo", archive]):
            plant(realm / "blobs", "meerkat", content_id(image(seed)), image(seed))
        aged(archive)
    (tmp_path / "photo.png").write_bytes(image())
    (tmp_path / "meta.log").write_text(FAILURE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    with servers.moto() as server:
        server.client.create_bucket(Bucket="backups")
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield tmp_path


def shell(line):
    """A command of blobkit's that needs nothing of a shell runs in this process, which is quicker."""
    if PLAIN_COMMAND.fullmatch(line):
        done = CliRunner().invoke(main, shlex.split(line, comments=True)[1:], catch_exceptions=False)
        status = done.exit_code
    else:
        done = subprocess.run(line, shell=True, capture_output=True, text=True, timeout=100)
        status = done.returncode
    assert status in (0, 1), line + done.stderr
    assert not re.search("error:|Traceback|not found", done.stderr), line + done.stderr
    return done.stdout


def assert_shows(output, shown):
    """Each line that is shown was printed, in that order. `…` stands for anything."""
    printed = iter(output.splitlines())
    for line in shown.splitlines():
        pattern = ".*".join(map(re.escape, line.split("…")))
        assert line.strip() == "…" or any(re.fullmatch(pattern, each) for each in printed), f"{line}\n\n{output}"


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name)
def test_the_examples_run(page, world):
    run_examples(page.read_text(), world)


@pytest.mark.parametrize("page", list(map(Path, RELEASED_PAGES)), ids=str)
def test_the_examples_of_the_released_manual_still_run(page, world):
    run_examples(RELEASED_PAGES[page.name], world)


@pytest.mark.parametrize("page", [ROOT / "docs/backup.md"], ids=["backup.md"])
@pytest.mark.parametrize("source", ["var/lib/meta", "a/demo"])
def test_the_manuals_restore_by_hand_brings_everything_back(cli, page, world, home, source):
    shell("age-keygen -o key.txt")
    cli("backup", source, "backup/meta", "--encrypt-to", shell("age-keygen -y key.txt").strip())
    expected, keys = meaning(world / source), tree(home)
    for folder in (world / source, home / ".local"):
        shutil.rmtree(folder)
    (_, commands), *_ = BLOCK.findall(page.read_text().partition("## Restore without blobkit")[2])
    assert "blobkit" not in commands
    for line in OUTSIDE.sub(lambda path: f"{world}{path[0]}", commands).splitlines():
        shell(line)
    assert (meaning(world / "deployment"), tree(home)) == (expected, keys if source.endswith("meta") else {})
    cli("doctor", "deployment")


def run_examples(markdown, world):
    for language, text in BLOCK.findall(markdown):
        text = OUTSIDE.sub(lambda path: f"{world}{path[0]}", text)
        if NEEDS_MORE.search(text):
            continue
        if language == "python":
            exec(text, {})
        elif language == "sh":
            for line in text.splitlines():
                shell(line)
        else:
            for example in re.split(r"(?m)^\$ ", text)[1:]:
                line, _, shown = example.partition("\n")
                assert_shows(shell(line), shown)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, _, anchor in (link.partition("#") for link in re.findall(r"\]\(([^)]+)\)", page.read_text())):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("name", main.list_commands(None))
def test_each_command_has_an_example_and_a_place_in_the_manual(cli, name):
    assert f"  blobkit {name} " in cli(name, "--help").stdout
    assert f"[`{name}`]" in (ROOT / "docs/commands.md").read_text()


def test_it_runs_as_a_module(tmp_path):
    assert subprocess.check_output([sys.executable, "-m", "blobkit", "--version"], cwd=tmp_path).startswith(
        b"blobkit 0"
    )


def test_a_shell_completes_commands():
    asking = {"_BLOBKIT_COMPLETE": "bash_complete", "COMP_WORDS": "blobkit ver", "COMP_CWORD": "1"}
    script = Path(sys.executable).with_name("blobkit")
    assert subprocess.check_output([script], env=os.environ | asking, text=True) == "plain,verify\n"
