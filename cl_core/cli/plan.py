"""`cl-core plan`: the runs that a profile lacks, and their cost."""

import argparse

from cl_core.cli.arguments import study_parameters
from cl_course import notebooks
from cl_course.study import Study


def main(options: argparse.Namespace) -> None:
    """Carry out the command."""
    study = Study(**study_parameters(options)).declare(notebooks.find(options.notebooks))
    print(study.estimate(study.grids))
