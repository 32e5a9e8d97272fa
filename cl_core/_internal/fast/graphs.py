"""A network's passes as CUDA graphs, so that hundreds of tiny kernels start with one call.

A graph reads and writes fixed addresses. So each one keeps copies of the weights, and a call fills
those from whatever the network holds at that moment. Optimisers, loaded checkpoints and
`functional_call` then need to know nothing of it.
"""

import weakref
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

AFTER = 3  #: a kind of pass is captured when it comes for this time, so that rare shapes are not
MOST = 16  #: graphs of one network; any further kinds of pass run as usual


def capture(work: Callable[[], Any], pool: Any = None) -> tuple[Any, Any]:
    """A graph of `work`, and the tensors that each replay of it fills."""
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin(pool, capture_error_mode="relaxed")
    try:
        return graph, work()
    finally:
        graph.capture_end()


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """One for all captures, since each stream keeps the memory that it has used."""
    return torch.cuda.Stream(device, priority=-1)


def _autocast_type() -> torch.dtype | None:
    return torch.get_autocast_dtype("cuda") if torch.is_autocast_enabled("cuda") else None


class Graphed:
    """Stands in for the `forward` of a network that has no dropout and no branch on its data."""

    def __init__(self, network: nn.Module, forward: Callable[[Tensor], Tensor]) -> None:
        self._forward, self.modules = forward, list(network.modules())
        self.weights = [(m._parameters, n) for m in self.modules for n in m._parameters]
        self.weights = [(held, name) for held, name in self.weights if held[name] is not None]
        self.buffers = [(m._buffers, name) for m in self.modules for name in m._buffers]
        self.calls: Counter[tuple] = Counter()
        self.passes: dict[tuple, list[_Pass]] = {}

    def __call__(self, x: Tensor) -> Tensor:
        if torch._C._are_functorch_transforms_active():
            return self.forward(x)
        inputs: list[Any] = [x, *(held[name] for held, name in self.weights)]
        buffers: list[Any] = [held[name] for held, name in self.buffers]
        wanted = tuple(t.requires_grad for t in inputs) if torch.is_grad_enabled() else ()
        modes = tuple(module.training for module in self.modules)
        kind = x.shape, x.dtype, wanted, modes, _autocast_type()
        self.calls[kind] += 1
        free = next((each for each in self.passes.get(kind, []) if each.pending() is None), None)
        if not free:
            if self.calls[kind] < AFTER or sum(map(len, self.passes.values())) >= MOST:
                return _with_own_layout(self.forward(x))
            free = _Pass(self, inputs, buffers, wanted)
            self.passes.setdefault(kind, []).append(free)
        if any(wanted):
            return _Replayed.apply(free, buffers, *inputs)
        return free.run(inputs, buffers)

    def forward(self, x: Tensor) -> Tensor:
        """The plain pass. Autocast keeps no cast weights, since a graph must cast them anew."""
        half = _autocast_type()
        with torch.autocast("cuda", half, enabled=bool(half), cache_enabled=False):
            return self._forward(x)

    def with_values(self, x: Tensor, values: Sequence[Tensor]) -> Tensor:
        """The plain pass, with `values` in the places of the weights and then the buffers."""
        places: list[Any] = self.weights + self.buffers
        before = [held[name] for held, name in places]
        try:
            for (held, name), value in zip(places, values, strict=True):
                held[name] = value
            return self.forward(x)
        finally:
            for (held, name), value in zip(places, before, strict=True):
                held[name] = value


class _Pass:
    """The forward graph for one kind of input, and the backward graph if gradients are wanted."""

    def __init__(
        self, owner: Graphed, inputs: list[Tensor], buffers: list[Tensor], wanted: tuple[bool, ...]
    ) -> None:
        self.pending: Callable[[], object] = lambda: None  #: a result that may still go backward
        self.wanted, self.trains = wanted, any(module.training for module in owner.modules)
        self.inputs = [t.detach().clone() for t in inputs]
        self.buffers = [t.clone() for t in buffers]
        self.floats = [n for n, t in enumerate(buffers) if t.is_floating_point()]
        self.counts = [n for n in range(len(buffers)) if n not in self.floats]
        ours, side = torch.cuda.current_stream(), _side_stream(inputs[0].device)
        side.wait_stream(ours)
        with torch.cuda.stream(side):
            self._record(owner, lambda work, _=None: (None, work()))  # loads and tunes the kernels
            self._record(owner, capture)
        ours.wait_stream(side)

    def _record(self, owner: Graphed, how: Callable[..., tuple[Any, Any]]) -> None:
        x, *weights = inputs = [t.detach() for t in self.inputs]
        leaves = [t.requires_grad_() for t, on in zip(inputs, self.wanted, strict=False) if on]
        self.forward, output = how(lambda: owner.with_values(x, weights + self.buffers))
        self.output = output.detach()
        if leaves:
            self.upstream = torch.zeros_like(output)

            @torch.autocast("cuda", enabled=False)
            def backward() -> Tensor:
                # The activations are retained, so that a result can go backward more than once.
                parts = torch.autograd.grad(output, leaves, self.upstream, retain_graph=True)
                return torch.cat([_flat(*pair) for pair in zip(parts, leaves, strict=True)])

            self.backward, self.gradients = how(backward, self.forward and self.forward.pool())

    @torch.no_grad()
    def run(self, inputs: list[Tensor], buffers: list[Tensor]) -> Tensor:
        self.inputs[0].copy_(inputs[0])
        torch._foreach_copy_(self.inputs[1:], inputs[1:])
        self._copy(self.buffers, buffers)
        self.forward.replay()
        if self.trains:
            # BatchNorm itself leaves their version alone, which a pending backward pass checks.
            self._copy([buffer.data for buffer in buffers], self.buffers)
        return self.output.clone()

    def _copy(self, targets: list[Tensor], sources: list[Tensor]) -> None:
        """One kernel for each type of number."""
        for group in filter(None, [self.floats, self.counts]):
            torch._foreach_copy_([targets[n] for n in group], [sources[n] for n in group])

    def run_backward(self, upstream: Tensor) -> list[Tensor | None]:
        self.upstream.copy_(upstream)
        self.backward.replay()
        block, start, gradients = self.gradients.clone(), 0, []
        for like, on in zip(self.inputs, self.wanted, strict=True):
            gradients.append(block.as_strided(like.shape, like.stride(), start) if on else None)
            start += on * like.numel()
        return gradients


def _with_own_layout(output: Tensor) -> Tensor:
    """Its gradient is laid out as a graph's is, since the layout decides the order of sums."""
    if output.requires_grad:
        strides = output.stride()
        output.register_hook(lambda grad: grad.new_empty_strided(grad.shape, strides).copy_(grad))
    return output


def _flat(values: Tensor, like: Tensor) -> Tensor:
    """The values in the order in which `like` lies in memory."""
    return values.permute(sorted(range(like.ndim), key=like.stride, reverse=True)).reshape(-1)


class _Replayed(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, graphs: _Pass, buffers: list[Tensor], *inputs: Tensor) -> Tensor:
        ctx.graphs, ctx.claim = graphs, torch.empty(0)  # which lives as long as autograd's node
        graphs.pending = weakref.ref(ctx.claim)
        return graphs.run(list(inputs), buffers)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> Any:
        return None, None, *ctx.graphs.run_backward(upstream)
