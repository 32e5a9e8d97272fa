"""A table of what one method gains over several baselines."""

from collections.abc import Sequence

import pandas as pd

from cl_core.report.labels import HEADINGS, method_label, setting_label
from cl_core.report.tables import Table
from cl_course.grid import Runs
from cl_course.inference import paired_gain


def gains(caption: str, runs: Runs, method: str, baselines: Sequence[str]) -> Table:
    """What `method` gains over each baseline, in each setting."""
    rows, data, metrics = [], [], ["accuracy", "retention", "argmax_bias"]
    for setting in runs.settings:
        for baseline in baselines:
            found = [
                paired_gain(runs[setting, method], runs[setting, baseline], m) for m in metrics
            ]
            names = [setting_label(setting), method_label(baseline)]
            rows.append([*names, *(gain.text(signed=True) for gain in found), str(found[0].n)])
            for metric, gain in zip(metrics, found, strict=True):
                data.append(vars(setting) | {"over": baseline, "metric": metric} | vars(gain))
    headings = ["Setting", "Over", *(f"Δ {HEADINGS[metric]}" for metric in metrics), "n"]
    note = (
        "Differences have 95% t intervals, and are paired where the runs share a network. n counts "
        "those pairs, or else the runs of the method that has fewer; one has no interval."
    )
    return Table(caption, [("", h) for h in headings], rows, pd.DataFrame(data), 2, note)
