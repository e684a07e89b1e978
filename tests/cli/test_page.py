"""`doctor --html`, in a real browser."""

import errno
import hashlib
import io
import os
import uuid
from base64 import b64decode

import pytest
from PIL import Image
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select
from support import content_id, image, plant, raw_id, tree
from support.backups import KEYS, plant_keys
from support.browser import chromium, requested, show, texts
from support.deployments import META, make_private
from support.s3_fixtures import need
from support.stored import block, document, file_realm, user

import blobkit
from blobkit.adapters import page as pages
from blobkit.adapters.outputs import Output
from blobkit.deployment import Targets
from blobkit.operations.doctor import DoctorReport, Finding, Severity
from blobkit.scan.plan import Plan

pytest_plugins = ["support.backups"]
MARKUP = """<img src=x onerror="document.title='run'"><script>document.title='run'</script><!--&amp;'"""
SVG = b'<svg xmlns="http://www.w3.org/2000/svg"><script>alert("from the store")</script></svg>'
GONE = "sha256:" + "a" * 64


@pytest.fixture(scope="module")
def browser():
    need("chromium")
    need("chromedriver")
    with chromium() as browser:
        yield browser


def drawn(colour, form="PNG", **options):
    Image.new("RGB", (640, 320), colour).save(file := io.BytesIO(), form, **options)
    return file.getvalue()


def of_member(session_id, member, *blocks):
    return document(session_id, user(*blocks), session_metadata={"mob_member_binding": {"member": member}})


def with_legacy(realm, data, media_type="image/png"):
    plant(realm / "blobs", "meerkat", raw_id(data, media_type), data, media_type)


@pytest.fixture
def fleet(tmp_path, home):
    plant_keys(home / KEYS, ["s1", "s2", "s3", "s4"])
    red, blue = drawn("red"), drawn("blue", "JPEG", comment=b"a private remark")
    north = file_realm(
        tmp_path / "fleet/north", of_member("s1", "ann", block(raw_id(red))), of_member("s2", "bo", block(GONE))
    )
    south = file_realm(tmp_path / "fleet/south", of_member("s3", "cy", block(raw_id(blue, "image/jpeg"), "image/jpeg")))
    file_realm(tmp_path / "fleet/west", of_member("s4", "di"))
    with_legacy(north, red)
    with_legacy(south, blue, "image/jpeg")
    return tmp_path / "fleet"


def thumbnails(browser):
    sources = [each.get_attribute("src") for each in browser.find_elements(By.CSS_SELECTOR, "img")]
    return [b64decode(source.removeprefix("data:image/jpeg;base64,"), validate=True) for source in sources]


def test_it_shows_the_fleet_and_each_image_with_its_ids_holder_and_command(cli, browser, fleet, tmp_path):
    cli("doctor", fleet, "--html", "page.html", status=1)
    show(browser, tmp_path / "page.html")
    assert texts(browser, "#fleet tbody th") == [str(fleet / name) for name in ("north", "south", "west")]
    assert texts(browser, "#fleet .chip") == ["error", "warning", "clean"]
    assert texts(browser, "#forks td") == ["1", "0", "3", "0"]
    assert "live" in texts(browser, "#space th")
    assert texts(browser, "#tasks code") == ["blobkit repair DEPLOYMENT", "blobkit migrate DEPLOYMENT"]
    lost, red, _ = texts(browser, ".card")
    assert GONE in lost and f"blobkit repair {fleet}/north" in lost
    for fact in (raw_id(drawn("red")), content_id(drawn("red")), "ann, s1, messages[0].content[0], 2026-01-01T00:00"):
        assert fact in red
    assert browser.execute_async_script(
        "Promise.all([...document.images].map(each => each.decode().then(() => each.naturalWidth))).then(arguments[0])"
    ) == [160, 160]
    colours = [Image.open(io.BytesIO(each)).getpixel((5, 5)) for each in thumbnails(browser)]
    assert colours == [pytest.approx(each, abs=8) for each in [(255, 0, 0), (0, 0, 255)]]
    assert not any(b"a private remark" in each for each in thumbnails(browser))
    assert (requested(browser), browser.get_log("browser")) == ([(tmp_path / "page.html").as_uri()], [])


def test_filters_and_sorting_work_by_keyboard(cli, browser, fleet, tmp_path):
    (tmp_path / "before.json").write_text(cli("doctor", fleet / "south", "--json").stdout)
    cli("doctor", fleet, "--html", "page.html", "--baseline", "before.json", status=1)
    show(browser, tmp_path / "page.html")

    def members(section="findings", column=4):
        return texts(browser, f"#{section} td:nth-child({column})")

    def tab_to(selector):
        for _ in range(60):
            ActionChains(browser).send_keys(Keys.TAB).perform()
            if browser.execute_script("return document.activeElement.matches(arguments[0])", selector):
                return browser.switch_to.active_element
        raise AssertionError(f"the keyboard does not reach {selector}")

    assert members() == ["bo", "ann", "cy"]
    tab_to("#fleet th:first-child button").send_keys(Keys.ENTER, Keys.ENTER)
    assert texts(browser, "#fleet .chip") == ["clean", "warning", "error"]
    (search := tab_to("[name=words]")).send_keys(content_id(drawn("red"))[7:19].upper())
    assert (members(), len(texts(browser, ".card"))) == (["ann"], 1)
    search.send_keys(Keys.BACKSPACE * 12, Keys.ENTER)
    tab_to("[name=fresh]").send_keys(Keys.SPACE)
    assert members() == ["bo", "ann"]
    tab_to("#findings th:nth-child(4) button").send_keys(Keys.ENTER)
    assert members() == ["ann", "bo"]
    Select(browser.find_element(By.NAME, "severity")).select_by_visible_text("Errors")
    assert members() == ["bo"]
    Select(browser.find_element(By.NAME, "target")).select_by_value(str(fleet / "west"))
    assert (members(), members("sessions", 3)) == ([], ["di"])


def test_it_fits_a_narrow_screen_in_light_and_dark(cli, browser, written, tmp_path):
    cli("doctor", written(META), "--html", "page.html")
    backgrounds = set()
    for scheme in ("light", "dark"):
        show(browser, tmp_path / "page.html", width=360, scheme=scheme)
        assert browser.execute_script("return document.documentElement.scrollWidth") <= 360
        backgrounds.add(browser.execute_script("return getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


def test_markup_in_a_path_a_member_or_a_type_stays_text(cli, browser, tmp_path):
    media_type, folder = f"image/png; {MARKUP}", tmp_path / (MARKUP.replace("/", "") + os.fsdecode(b"\xff"))
    blocks = [block(raw_id(image(), media_type), media_type), block(content_id(SVG, "image/svg+xml"), "image/svg+xml")]
    realm = file_realm(tmp_path / "realm", of_member("s", MARKUP, *blocks, block(MARKUP))).rename(folder)
    with_legacy(realm, image(), media_type)
    plant(realm / "blobs", "meerkat", content_id(SVG, "image/svg+xml"), SVG, "image/svg+xml")
    cli("doctor", realm, tmp_path / "<b>gone", "--html", "page.html", status=1)
    show(browser, tmp_path / "page.html")
    assert browser.title.startswith("blobkit doctor")
    assert (len(texts(browser, "script")), texts(browser, "img, svg, b")) == (2, [])
    assert texts(browser, "#fleet tbody th") == [str(folder).replace(os.fsdecode(b"\xff"), r"\udcff")]
    assert texts(browser, "#sessions td:nth-child(3)") == [MARKUP]
    shown = browser.execute_script("return document.getElementById('images').textContent.toWellFormed()")
    assert media_type in shown and "It is in no format that Pillow decodes" in shown
    assert (len(requested(browser)), browser.get_log("browser")) == (1, [])


@pytest.mark.parametrize("why", ["--no-images", "no Pillow"])
def test_it_does_without_thumbnails(cli, browser, fleet, tmp_path, monkeypatch, why):
    if why == "no Pillow":
        monkeypatch.setattr(pages, "find_spec", lambda name: None)
    cli("doctor", fleet, "--html", "page.html", *([why] if why == "--no-images" else []), status=1)
    show(browser, tmp_path / "page.html")
    assert (thumbnails(browser), content_id(drawn("red")) in texts(browser, ".card")[1]) == ([], True)
    assert ("need the images extra" in texts(browser, "#images")[0]) == (why == "no Pillow")


def many_findings(count):
    for n in range(count):
        digest = hashlib.sha256(b"%d" % n).hexdigest()
        session, blob_id = str(uuid.UUID(hashlib.md5(b"%d" % (n // 2)).hexdigest())), f"sha256:{digest}"
        yield Finding(
            Severity.WARNING,
            "legacy-blob-reference",
            f"session {session} references intact blob {blob_id} by a legacy id",
            target="/var/lib/meta",
            blob_id=blob_id,
            session_id=session,
            location=f"messages[{n % 97}].content[1]",
            fix="blobkit migrate /var/lib/meta",
            member=f"agent:{n // 2}",
            created_at=f"2027-01-02T18:{n % 60:02}:47.{int(digest[:7], 16):09}Z",
            save=f"blobkit get {blob_id} --store /var/lib/meta -o {digest[:8]}.png",
        )


def page_of(findings, path, monkeypatch):
    monkeypatch.setattr(pages, "previews", lambda *_: iter(()))
    pages.write_page(Output(path, 0o700), DoctorReport(findings=findings), Targets(), Plan(), with_thumbnails=False)
    return path


def test_a_hundred_thousand_findings_fit_with_room_for_the_images_and_the_sessions(browser, tmp_path, monkeypatch):
    findings = list(many_findings(100_000))
    page = page_of(findings, tmp_path / "page.html", monkeypatch)
    assert page.stat().st_size + pages._PREVIEWS_LIMIT + pages._SESSIONS_LIMIT < pages.PAGE_LIMIT < 20_000_000
    show(browser, page)
    assert texts(browser, "#findings small") == ["50 of 100,000"]
    browser.find_element(By.CSS_SELECTOR, "#findings .more").click()
    assert len(texts(browser, "#findings tbody tr")) == 100
    browser.find_element(By.NAME, "words").send_keys(findings[-1].blob_id[7:16])
    assert texts(browser, "#findings td:nth-child(4)") == ["agent:49999"]


def test_a_page_says_how_many_findings_did_not_fit(browser, tmp_path, monkeypatch):
    monkeypatch.setattr(pages, "PAGE_LIMIT", 60_000)
    page = page_of(list(many_findings(1000)), tmp_path / "page.html", monkeypatch)
    assert page.stat().st_size <= 60_000
    show(browser, page)
    assert texts(browser, "#findings small") == ["50 of 250. 750 more did not fit in the page: --json has all"]


def test_a_full_disk_names_the_page_and_leaves_the_old_one(cli, fleet, tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "page.html").write_text("yesterday")
    monkeypatch.setattr(os, "fsync", full)
    assert "page.html: No space left" in cli("doctor", fleet, "--html", "page.html", status=1).stderr
    assert [path.read_text() for path in tmp_path.iterdir() if path.is_file()] == ["yesterday"]


def test_the_page_is_as_private_as_the_most_private_deployment(fleet, tmp_path):
    make_private(fleet / "south")
    (tmp_path / "page.html").touch(0o644)
    blobkit.doctor(fleet, html=tmp_path / "page.html")
    assert (tmp_path / "page.html").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("option", ["--html", "--metrics"])
@pytest.mark.parametrize("name", ["fleet/north/realm_manifest.json", "fleet", "absent/file", "link", "before.json"])
def test_no_file_of_a_deployment_and_no_baseline_is_written_over(cli, fleet, tmp_path, option, name):
    (tmp_path / "link").symlink_to(fleet / "north/sessions_jsonl/s1.jsonl")
    (tmp_path / "before.json").write_text(cli("doctor", fleet, "--json", status=1).stdout)
    before = tree(tmp_path)
    assert "error: " in cli("doctor", fleet, option, name, "--baseline", "before.json", status=2).stderr
    assert tree(tmp_path) == before
