"""The tables of docs/performance.md, from one run's raw timings."""

from typing import Any

import numpy as np
import pandas as pd

from benchmarks.costs import FIGURE2
from benchmarks.kernels import NETWORKS
from benchmarks.race import SET_UPS
from cl_core.report import Table

STEPS, PROBES = 5000, 200  #: of a whole CIFAR run


def spread(values: Any, digits: int = 2) -> str:
    low, middle, high = np.percentile(values, [25, 50, 75])
    return f"{middle:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def markdown(raw: dict[str, Any]) -> str:
    race, share, sizes, stream, choice, own, half = (
        {name: np.array(values) for name, values in raw[part].items()}
        for part in ("race", "sharing", "memory", "long_stream", "choices", "own", "precision")
    )
    default, two, tuned, er, obc, obc_threads, *products = (race[name] for name in SET_UPS)
    peak = np.max(products) * 4 * 2 * 1024**3 / 1e9
    speeds = [
        [
            name,
            spread(race[name], 1),
            f"{1000 * processes / np.median(race[name]):.0f}",
            "–" if "OBC" in name else f"{np.median(race[name]) * raw['gigaflops'] / peak:.0%}",
        ]
        for name, (_, processes, _) in list(SET_UPS.items())[:-2]
    ]
    fit, probes = share["bc fit"][0] / STEPS, share["probe"] * PROBES / STEPS
    trio = (share["trio"] + fit) / (share["er"] + share["er+bc"] + fit + share["er+obc"])
    few, many = (np.median(rounds, axis=0) for rounds in raw["reading"].values())
    pixels = 50_000 * 3 * 64 * 64 / 2**20
    ratios: list[tuple[str, str, float, Any]] = [
        ("ER steps a second, over Avalanche's default", "≥", 2.5, er / default),
        ("… over Avalanche in two processes", "≥", 1.3, er / two),
        ("… over Avalanche in two processes, tuned", "≥", 1.3, er / tuned),
        ("ER+OBC's step time over Avalanche's ER, one thread", "<", 1, two / obc),
        ("… two threads", "<", 1, default / obc_threads),
        ("… one thread, Avalanche tuned", "<", 1, tuned / obc),
        *(
            (
                f"Learner's steps over a plain loop's: {name}",
                "≥",
                1.2,
                own[name] / own[f"{name}, ours"],
            )
            for name in NETWORKS
        ),
        ("ER+OBC's steps in bfloat16 over float32", "≥", 1.5, half["float32"] / half["bfloat16"]),
        ("ER, ER+BC and ER+OBC: together over one by one", "≤", 0.55, trio),
        (
            "Figure 2: together over one by one",
            "≤",
            0.3,
            share["figure2"] / sum(map(share.__getitem__, FIGURE2)),
        ),
        ("Measuring retention, over ER's training", "≤", 0.1, probes / share["er"]),
        ("… over MRO's, the cheapest", "≤", 0.1, probes / share["mro"]),
        (
            "ER+OBC's step at memory 50,000 over 500",
            "≤",
            1.1,
            sizes["er+obc 50000"] / sizes["er+obc 500"],
        ),
        ("… CBRS's", "≤", 1.1, sizes["cbrs 50000"] / sizes["cbrs 500"]),
        ("Step time after 50,000 steps over after 500", "≤", 1.1, stream["old"] / stream["young"]),
        (
            "Resident memory after 50,000 steps over 5,000",
            "≤",
            1.1,
            stream["MB"][-1:] / stream["MB"][0],
        ),
        ("Peak resident memory of a CIFAR-100 worker, GB", "<", 1.2, [raw["worker_mb"] / 1024]),
        ("Reading 50,000 images over 5,000, in time", "≤", 12, [many[0] / few[0]]),
        ("… memory taken, over their pixels at 64 × 64", "≤", 1.2, [many[1] / pixels]),
        ("cl-core --help, seconds", "<", 0.5, np.array(raw["help_ms"]) / 1000),
    ]
    targets = [
        [
            name,
            spread(values) if len(values) > 1 else f"{values[0]:.2f}",
            f"{sign} {target}",
            "met" if (np.median(values) >= target) == (sign == "≥") else "missed",
        ]
        for name, sign, target, values in ratios
    ]
    gains = [
        [what, spread(choice[without] / choice[without.partition(",")[0]])]
        for what, without in [
            ("Channels last, in a step", "step, channels first"),
            ("Winograd's convolution, in a step", "step, direct"),
            ("… in OBC's pass", "pass, direct"),
            ("Fused SGD, in a step", "step, unfused SGD"),
            ("Folded BatchNorm, in OBC's pass", "pass, unfolded"),
        ]
    ]
    machine = raw["machine"]
    caption = (
        f"{machine['processor']}, {machine['system']}, PyTorch {machine['versions']['torch']}. "
        f"Medians and quartiles of {len(er)} rounds. An ER step is {raw['gigaflops']:.1f} GFLOP, "
        f"and the two cores' measured peak is {peak:.0f} GFLOP/s."
    )
    study = (
        f"With the study's own network on one thread, a step takes {np.median(share['er']):.0f} ms "
        f"for ER and {np.median(share['er+obc']):.0f} ms for ER+OBC."
    )
    tables = [
        (caption, ["Set-up", "Steps a second", "ms a step", "Share of peak"], speeds, study),
        ("", ["Ratio", "Measured", "Target", ""], targets, ""),
        ("", ["Optimisation", "Time without it, over time with it"], gains, ""),
    ]
    return "\n".join(
        Table.of(title, pd.DataFrame(rows, columns=columns), note=note).markdown()
        for title, columns, rows, note in tables
    )
