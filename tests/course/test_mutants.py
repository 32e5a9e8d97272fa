"""No small change to a printed solution passes its check, unless it computes the same."""

import ast
import copy
import warnings

import numpy as np
import pytest
from test_exercises import SOLUTIONS, value_of

from cl_course.exercises import _CHECKS, check, lab
from cl_course.exercises.marking import Function, as_array

SWAPS = [
    (ast.Add, ast.Sub),
    (ast.Mult, ast.Div),
    (ast.Lt, ast.LtE),
    (ast.Eq, ast.NotEq),
    (ast.USub, ast.UAdd),
    ("sum", "mean"),
    ("max", "min"),
    ("argmax", "argmin"),
    ("nanmax", "nanmin"),
    ("log", "log1p"),
    ("std", "var"),
    ("eval", "train"),
]
OTHER = dict(SWAPS) | {b: a for a, b in SWAPS}
#: Their checks judge a training run by its outcome, which many other runs share.
TRAIN = ("more memory", "same extractor")
#: Mutants that are right answers too, although no comparison of values can show it.
RIGHT_TOO = {
    "unbiased and wrong": ["np.roll(np.eye(10), "],  # any shift of the columns is such a table
    "fair batch": ["b + a", "b * 2"],
    "a method of your own": ["memory.offered.sum()"],  # any rotation of the slots is a queue
}


def changes_of(node):
    """Functions that each make one small change to a copy of `node`."""
    if type(getattr(node, "op", None)) in OTHER:
        yield lambda n: setattr(n, "op", OTHER[type(n.op)]())
    if isinstance(node, ast.Compare) and type(node.ops[0]) in OTHER:
        yield lambda n: n.ops.__setitem__(0, OTHER[type(n.ops[0])]())
    if isinstance(node, ast.BinOp):
        yield lambda n: vars(n).update(left=n.right, right=n.left)
    for field in ("attr", "id"):
        if getattr(node, field, None) in OTHER:
            yield lambda n, field=field: setattr(n, field, OTHER[getattr(n, field)])
    if isinstance(node, ast.Constant) and isinstance(node.value, bool):
        yield lambda n: setattr(n, "value", not n.value)
    elif isinstance(node, ast.Constant) and isinstance(node.value, int | float):
        yield lambda n: setattr(n, "value", 2 * n.value or 1)
        yield lambda n: setattr(n, "value", 0 if n.value == 1 else 1)
    for place in range(len(getattr(node, "keywords", ()))):
        yield lambda n, place=place: n.keywords.pop(place)
    if isinstance(node, ast.FunctionDef):
        for place in range(len(node.body) - 1):
            yield lambda n, place=place: n.body.pop(place)


def mutants(code):
    tree = ast.parse(code)
    for number, node in enumerate(ast.walk(tree)):
        for change in changes_of(node):
            change(list(ast.walk(changed := copy.deepcopy(tree)))[number])
            yield ast.unparse(changed)


def computes_the_same(name, mutant, solution):
    """By value, or on a hundred cases that the check has not used."""
    test = {"ace loss": lab._ACE_VALUES, "bias metric": lab._BIAS_VALUES}.get(name, _CHECKS[name])
    if name == "standard scores":
        test = _CHECKS["equal lengths"]
    if not isinstance(test, Function):
        return not callable(solution) and np.allclose(mutant, solution, 0.02, 0)
    cases = [test.draw(np.random.default_rng([1, seed])) for seed in range(100)]
    pairs = ([as_array(f(*copy.deepcopy(case))) for f in (mutant, solution)] for case in cases)
    return all(np.allclose(*pair, atol=1e-5) for pair in pairs)


@pytest.mark.parametrize("name", [name for name in SOLUTIONS if name not in TRAIN])
def test_no_mutant_that_computes_something_else_passes(name):
    code, variable = SOLUTIONS[name]
    solution, passed = value_of(code, variable), []
    assert check(name, solution)
    with warnings.catch_warnings(action="ignore"):
        for mutant in mutants(code):
            try:
                answer = value_of(mutant, variable)
            except Exception:
                continue
            if check(name, answer) and not computes_the_same(name, answer, solution):
                passed.append(mutant)
    assert not [each for each in passed if not any(t in each for t in RIGHT_TOO.get(name, []))]
