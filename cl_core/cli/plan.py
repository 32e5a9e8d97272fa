"""`cl-core plan`: the runs that a profile lacks, and their cost."""

import argparse

from cl_core.cli.arguments import study_parameters
from cl_course import notebooks
from cl_course.reproduce import declared


def main(options: argparse.Namespace) -> None:
    """Carry out the command."""
    study = declared(notebooks.find(options.notebooks), **study_parameters(options))
    print(study.estimate(study.grids))
