"""Laying out the book's sources, and handing them to Sphinx."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import nbformat

from cl_core._internal.errors import InputError, StudyError
from cl_core._internal.files import atomically
from cl_course import course, notebooks
from cl_course.book.pages import Linker, for_readers, title_of
from cl_course.index import saved_by

#: The parts in reading order. A number stands for a notebook.
PARTS = {
    "The problem": "00 01 02",
    "Correcting the bias": "03 04 20 21",
    "The OBC paper's experiments": "05 06 07 08 09 10",
    "The GSA appendix": "11 12 13 14",
    "The verdict, and beyond": "17 15 18 19 16",
    "Manual": "docs/install docs/notebooks docs/teaching docs/your-method docs/your-model "
    "docs/your-data docs/methods docs/protocol docs/datasets docs/sweeps docs/records "
    "docs/performance docs/development",
    "Reference": "api bibliography",
}
SETTINGS = {
    "project": "Prediction bias in online continual learning",
    "html_title": "Prediction bias in online continual learning",
    "author": "the cl-core project",
    "extensions": [
        *["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx.ext.mathjax"],
        *["sphinxcontrib.bibtex", "sphinx-mathjax-offline"],
    ],
    "exclude_patterns": ["figures"],
    "default_role": "code",
    "nb_execution_mode": "off",
    "nb_render_markdown_format": "myst",
    "nb_code_prompt_show": "Show the code",
    "nb_code_prompt_hide": "Hide the code",
    "myst_enable_extensions": ["dollarmath", "strikethrough"],
    "myst_dmath_double_inline": True,
    "myst_heading_anchors": 3,
    "suppress_warnings": ["myst.strikethrough"],
    "autodoc_member_order": "bysource",
    "autodoc_typehints": "none",
    "toc_object_entries_show_parents": "hide",
    "bibtex_bibfiles": ["references.bib"],
    "bibtex_default_style": "plain",
    "bibtex_reference_style": "author_year",
    "html_theme": "sphinx_book_theme",
    "html_theme_options": {
        "use_download_button": False,
        "home_page_in_toc": True,
        "navbar_persistent": [],
        "secondary_sidebar_items": [],  # which leaves room for a line of code, or a table
    },
    "html_context": {"default_mode": "light"},
    "html_static_path": ["static"],
    "html_css_files": ["book.css"],
    "html_copy_source": False,
    "html_domain_indices": False,
    "html_show_copyright": False,
}


def build(source: Path, folder: Path) -> str:
    """Write the book to `folder`, with the notebooks of `source`. Returns Sphinx's warnings."""
    given = {path.stem: path for path in sorted(source.glob("*.ipynb"))}
    if not given:
        raise InputError(f"There are no notebooks in {source}.")
    with tempfile.TemporaryDirectory() as name:
        _lay_out(given, root := Path(name))
        command = [sys.executable, "-m", "sphinx", "--quiet", "--no-color", "-d", root / ".trees"]
        done = subprocess.run([*map(str, command), root, root / ".site"], capture_output=True)
        complaints = done.stderr.decode(errors="replace").replace(f"{root}/", "")
        if done.returncode:
            raise StudyError(f"Sphinx could not build the book:\n{complaints}")
        shutil.copytree(root / ".site", folder, dirs_exist_ok=True)
    return complaints


def _lay_out(given: dict[str, Path], root: Path) -> None:
    ours = {path.stem: path for path in notebooks.find([])}
    books = {name: notebooks.read(path) for name, path in (ours | given).items()}
    makers = {n: stem for stem, path in ours.items() for n in saved_by(notebooks.read(path))}
    link = Linker(course.BOOK / "references.bib", makers)
    files = course.pages()
    for name, book in books.items():
        files |= for_readers(book, name, link)
        files[f"{name}.ipynb"] = nbformat.writes(book).encode()
    for name in [name for name in files if name.startswith(("docs/", "index"))]:
        files[name] = link(files[name].decode()).encode()

    # The text calls a notebook by its number, so the contents show that too.
    numbered = {stem[:2]: f"{stem[:2]}. {title_of(books[stem])} <{stem}>" for stem in ours}
    parts = {title: [numbered.get(n, n) for n in names.split()] for title, names in PARTS.items()}
    for title, names in (parts | {"Your notebooks": sorted(set(given) - set(ours))}).items():
        lines = ["", "```{toctree}", ":hidden:", f":caption: {title}", *names, "```", ""]
        files["index.md"] += "\n".join(lines * bool(names)).encode()
    files["conf.py"] = "".join(f"{name} = {value!r}\n" for name, value in SETTINGS.items()).encode()
    for name in ("api.rst", "bibliography.md", "references.bib", "static/book.css"):
        files[name] = (course.BOOK / name).read_bytes()
    for name, content in files.items():
        with atomically(root / name) as file:
            file.write(content)
