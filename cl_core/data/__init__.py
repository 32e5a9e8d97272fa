"""Datasets: `load` gives a named one, and `read` makes one from your own files."""

from cl_core.data.dataset import Dataset, Split
from cl_core.data.named import load
from cl_core.data.own import read
from cl_core.data.own.framing import Framing
from cl_core.streams.orders import SiBlurry

__all__ = ["Dataset", "Framing", "SiBlurry", "Split", "load", "read"]
