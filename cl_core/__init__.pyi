from ._internal.errors import DivergedError as DivergedError
from ._internal.errors import InputError as InputError
from ._internal.errors import StudyError as StudyError
from ._internal.errors import SweepError as SweepError
from .correction import Correction as Correction
from .corrections import AOBC as AOBC
from .corrections import BC as BC
from .corrections import EMA as EMA
from .corrections import NCM as NCM
from .corrections import Even as Even
from .corrections import EvenClassifier as EvenClassifier
from .learner import Learner as Learner
from .obc import OBC as OBC
from .obc import OBCClassifier as OBCClassifier
from .report.auditing import audit as audit
from .study.evidence import recorded as recorded
from .study.experiment import Experiment as Experiment
from .study.operations import gflops as gflops
from .study.records import Result as Result
from .study.sweep.run import run as run
from .study.sweep.run import sweep as sweep
from .study.sweep.run import train as train
from .study.trial import Trial as Trial

__version__: str
