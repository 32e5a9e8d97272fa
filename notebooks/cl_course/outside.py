"""Runs that were recorded for a comparison with other people's code. They count in no verdict."""

import gzip
import json

from cl_core._internal.files import shipped
from cl_core.study.records import Result


def compared_runs(folder: str) -> dict[str, Result]:
    """The results in `results/benchmarks/FOLDER/`, by the names of their files."""
    files = sorted((shipped("results") / "benchmarks" / folder).glob("*.json.gz"))
    return {
        file.name.removesuffix(".json.gz"): Result(json.loads(gzip.decompress(file.read_bytes())))
        for file in files
    }
