"""Shift-Tab answers: every public name says what it does, and the main ones how to call them."""

import doctest
import inspect
import pkgutil
import re
from importlib import import_module

import pytest

import cl_core

MODULES = [
    import_module(found.name)
    for found in pkgutil.walk_packages(cl_core.__path__, "cl_core.")
    if "._" not in found.name
]
#: What users call: the names that these modules list in `__all__`.
FACADES = ["cl_core", "cl_core.data", "cl_core.methods", "cl_core.metrics", "cl_core.report"]
#: Every method and correction is handed these, and their base classes explain them.
HANDED = {"self", "cls", "state", "new", "replayed", "training"}
MAIN = [
    "Learner",
    "Experiment",
    "run",
    "sweep",
    "train",
    "Correction",
    "Result",
    "OBC",
    "OBCClassifier",
    "EvenClassifier",
    "Trial",
    "audit",
    "recorded",
]


def with_members(name, thing):
    yield name, thing
    for kind in thing.__mro__ if inspect.isclass(thing) else ():
        for member, value in vars(kind).items() if kind.__module__.startswith("cl_core") else ():
            documented = inspect.isroutine(value) or isinstance(value, property)
            if documented and not member.startswith("_"):
                yield f"{name}.{member}", getattr(thing, member)


def is_ours(thing):
    is_code = inspect.isclass(thing) or inspect.isfunction(thing)
    return is_code and thing.__module__.startswith("cl_core")


def test_every_public_class_and_function_has_a_docstring():
    silent = {
        path
        for module in MODULES
        for name, thing in vars(module).items()
        if is_ours(thing) and thing.__module__ == module.__name__ and not name.startswith("_")
        for path, part in with_members(f"{module.__name__}.{name}", thing)
        # A dataclass without a docstring is given its own signature as one.
        if (inspect.getdoc(part) or f"{name}(").startswith(f"{name}(")
    }
    assert not silent, "\n".join(sorted(silent))


def test_what_users_call_explains_each_parameter():
    unexplained = []
    for module in map(import_module, FACADES):
        things = [(name, getattr(module, name)) for name in module.__all__]
        for path, part in (pair for t in things if is_ours(t[1]) for pair in with_members(*t)):
            if callable(part) and not (inspect.isclass(part) and issubclass(part, Exception)):
                words = set(re.findall(r"\w+", inspect.getdoc(part) or "")) | HANDED
                names = inspect.signature(part).parameters
                unexplained += [f"{path}: {name}" for name in names if name not in words]
    assert not unexplained, "\n".join(unexplained)


@pytest.mark.parametrize("name", MAIN)
def test_the_main_names_have_an_example(name):
    assert ">>>" in getattr(cl_core, name).__doc__


@pytest.mark.parametrize(
    "module", [m for m in MODULES if ">>>" in inspect.getsource(m)], ids=lambda m: m.__name__
)
def test_the_examples_run(module):
    names = {name: getattr(cl_core, name) for name in cl_core.__all__}
    failed, tried = doctest.testmod(module, extraglobs=names)
    assert tried and not failed
