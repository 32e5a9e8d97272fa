"""Other readings of methods that the two papers describe only briefly."""

from dataclasses import dataclass
from typing import ClassVar

from cl_core.buffers import Batch
from cl_core.methods.ace import ACE
from cl_core.methods.cbrs import CBRS
from cl_core.methods.gsa import GSA
from cl_core.methods.mro import MRO
from cl_core.methods.shared.heads import install_head
from cl_core.state import State


@dataclass(frozen=True)
class CosineACE(ACE):
    """ACE with its authors' output layer, which is ten times a cosine.

    Args:
        smoothing: As in `ER`.
    """

    def setup(self, state: State) -> None:
        install_head(state, sigma=10.0).get_parameter("sigma").requires_grad_(False)


@dataclass(frozen=True)
class RenewingGDumb(MRO, CBRS):
    """GDumb with CBRS's balanced memory, in which later examples replace earlier ones.

    Args:
        smoothing: As in `ER`.
    """


@dataclass(frozen=True)
class TwoViewGSA(GSA):
    """GSA with every image twice in its batch, as in the released code.

    Each copy gets its own draw of the augmentation. Without one, it learns as `GSA` does.

    Args:
        smoothing, variant, mixed: As in `GSA`.
    """

    variant: str = "released"
    cost: ClassVar[float] = 2.0

    def batches(self, state: State, new: Batch) -> tuple[Batch, Batch]:
        within, across = super().batches(state, new)
        return within + within, across + across
