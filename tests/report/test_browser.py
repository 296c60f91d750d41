"""Reports as Chromium shows them."""

import shutil

import pytest

from workbench.report.index import IndexEntry, render_index

playwright = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="there is no `chromium` on the PATH")

REPORTS = ["coin", "hostile", "wide", "three_rows", "groups"]
UNFOLD = "document.querySelectorAll('details').forEach(each => each.open = true)"
OVERFLOW = "document.documentElement.scrollWidth - document.documentElement.clientWidth"
# The number of colours in each picture, which is 1 if it is blank.
COLOURS = """Promise.all([...document.images].map(async image => {
    await image.decode();
    const pen = new OffscreenCanvas(100, 100).getContext('2d');
    pen.drawImage(image, 0, 0, 100, 100);
    return new Set(new Uint32Array(pen.getImageData(0, 0, 100, 100).data.buffer)).size;
}))"""


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM, args=["--disable-quic"])


@pytest.fixture
def visit(browser):
    """Open a file. Any error, dialog or request on its page fails the test."""
    problems, pages = [], []

    def visit(path, width=1200, **options):
        page = browser.new_page(viewport={"width": width, "height": 800}, offline=True, **options)
        page.on("console", lambda line: line.type == "error" and problems.append(line.text))
        page.on("pageerror", problems.append)
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        allowed = (path.as_uri(), "data:")
        page.on("request", lambda sent: sent.url.startswith(allowed) or problems.append(sent.url))
        page.goto(path.as_uri())
        pages.append(page)
        return page

    yield visit
    for page in pages:
        page.close()
    assert problems == []


@pytest.mark.parametrize("name", REPORTS)
def test_a_report_draws_every_image_offline_and_fits_a_phone(visit, report_of, name):
    page = visit(report_of(name), width=390)
    page.evaluate(UNFOLD)
    assert min(page.evaluate(COLOURS)) > 5
    assert page.evaluate(OVERFLOW) == 0


@pytest.mark.parametrize("name", ["hostile", "groups"])
def test_hostile_names_are_shown_as_text(visit, report_of, hostile_names, name):
    page = visit(report_of(name))
    text = page.inner_text("main")
    assert [name for name in hostile_names if name not in text] == []
    assert page.locator("script, img:not([src^='data:'])").count() == 0


def test_a_hostile_title_is_text(visit, report_of):
    page = visit(report_of("hostile"))
    assert page.title() == page.inner_text("h1") == "</title><b>name</b>"


@pytest.mark.parametrize("name", ["coin", "wide"])
def test_the_three_answers_are_on_the_first_screen(visit, report_of, name):
    answers = visit(report_of(name)).locator(".summary .answer").all()
    boxes = [answer.bounding_box() for answer in answers]
    assert [box["y"] + box["height"] < 800 for box in boxes] == [True] * 3


def test_a_phone_has_all_three_answers_on_its_first_screen(visit, report_of):
    page = visit(report_of("wide"), width=390)
    answers = page.locator(".brief b, #question-learnt .answer").all()
    boxes = [answer.bounding_box() for answer in answers]
    assert [box["y"] + box["height"] < 500 for box in boxes] == [True] * 3


def test_links_unfold_their_section_and_lead_to_files(visit, report_of):
    page = visit(report_of("coin"))
    page.click("nav >> text=Spec and versions")
    assert page.locator("#record dl").is_visible()
    details = [link.get_attribute("href") for link in page.locator(".card h2 a").all()]
    assert details == ["#estimates", "#checks", "#model-fit"]
    files = [link.get_attribute("href") for link in page.locator("figcaption a").all()]
    assert {(report_of("coin").parent / file).is_file() for file in files} == {True}


def test_text_copied_in_dark_mode_is_dark(visit, report_of):
    page = visit(report_of("wide"), color_scheme="dark")
    for copied in ("blockquote", ".exhibit td", ".part > p", "#question-learnt .answer"):
        style = f"getComputedStyle(document.querySelector('{copied}'))"
        assert page.evaluate(f"+{style}.color.match(/\\d+/)[0]") < 100


def test_the_contents_lead_to_sections_that_fold(visit, report_of):
    page = visit(report_of("coin"))
    targets = [link.get_attribute("href") for link in page.locator("nav a").all()]
    assert {page.locator(target).count() for target in targets} == {1}
    page.click("#model summary")
    assert not page.locator("#model .equations").is_visible()


def test_dark_mode_is_for_screens_only(visit, report_of):
    page = visit(report_of("coin"), color_scheme="dark")
    red = "+getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]"
    assert page.evaluate(red) < 50
    page.emulate_media(media="print")
    assert page.evaluate(red) == 255


def test_printing_shows_what_is_folded(visit, report_of):
    page = visit(report_of("coin"))
    is_shown = "document.querySelector('#record dl').checkVisibility()"
    assert not page.evaluate(is_shown)
    page.emulate_media(media="print")
    assert page.evaluate(is_shown)


def test_the_index_links_each_report_and_shows_errors_as_text(visit, tmp_path, hostile_names):
    entries = [
        IndexEntry(name, "a/report.html", name, {"nuts": "pass"}, None) for name in hostile_names
    ]
    entries.append(IndexEntry("bad", None, "bad.yaml", {}, "line 2: <b>no</b>"))
    (tmp_path / "index.html").write_text(render_index(entries), encoding="utf-8")
    page = visit(tmp_path / "index.html", width=390)
    assert page.locator("a[href='a/report.html']").all_inner_texts() == list(hostile_names)
    assert page.inner_text(".caution") == "line 2: <b>no</b>"
    assert page.evaluate(OVERFLOW) == 0
