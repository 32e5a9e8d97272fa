"""Write down what a release promises, for `tests/test_releases.py` to hold later code to.

    PYTHONPATH=CHECKOUT_OF_THE_RELEASE python scripts/pin_release.py tests/fixtures/release-NAME

Run it once for each release, against that release's code. Never run it again to make a test pass.
"""

import json
import re
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import torch

import cl_core
from cl_core import Experiment, run

TESTS = Path(__file__).parents[1] / "tests"


def write(path: Path, content: Any) -> None:
    path.write_text(json.dumps(content, indent=1) + "\n", "utf-8")


def pin_learners(user: Any, folder: Path) -> None:
    answers = {}
    for number, name in enumerate(user.SAVED):
        learner = user.trained(name)
        learner.save(folder / f"learner-{number}.pt")
        torch.save(learner.export(), folder / f"export-{number}.pt")
        answers[name] = user.answers(name, learner)
    (folder / "answers.json").write_text(json.dumps(answers) + "\n", "utf-8")


def pin_records(folder: Path) -> None:
    """One of each format: a record with more than 200 classes has the second."""
    rng = np.random.default_rng(0)
    many = rng.random((420, 4), np.float32), np.arange(420) // 2
    experiments = [
        Experiment("fashion-mini", "er+obc", backbone="mlp", per_class=10, probes=4),
        Experiment(many, "er", backbone="mlp", tasks=2, probes=1),
    ]
    rows = [run(experiment, store=folder / "records").row() for experiment in experiments]
    write(folder / "rows.json", rows)


def pin_examples(folder: Path) -> None:
    """The code and the commands that the release's README and docs show."""
    root = Path(cl_core.__file__).parents[1]
    pages = {p.name: p.read_text("utf-8") for p in (root / "README.md", *root.glob("docs/*.md"))}
    shown = r"```(?:python|sh)\n.*?```|\| `cl-core [^\n]*` \|"
    text = {name: "\n".join(re.findall(shown, pages[name], re.DOTALL)) for name in sorted(pages)}
    write(folder / "examples.json", {name: code for name, code in text.items() if code})


def main(folder: Path) -> None:
    sys.path.insert(0, str(TESTS))
    user = import_module("a_users_code")
    folder.mkdir(parents=True)
    keys = {"python": sys.version_info[:2], "built in": user.keys(), "own": user.own_keys()}
    write(folder / "keys.json", keys)
    pin_learners(user, folder)
    pin_records(folder)
    pin_examples(folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
