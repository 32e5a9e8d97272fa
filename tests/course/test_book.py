"""The book, built once and read with the network cut off."""

import re
import shutil
from urllib.parse import unquote, urlsplit

import nbformat
import pytest
from bs4 import BeautifulSoup

from cl_core import InputError
from cl_course import notebooks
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
            assert target.exists(), (path.name, address)
            assert target.suffix != ".ipynb" or "download" in tag["class"], (path.name, address)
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


def test_a_reader_can_cite_the_book_and_take_its_parts_away(site, pages):
    chapter = pages[site / "05_applying_obc.html"]
    notebook, *figures = (site / link["href"] for link in chapter.select("article a.download"))
    assert notebooks.read(notebook) == notebooks.read(ROOT / "notebooks" / notebook.name)
    assert len(figures) == len(chapter.select("article img")) > 1
    assert all(figure.read_bytes().startswith(b"%PDF") for figure in figures)
    for page in (chapter, pages[site / "docs" / "protocol.html"]):
        assert len(page.select("nav.contents li")) == len(page.select("article h2"))
    cited = pages[site / "index.html"].select_one(".highlight-bibtex").text
    facts = re.findall(
        r"(?m)^(?:title|version|  - name): (.*)", (ROOT / "CITATION.cff").read_text("utf-8")
    )
    assert len(facts) == 3 and all(fact in cited for fact in facts)


def test_formulas_search_and_the_explorer_work_offline(read):
    page = read("00_start_here")
    page.locator("div.math mjx-container").first.wait_for()
    assert "\\mathbf" not in page.inner_text("article") and not page.locator("mjx-merror").count()
    assert_the_explorer_moves(page)

    page.get_by_role("heading").first.click()
    page.keyboard.press("Control+k")
    page.keyboard.type("reservoir\n")
    page.locator("#search-results a", has_text="Data-sampling bias").first.click()
    page.get_by_role("heading", name="One step").wait_for()

    for name in ("index", "05_applying_obc", "12_decomposed_loss", "docs/sweeps", "api"):
        assert read(name, 390).evaluate("document.documentElement.scrollWidth") <= 390, name


#: The contrast of each piece of text against the grounds behind it, as WCAG defines it.
WORST_CONTRAST = """() => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const light = (colours) => {
    for (const colour of colours) (canvas.fillStyle = colour), canvas.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((value) =>
      value <= 10 ? value / 3294 : ((value / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const shown = [...document.querySelectorAll("article :is(p, td, th, li, summary, label)")];
  return shown.filter((node) => node.offsetParent && node.textContent.trim()).map((node) => {
    const grounds = [];
    for (let each = node; each; each = each.parentElement)
      grounds.unshift(getComputedStyle(each).backgroundColor);
    const ratio = light(["#fff", ...grounds]) / light([getComputedStyle(node).color]);
    return [Math.max(ratio, 1 / ratio), node.textContent.slice(0, 40)];
  }).sort((a, b) => a[0] - b[0])[0];
}"""
#: Whatever has more to show than fits, or reaches beyond the article.
CUT = """all => all.filter((node) => node.offsetParent && (node.scrollWidth > node.clientWidth + 1
  && node.clientWidth || node.getBoundingClientRect().right > innerWidth + 1))
  .map((node) => node.textContent.slice(0, 60))"""
#: Swipe each table by some distances, and list the cells that the row names then partly cover.
COVERED = """async (tables) => {
  const covered = [];
  for (const distance of [37, 130, 5000]) {
    for (const table of tables) table.scrollTo(distance, 0);
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done, 50)));
    for (const cell of tables.flatMap((table) => [...table.querySelectorAll("td + td")])) {
      const edge = cell.parentElement.firstElementChild.getBoundingClientRect().right;
      const { left, right } = cell.getBoundingClientRect();
      if (left < edge - 2 && right > edge + 2) covered.push([distance, cell.textContent]);
    }
  }
  return [covered, tables.filter((table) => table.scrollLeft).length];
}"""


@pytest.fixture(scope="module")
def read(site):
    """Opens a page at a width, in a browser that shows its scrollbars as a reader's does."""
    if not CHROMIUM:
        pytest.skip("Chromium is not on the PATH.")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        options = {"executable_path": CHROMIUM, "ignore_default_args": ["--hide-scrollbars"]}
        page = driver.chromium.launch(**options).new_context(offline=True).new_page()
        page.set_default_timeout(60_000)

        def opened(name, width=1280, media="screen"):
            page.set_viewport_size({"width": width, "height": 900})
            page.emulate_media(media=media)
            page.goto((site / f"{name}.html").as_uri())
            page.evaluate("window.MathJax?.startup?.promise")
            return page

        yield opened


@pytest.mark.parametrize("name", ["index", "00_start_here", "05_applying_obc", "docs/methods"])
@pytest.mark.parametrize("width", [1280, 390])
def test_text_can_be_read_in_both_themes(read, name, width):
    page = read(name, width)
    for theme in ("light", "dark"):
        page.evaluate("theme => document.documentElement.dataset.theme = theme", theme)
        contrast, text = page.evaluate(WORST_CONTRAST)
        assert contrast >= 4.5, (theme, text)


def test_formulas_stay_on_their_line(read):
    formulas = read("04_online_bias_correction").locator("span.math")
    heights = formulas.evaluate_all(
        "all => all.map(e => e.clientHeight && e.offsetHeight - e.clientHeight)"
    )
    assert len(heights) > 5 and not any(heights)


@pytest.mark.parametrize("name", ["index", "05_applying_obc"])
def test_a_swiped_table_shows_whole_numbers(read, name):
    covered, swiped = read(name, 390).locator("article table").evaluate_all(COVERED)
    assert swiped and covered == []


@pytest.mark.parametrize(
    "name",
    ["index", "05_applying_obc", "12_decomposed_loss", "17_does_it_reproduce", "docs/notebooks"],
)
def test_nothing_is_cut_on_a4(read, name):
    page = read(name, round(180 / 25.4 * 96), "print")
    assert page.locator("article :is(table, pre, div.math, img)").evaluate_all(CUT) == []


def test_a_folder_without_notebooks_is_refused(home):
    with pytest.raises(InputError, match="no notebooks"):
        build(home, home / "site")
