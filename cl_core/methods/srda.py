"""Streaming regularised discriminant analysis."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from cl_core._internal.errors import InputError, number
from cl_core.methods.shared.heads import Distances
from cl_core.methods.slda import SLDA
from cl_core.state import State

MAX_BYTES = 2**31  #: for the classes' own covariances


@dataclass(frozen=True)
class SRDA(SLDA):
    """SLDA in which each class's covariance is partly its own (Friedman, 1989).

    It predicts the class whose mean is nearest under that class's covariance. A class with few
    examples keeps the shared one. That fits less well than the older classes' own, so a class
    that has just arrived is recognised less often than under SLDA.

    Khawand, Hanappe and Colliaux (2023) first did this on a stream, and named it. Their blend is
    the same for every class, and their scores have terms for a class's frequency and for the size
    of its covariance. Here the blend follows the class's count, and only the distance is used.

    Args:
        shrinkage: As for `SLDA`.
        own: The weight of a class's own covariance once it has far more examples than there are
            features. With as many examples as features it has half of that. 0 gives SLDA.

    Example:
        >>> learner = Learner("srda", backbone="identity")
        >>> learner.observe([[0.0, 1.0], [1.0, 0.0]], ["up", "right"])
        >>> learner.predict([[0.1, 0.9]])
        ['up']
    """

    own: float = 0.3

    def __post_init__(self) -> None:
        super().__post_init__()
        number("SRDA's own", self.own, below=1)

    def room(self, features: int, least: int) -> int:
        if (room := MAX_BYTES // (4 * features**2)) < least:
            raise InputError(
                f"SRDA would need over {MAX_BYTES >> 30} GB for {least:,} classes of {features:,} "
                "features. Use slda."
            )
        return room

    def setup(self, state: State) -> None:
        classes, width = state.classifier.weight.shape
        super().setup(state)
        state.private.register_buffer("scatters", torch.zeros(classes, width, width))

    def add_scatter(self, state: State, spread: Tensor, owners: Tensor) -> None:
        super().add_scatter(state, spread, owners)
        for label in owners.unique():
            rows = spread[owners == label].float()
            state.private.get_buffer("scatters")[label].addmm_(rows.T, rows)

    def output_layer(self, state: State) -> Callable[[Tensor], Tensor]:
        """Minus half of each class's squared Mahalanobis distance, from `state`'s statistics."""
        counts, centre, means, shared, _ = self.estimates(state)
        scatters, identity = state.private.get_buffer("scatters"), torch.eye(len(shared)).double()
        whiteners = torch.zeros_like(scatters[: len(counts)])
        for label in counts.nonzero()[:, 0]:
            each = self.own / (counts[label] + len(shared))  # the weight of one example
            own = scatters[label].double()
            # Rounding could otherwise leave the matrix with a negative eigenvalue.
            own += 1e-6 * own.diag().diag()
            root = torch.linalg.cholesky((1 - each * counts[label]) * shared + each * own)
            whiteners[label] = torch.linalg.solve_triangular(root, identity, upper=False).T
        offsets = torch.zeros(len(counts)).where((counts > 0) | ~counts.any(), -torch.inf)
        return Distances((centre + means).float(), whiteners, offsets).to(state.device)
