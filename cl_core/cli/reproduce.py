"""`cl-core reproduce`: train what the notebooks ask for, then execute them with papermill."""

import argparse

from cl_core.cli.arguments import executor_of
from cl_core.cli.plan import study_parameters
from cl_course import notebooks
from cl_course.reproduce import reproduce
from cl_course.study import Study


def main(options: argparse.Namespace) -> None:
    """Carry out the command."""
    executor = executor_of(options)
    paths = notebooks.find(options.notebooks)
    study = Study(**study_parameters(options), executor=executor)
    reproduce(paths, study, options.output, options.publish)
