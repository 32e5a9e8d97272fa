"""Other readings of two methods that the OBC paper describes only briefly."""

from dataclasses import dataclass

from cl_core.methods.ace import ACE
from cl_core.methods.cbrs import CBRS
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
