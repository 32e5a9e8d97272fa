"""The methods, one to a file. Read `er.py` first: most others change one part of it."""

from cl_core.buffers import Batch
from cl_core.method import Method
from cl_core.methods.ace import ACE
from cl_core.methods.agem import AGEM
from cl_core.methods.aml import AML
from cl_core.methods.aser import ASER
from cl_core.methods.bic import BiC
from cl_core.methods.cbrs import CBRS
from cl_core.methods.ccil import CCIL
from cl_core.methods.derpp import DERpp
from cl_core.methods.er import ER
from cl_core.methods.gdumb import GDumb
from cl_core.methods.gmed import GMED
from cl_core.methods.gsa import GSA
from cl_core.methods.gss import GSS
from cl_core.methods.las import LAS
from cl_core.methods.lucir import LUCIR
from cl_core.methods.mir import MIR
from cl_core.methods.mkd import MKD
from cl_core.methods.mro import MRO
from cl_core.methods.ocs import OCS
from cl_core.methods.scr import SCR
from cl_core.methods.slda import SLDA
from cl_core.methods.srda import SRDA
from cl_core.methods.ssil import SSIL
from cl_core.methods.wa import WA
from cl_core.state import State

__all__ = [
    "ACE",
    "AGEM",
    "AML",
    "ASER",
    "CBRS",
    "CCIL",
    "ER",
    "GMED",
    "GSA",
    "GSS",
    "LAS",
    "LUCIR",
    "MIR",
    "MKD",
    "MRO",
    "OCS",
    "SCR",
    "SLDA",
    "SRDA",
    "SSIL",
    "WA",
    "Batch",
    "BiC",
    "DERpp",
    "GDumb",
    "Method",
    "State",
]
