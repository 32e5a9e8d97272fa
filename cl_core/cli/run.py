"""`cl-core run`: one experiment, and its scores."""

import argparse
import json
import sys

from cl_core.cli.arguments import experiment_of
from cl_core.study.store import scratch_store
from cl_core.study.sweep.run import run


def main(options: argparse.Namespace) -> None:
    """Carry out the command."""
    experiment = experiment_of(options, options.seed)
    if not options.force and scratch_store().find([experiment.key()]):
        print("This is a stored result. Add --force to train it again.", file=sys.stderr)
    result = run(experiment, device=options.device, threads=options.threads, force=options.force)
    if options.json:
        print(json.dumps(result.row()))
        return
    print(experiment)
    of_a_log = ["prequential"] * experiment.keeps_order
    for metric in (*of_a_log, "accuracy", "retention", "bias", "anytime", "newest_share"):
        value, digits = getattr(result, metric), 2 if metric == "newest_share" else 1
        print(f"{metric:12}", "not measured" if value is None else f"{value:5.{digits}f}")
