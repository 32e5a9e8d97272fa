"""The path of a batch, as docs/development.md walks it."""

import inspect

from cl_core import run
from cl_core.adapters import inputs
from cl_core.state import State
from helpers import experiment


def test_a_batch_reaches_the_weights_in_six_calls_and_is_not_converted_on_the_way(monkeypatch):
    depths, conversions, update, convert = [], [], State.update, inputs.as_tensor

    def watched(*arguments):
        depths.append([frame.function for frame in inspect.stack(0)].index("from_here") - 1)
        update(*arguments)

    def from_here():
        run(experiment("er+obc"))

    monkeypatch.setattr(State, "update", watched)
    monkeypatch.setattr(inputs, "as_tensor", lambda x: conversions.append(len(x)) or convert(x))
    from_here()
    assert len(depths) == 16 and max(depths) <= 6
    assert conversions == [160, 40]  # the training set and the test set
