"""`--metrics`, and the examples that use them, judged by Prometheus's and systemd's own tools."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml
from support import flip
from support.deployments import SQLITE, files_of, live_ids, lose_database, make_private, umask
from support.s3_fixtures import need

import blobkit

EXAMPLES = Path(__file__).parents[2] / "examples"
LAST_COMPLETE = "last_complete_timestamp_seconds"
COMMANDS = [["doctor"], ["backup", "repository"]]


def value(name, *labels):
    """The one sample of that name in `m.prom` that has these labels."""
    samples = re.findall(rf"(?m)^blobkit_[a-z]+_{name}\{{(.*)\}} (\S+)$", Path("m.prom").read_text())
    (found,) = (float(number) for own, number in samples if all(label in own for label in labels))
    return found


def promtool(*arguments, **options):
    need("promtool")
    done = subprocess.run(["promtool", *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture
def realm(written):
    return written(SQLITE)


def test_doctor_counts_findings_sessions_and_blobs(cli, realm, tmp_path):
    (tmp_path / "before.json").write_text(cli("doctor", realm, "--json").stdout)
    cli("doctor", realm, "--metrics", "m.prom", "--baseline", "before.json", "--fail-on", "warning")
    own = f'deployment="{realm}"'
    assert [value(name, own, "warning") for name in ("findings", "new_findings")] == [4, 0]
    assert (value("blobs"), value("sessions", '"as-is"'), value("sessions", '"no"'), value("failed")) == (10, 1, 1, 0)
    flip(files_of(realm, live_ids(realm)[0])[0])
    cli("doctor", realm, "--metrics", "m.prom", "--baseline", "before.json", status=1)
    assert value("new_findings", own, "error") == value("findings_by_code", "corrupt-blob") > 0
    assert (value("failed"), value("complete")) == (1, 1)


def test_backup_counts_what_it_sent(cli, realm):
    for sent in (10, 0):
        cli("backup", realm, "repository", "--metrics", "m.prom")
        assert [value(name) for name in ("sessions", "blobs", "sent_blobs", "deployment_sound")] == [2, 10, sent, 1]


@pytest.mark.parametrize("command", COMMANDS, ids=lambda words: words[0])
@pytest.mark.parametrize("mishap", [lose_database, shutil.rmtree, "--endpoint-url", KeyboardInterrupt])
def test_a_run_that_fails_says_so_and_keeps_the_time_of_the_last_complete_one(cli, realm, monkeypatch, command, mishap):
    words = [command[0], realm, *command[1:], "--metrics", "m.prom"]
    before = int(time.time())
    cli(*words)
    assert before <= value(LAST_COMPLETE) <= time.time()
    Path("m.prom").write_text(re.sub(rf"({LAST_COMPLETE}\{{.*\}}) .*", r"\1 1234", Path("m.prom").read_text()))

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    if mishap is KeyboardInterrupt:
        monkeypatch.setattr("sqlite3.connect", interrupt)
    elif mishap == "--endpoint-url":
        words += [mishap, "no url"]
    else:
        mishap(realm)
    assert cli(*words, status=None).exit_code != 0
    assert (value("complete"), value("failed"), value(LAST_COMPLETE)) == (0, 1, 1234)
    assert value("last_run_timestamp_seconds") >= before


def test_a_quick_run_is_no_full_one(cli, realm):
    cli("doctor", realm, "--metrics", "m.prom", "--quick")
    assert 'check="full"' not in Path("m.prom").read_text()
    lose_database(realm)
    cli("doctor", realm, "--metrics", "m.prom", status=1)
    assert value(LAST_COMPLETE) == 0


@pytest.mark.parametrize("text", ["node_load1 0.5\n", "blobkit_backup_complete 1\n", "# notes\n", "notes", "\0\xff{"])
def test_a_file_with_anything_else_is_left_alone(cli, realm, text):
    Path("m.prom").write_text(text, "latin-1")
    assert "a file of their own" in cli("doctor", realm, "--metrics", "m.prom", status=2).stderr
    assert Path("m.prom").read_text("latin-1") == text


def test_the_file_is_replaced_whole_and_its_collector_can_read_it(realm, tmp_path):
    (path := tmp_path / "m.prom").touch(0o644)
    with umask(0o022), open(path) as earlier:
        blobkit.doctor(make_private(realm), metrics=path)
        assert earlier.read() == ""
    assert (path.stat().st_mode & 0o777, path.read_text().endswith("\n")) == (0o644, True)


@pytest.mark.parametrize("command", COMMANDS, ids=lambda words: words[0])
def test_promtool_accepts_the_metrics_whatever_a_path_holds(cli, realm, command):
    odd = realm.rename(realm.with_name('a"} 1\nb\\' + os.fsdecode(b"\xff")))
    for status in (0, 2):
        cli(command[0], odd, *command[1:], "--metrics", "m.prom", status=status)
        promtool("check", "metrics", input=Path("m.prom").read_text())
        assert value(LAST_COMPLETE) > 0
        shutil.rmtree(odd, ignore_errors=True)


@pytest.mark.parametrize(
    ("mishap", "hours", "firing"),
    [
        (None, 2, []),
        (None, 51, ["BackupOverdue", "CheckOverdue"]),
        (lose_database, 2, ["BackupUnsound", "CheckIncomplete", "FoundErrors"]),
    ],
)
def test_the_alert_rules_fire_on_real_metrics(cli, realm, tmp_path, mishap, hours, firing):
    (tmp_path / "before.json").write_text(cli("doctor", realm, "--json").stdout)
    for change in (None, mishap):
        if change:
            change(realm)
        cli("doctor", realm, "--metrics", "doctor.prom", "--baseline", "before.json", status=None)
        cli("backup", realm, "repository", "--metrics", "backup.prom", status=None)
    samples = re.findall(r"(?m)^(blobkit_.*) (\S+)$", Path("doctor.prom").read_text() + Path("backup.prom").read_text())
    # promtool's clock starts at 0, which is when these runs ended.
    series = [{"series": name, "values": f"{0 if 'timestamp' in name else n}+0x{hours * 15}"} for name, n in samples]
    expected = [{"labels": f'{{alertname="Blobkit{name}"}}', "value": 1} for name in firing]
    check = {"expr": 'group by (alertname) (ALERTS{alertstate="firing"})', "eval_time": f"{hours}h"}
    test = {"interval": "4m", "input_series": series, "promql_expr_test": [check | {"exp_samples": expected}]}
    rules = {"rule_files": [str(EXAMPLES / "alerts.yaml")], "evaluation_interval": "4m", "tests": [test]}
    Path("test.json").write_text(json.dumps(rules))
    promtool("check", "rules", EXAMPLES / "alerts.yaml")
    promtool("test", "rules", "test.json")


def test_systemd_accepts_the_units_and_finds_them_hardened(tmp_path):
    need("systemd-analyze")
    units = shutil.copytree(EXAMPLES / "systemd", tmp_path / "units")
    for service in units.glob("*.service"):
        service.write_text(service.read_text().replace("/opt/blobkit/bin", os.path.dirname(sys.executable)))

    def analyze(*arguments):
        return subprocess.run(["systemd-analyze", *arguments], capture_output=True, text=True)

    done = analyze("verify", *units.glob("*.service"), *units.glob("*.timer"))
    assert (done.returncode, done.stdout + done.stderr) == (0, "")
    for service in units.glob("*.service"):
        assert analyze("security", "--offline=true", "--threshold=20", service).returncode == 0


def test_the_commands_of_the_units_and_of_the_cron_job_run(cli, realm, tmp_path):
    units = "".join(path.read_text().replace("\\\n", "") for path in EXAMPLES.glob("systemd/*.service"))
    commands = [shlex.split(line)[1:] for line in re.findall(r"(?m)^ExecStart=(.*)", units)]
    job = yaml.safe_load((EXAMPLES / "cronjob.yaml").read_text())["spec"]["jobTemplate"]["spec"]["template"]["spec"]
    commands.append(job["containers"][0]["args"])
    for folder in ("var/lib/blobkit", "var/lib/node_exporter", "backup"):
        (tmp_path / folder).mkdir(parents=True)
    realm.rename(tmp_path / "var/lib/meta")
    assert len(commands) == 3
    for words in commands:
        cli(*(word.removeprefix("/") for word in words), status=int(words[0] == "doctor"))
    written = sorted(path.name for path in tmp_path.glob("var/lib/[bn]*/*"))
    assert written == ["blobkit-backup.prom", "blobkit-doctor.prom", "report.html"]
