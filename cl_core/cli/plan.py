"""`cl-core plan`: the runs that a profile lacks, and their cost."""

import argparse
from typing import Any

from cl_course import notebooks
from cl_course.parameters import convert
from cl_course.study import Study


def main(options: argparse.Namespace) -> None:
    """Carry out the command."""
    study = Study(**study_parameters(options)).declare(notebooks.find(options.notebooks))
    print(study.estimate(study.grids))


def study_parameters(options: argparse.Namespace) -> dict[str, Any]:
    """The flags that a `Study` takes."""
    same = ("profile", "seeds", "per_class", "workers", "device", "force")
    return {name: getattr(options, name) for name in same} | {
        "datasets": convert("--dataset", ",".join(options.dataset), "list[str]"),
        "methods": convert("--methods", options.methods, "list[str]"),
        "memory": convert("--memory", options.memory, "list[int]"),
    }
