"""`cl-core reproduce`: train what the notebooks ask for, then execute them with papermill."""

import argparse

from cl_core.cli.arguments import executor_of, study_parameters
from cl_course.reproduce import reproduce


def main(options: argparse.Namespace) -> None:
    """Carry out the command."""
    executor = executor_of(options)
    parameters = study_parameters(options) | {"executor": executor}
    reproduce(options.notebooks, options.output, options.publish, **parameters)
