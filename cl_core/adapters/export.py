"""A trained network as a module that can be saved and used where cl_core is not installed."""

import copy
from collections.abc import Callable

import torch
from torch import Tensor, fx, nn

from cl_core.adapters.backbones import without_hooks
from cl_core.methods.shared.heads import Distances, Head
from cl_core.models import ChannelsLast, Classifier, Standardise, copied, linear
from cl_core.state import State


def plain_module(
    extractor: nn.Sequential,
    output_layer: Callable[[Tensor], Tensor],
    temperature: float,
    example: Tensor,
) -> nn.Module:
    """Our own module classes are traced into torch's. A user's backbone stays as it is."""
    standardise, body, pool = without_hooks(copied(extractor)).eval().children()
    layers: list[nn.Module] = []
    if example.ndim == 4:
        assert isinstance(standardise, Standardise)
        layers.append(fx.symbolic_trace(_BranchFree(standardise)))
    layers.append(_traced(body))
    with torch.no_grad():
        if body(standardise(example)).ndim == 4:
            first = getattr(pool, "positions", (2, 3)) == (2, 3)
            layers.append(nn.AdaptiveAvgPool2d(1) if first else nn.AdaptiveAvgPool3d((1, 1, None)))
    layers.append(nn.Flatten())
    if isinstance(output_layer, Head):
        head = copy.deepcopy(output_layer).eval()
        head.scale /= temperature
        head.shift /= temperature
        layers.append(fx.symbolic_trace(head))
    elif isinstance(output_layer, nn.Linear):
        columns = output_layer.columns if isinstance(output_layer, Classifier) else None
        weight, bias = output_layer.weight[:columns], output_layer.bias[:columns]
        layers.append(linear(weight / temperature, bias / temperature))
    else:
        last = _Logits(copy.deepcopy(output_layer), temperature)
        layers.append(fx.symbolic_trace(last) if isinstance(output_layer, Distances) else last)
    return nn.Sequential(*layers).eval()


def _traced(body: nn.Module) -> nn.Module:
    """`body` with our own network traced, also where it is behind layers that scale images."""
    if type(body) is nn.Sequential and len(body) and isinstance(body[-1], ChannelsLast):
        body[-1] = _traced(body[-1])
    return fx.symbolic_trace(body) if isinstance(body, ChannelsLast) else body


class _BranchFree(nn.Module):
    """`Standardise` without its `if`, which a trace cannot follow."""

    def __init__(self, standardise: Standardise) -> None:
        super().__init__()
        self.mean = nn.Parameter(standardise.mean, requires_grad=False)
        self.std = nn.Parameter(standardise.std, requires_grad=False)

    def forward(self, x: Tensor) -> Tensor:
        raw = 1 - torch.is_floating_point(x)
        return (x / (1 + 254 * raw) - self.mean * raw) / self.std**raw


class _Logits(nn.Module):
    """A method's own `logits`. Unlike the rest, this needs the method's code to load."""

    def __init__(self, logits: Callable[[Tensor], Tensor], temperature: float) -> None:
        super().__init__()
        self.logits, self.temperature = logits, temperature

    def forward(self, features: Tensor) -> Tensor:
        for state in getattr(self.logits, "args", ()):
            if isinstance(state, State):  # its layers are not ours, so `eval` does not reach them
                nn.ModuleList([state.network, state.private]).eval()
        return self.logits(features) / self.temperature
