"""Each gain of one method over another that the papers report, beside ours."""

import pandas as pd

from cl_course.reproduction.claims import ALL_SIZES, CLAIMS, advantage, better
from cl_course.reproduction.evidence import Scores
from cl_course.reproduction.published import is_repaired, published


def effects(scores: Scores) -> pd.DataFrame:
    """A row for each pair of printed cells that a claim compares, and for ER+OBC over ER.

    `wraps` marks the gains of OBC over the method that it corrects. Less bias counts as a gain.
    """
    names = ["dataset", "memory", "method", "metric"]
    printed = published().drop_duplicates(names).set_index(names)["mean"].to_dict()
    wanted = [(claim.metric, terms) for claim in CLAIMS for terms in claim.contrasts]
    metrics, over_er = ("accuracy", "retention", "bias"), better(ALL_SIZES, ("er+obc", "er"))
    wanted += [(metric, terms) for metric in metrics for terms in over_er]
    rows = {}
    for metric, terms in wanted:
        values = [printed.get((*cell, metric)) for _, cell in terms]
        if len(terms) > 2 or None in values:
            continue
        (_, (dataset, memory, method)), (_, (_, _, over)) = terms
        ours = advantage([terms], metric, scores).estimate
        rows[dataset, memory, method, metric, over] = {
            "paper": (values[0] - values[1]) * (-1 if metric == "bias" else 1),
            **{"ours": ours.mean, "ci95": ours.ci95, "n": ours.n},
            "wraps": method == f"{over}+obc",
            "repaired": is_repaired(method),
        }
    return pd.DataFrame.from_dict(rows, "index").rename_axis([*names, "over"]).reset_index()
