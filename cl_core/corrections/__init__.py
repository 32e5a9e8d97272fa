"""The corrections other than OBC, one to a file. Read `cl_core/obc.py` first."""

from cl_core.corrections.aobc import AOBC
from cl_core.corrections.batch_statistics import OBCBatch
from cl_core.corrections.bc import BC
from cl_core.corrections.ema import EMA
from cl_core.corrections.even import Even
from cl_core.corrections.even_classifier import EvenClassifier
from cl_core.corrections.ncm import NCM
from cl_core.corrections.no_surrogate import NoSurrogate
from cl_core.corrections.probe import Probe

__all__ = ["AOBC", "BC", "EMA", "NCM", "Even", "EvenClassifier", "NoSurrogate", "OBCBatch", "Probe"]
