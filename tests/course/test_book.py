"""The book, built once and read with the network cut off."""

import shutil
from urllib.parse import unquote, urlsplit

import nbformat
import pytest
from bs4 import BeautifulSoup

from cl_core import InputError
from cl_course.book.build import build
from helpers import CHROMIUM, ROOT, assert_the_explorer_moves

pytestmark = pytest.mark.xdist_group("book")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Built from a user's folder, which has one of our notebooks and one of their own."""
    source, site = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("le livre")
    shutil.copy(ROOT / "notebooks" / "01_data_sampling_bias.ipynb", source)
    mine = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("6 * 7")])
    mine.metadata.language_info = {"name": "python"}
    nbformat.write(mine, source / "my notes.ipynb")
    assert build(source, site) == ""
    return site


@pytest.fixture(scope="module")
def pages(site):
    paths = [*site.glob("*.html"), *site.glob("docs/*.html")]
    return {path: BeautifulSoup(path.read_bytes(), "html.parser") for path in paths}


def test_no_link_is_dead_and_nothing_is_fetched(site, pages):
    anchors = {path: {tag["id"] for tag in page.select("[id]")} for path, page in pages.items()}
    assert site / "my notes.html" in pages and len(pages) > 38
    for path, page in pages.items():
        for tag in page.select("a[href], link[href], script[src], img[src]"):
            address = urlsplit(tag.get("href") or tag["src"])
            if address.scheme or address.netloc:
                assert tag.name == "a" or address.scheme == "data", (path.name, address)
                continue
            target = (path.parent / unquote(address.path)).resolve() if address.path else path
            assert target.exists() and target.suffix != ".ipynb", (path.name, address)
            assert unquote(address.fragment) in {"", *anchors.get(target, [])}, (path.name, address)


def test_pages_are_for_readers(site, pages):
    for path, page in pages.items():
        text = page.select_one("main").get_text()
        assert "Not attempted" not in text and "executor = " not in text, path.name
        assert "Run All" not in text or path.parent.name == "docs", path.name
        assert all(len(image["alt"].split()) > 7 for image in page.select("article img")), path.name
    assert pages[site / "01_data_sampling_bias.html"].title.text.startswith("Data-sampling bias")
    assert "Replay leans towards" in pages[site / "index.html"].text
    assert pages[site / "04_online_bias_correction.html"].select(
        "article p:last-child a[href='20_anatomy.html']"
    )
    assert pages[site / "api.html"].find(id="cl_core.Learner.observe")
    assert pages[site / "00_start_here.html"].select("a[href^='bibliography.html#']")


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on the PATH.")
def test_formulas_search_and_the_explorer_work_offline(site, pages):
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=CHROMIUM)
        page = browser.new_context(offline=True, viewport={"width": 1280, "height": 900}).new_page()
        page.set_default_timeout(60_000)
        page.goto((site / "00_start_here.html").as_uri())
        page.locator("div.math mjx-container").first.wait_for()
        assert (
            "\\mathbf" not in page.inner_text("article") and not page.locator("mjx-merror").count()
        )
        assert_the_explorer_moves(page)

        page.keyboard.press("Control+k")
        page.keyboard.type("reservoir\n")
        page.locator("#search-results a", has_text="Data-sampling bias").first.click()
        page.get_by_role("heading", name="One step").wait_for()

        page.set_viewport_size({"width": 390, "height": 800})
        for name in ("index", "05_applying_obc", "12_decomposed_loss", "docs/sweeps", "api"):
            page.goto((site / f"{name}.html").as_uri())
            page.evaluate("window.MathJax?.startup?.promise")
            assert page.evaluate("document.documentElement.scrollWidth") <= 390, name


def test_a_folder_without_notebooks_is_refused(home):
    with pytest.raises(InputError, match="no notebooks"):
        build(home, home / "site")
