"""The commands of `cl-core` that are about the notebooks. Their flags are in `cl_core.cli`."""

import argparse
import sys
from typing import Any

from cl_core._internal.files import shipped, workspace
from cl_core.cli.arguments import executor_of
from cl_course import folder, notebooks
from cl_course import reproduce as reproducing
from cl_course.book.build import build
from cl_course.parameters import convert
from cl_course.study import Study


def reproduce(options: argparse.Namespace) -> None:
    """`cl-core reproduce`: train what the notebooks ask for, then execute them with papermill."""
    executor = executor_of(options)
    paths = notebooks.find(options.notebooks)
    study = Study(**_study_parameters(options), executor=executor)
    reproducing.reproduce(paths, study, options.output, options.publish)


def plan(options: argparse.Namespace) -> None:
    """`cl-core plan`: the runs that a profile lacks, and their cost."""
    study = Study(**_study_parameters(options)).declare(notebooks.find(options.notebooks))
    print(study.estimate(study.grids))


def _study_parameters(options: argparse.Namespace) -> dict[str, Any]:
    """The flags that a `Study` takes."""
    same = ("profile", "seeds", "per_class", "workers", "device", "force", "settings")
    return {name: getattr(options, name) for name in same} | {
        "datasets": convert("--dataset", ",".join(options.dataset), "list[str]"),
        "methods": convert("--methods", options.methods, "list[str]"),
        "memory": convert("--memory", options.memory, "list[int]"),
    }


def init(options: argparse.Namespace) -> None:
    """`cl-core init`: editable copies of the notebooks, with everything that they link to."""
    made = sum(name.endswith(".ipynb") for name in folder.copy_to(options.folder))
    kept = len(notebooks.find([])) - made
    left = f", and left the {kept} that were there as they are" if kept else ""
    print(f"Copied {made} notebooks to {options.folder}{left}.")
    print("Start `jupyter lab` in that folder, and open 00_start_here.ipynb.")
    print("README.md has the reading order, and index.md the study's findings.")


def html(options: argparse.Namespace) -> None:
    """`cl-core html`: the executed notebooks and the docs as one web site."""
    site = options.output or workspace() / "build" / "html"
    print("Building the book, which takes about a minute.", flush=True)
    sys.stderr.write(build(options.folder or shipped("notebooks"), site))
    print(f"Open {site / 'index.html'}")
