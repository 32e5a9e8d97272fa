"""The shape of a lesson, and the folder that a student is given."""

import re

import pytest

from cl_core import cli
from cl_course import notebooks
from cl_course.book.build import PARTS
from cl_course.book.pages import CITATION, Linker
from cl_course.course import BOOK
from helpers import ROOT
from without_kernels import tagged

ALL = notebooks.find([])


def prose(path):
    if path.suffix == ".md":
        return path.read_text("utf-8")
    return "\n\n".join(c.source for c in notebooks.read(path).cells if c.cell_type == "markdown")


@pytest.mark.parametrize("path", ALL, ids=lambda path: path.stem)
def test_a_lesson_has_aims_a_summary_and_its_side_studies_last(path):
    notebook = notebooks.read(path)
    assert re.search(r"You will (learn|write)\n\n- ", notebook.cells[0].source)
    assert tagged(notebook, "parameters")[0].metadata.jupyter.source_hidden
    before, summary, _ = prose(path).partition("\n## Summary")
    assert summary and "## Side " not in before


def test_a_students_folder_has_the_findings_and_all_that_it_links_to(home):
    cli.main(["init", "class"])
    pages = [p for p in (home / "class").rglob("*") if p.suffix in (".ipynb", ".md")]
    links = [(p, link) for p in pages for link in re.findall(r"\]\(([^)#]+)", prose(p))]
    assert len(links) > 200
    for page, link in links:
        target = (page.parent / link).resolve()
        assert target.exists() and target.is_relative_to(home / "class"), (page.name, link)
    assert (ROOT / "figures" / "17_findings.md").read_text("utf-8") in prose(
        home / "class/index.md"
    )


def test_the_book_has_every_notebook_and_page_once():
    names = [path.name[:2] for path in ALL] + [f"docs/{p.stem}" for p in ROOT.glob("docs/*.md")]
    assert sorted(" ".join(PARTS.values()).split()) == sorted([*names, "api", "bibliography"])


def test_every_citation_is_in_the_bibliography_and_every_entry_is_cited():
    pages = [*ALL, *ROOT.glob("docs/*.md"), BOOK / "index.md"]
    cited = {f"{m[1].lower()}{m[2]}" for page in pages for m in CITATION.finditer(prose(page))}
    assert cited == Linker(BOOK / "references.bib", {}).keys
