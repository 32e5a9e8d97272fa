"""Prediction bias in online continual learning: methods, corrections and the study's runs.

`Learner` learns from batches that you hand it. `Experiment` describes a whole run, which `run` or
`sweep` trains and records, and `cl_core.report` turns the results into tables and plots.
"""

import lazy_loader

from cl_core._internal import pickled

__version__ = "0.1.0"

# The names of `__init__.pyi` load on first use: torch takes seconds, and `--help` should not.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
pickled.register()
