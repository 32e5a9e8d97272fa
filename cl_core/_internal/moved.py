"""Where the modules and names of earlier releases are now, and the import hook that finds them."""

import ast
import json
import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from importlib.abc import Loader
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

from cl_core._internal.files import shipped

#: Old paths and new ones, below `cl_core`. After a colon come names that left their module.
#: Numbers stand for notebooks, whose cells tagged `definitions` now hold that module's code.
MOVED = {
    "aobc": "corrections.aobc",
    "augment": "data.augment",
    "averaging": "methods.shared.averaging",
    "backbones": "adapters.backbones",
    "calibration": "adapters.calibration",
    "corrections.averaging": "methods.shared.averaging",
    "data.pictures": "data.tiny_imagenet",
    "data.pictures:read_core50 CORE50_CATEGORIES CORE50_TEST_SESSIONS": "data.core50",
    "devices": "_internal.devices",
    "errors": "_internal.errors",
    "export": "adapters.export",
    "files": "_internal.files",
    "inputs": "adapters.inputs",
    "methods:NoSurrogate": "corrections.no_surrogate",
    "methods.distilling": "methods.shared.distilling",
    "methods.gradients": "methods.shared.gradients",
    "methods.heads": "methods.shared.heads",
    "methods.lookahead": "methods.shared.lookahead",
    "methods.losses": "methods.shared.losses",
    "methods.no_surrogate": "corrections.no_surrogate",
    "names": "adapters.names",
    "obc:BC": "corrections.bc",
    "obc:NCM": "corrections.ncm",
    "obc:Correction MemoryView": "methods.correction",
    "obc:linear": "models",
    "progress": "_internal.progress",
    "report:Shelf": "report.presenter:Presenter",
    "report.beyond": "15",
    "report.beyond:gains paired_gain": "report.compare_runs",
    "report.comparison:Evidence comparison VERDICTS": "report.verdicts",
    "report.diagrams": "teaching.diagrams",
    "report.exercises": "teaching.exercises",
    "report.explorer": "teaching.explorer",
    "report.explorer:Explorer": "teaching.widget_explorer",
    "report.imbalance": "11 14",
    "report.layouts": "report.paper_tables",
    "report.layouts:compare": "report.compare_runs",
    "report.pages": "cli.html",
    "report.shelf": "report.presenter",
    "report.shelf:Shelf": "report.presenter:Presenter",
    "reproduce": "cli.reproduce",
    "saving": "adapters.saving",
    "schedules": "data.task_free",
    "seeding": "_internal.seeding",
    "state:Training Optimiser OPTIMISERS": "settings",
    "study.cost": "study.sweep.cost",
    "study.executors": "study.sweep.executors",
    "study.executors:Local": "study.sweep.local",
    "study.executors:Slurm": "study.sweep.slurm",
    "study.experiment:FIRST_FORMAT key_of": "study.keys",
    "study.jobs": "study.sweep.jobs",
    "study.monitor": "study.measure",
    "study.profiles:Grid": "study.grid",
    "study.profiles:SAMPLE DEMO_MEMORIES SHORT": "study.demo",
    "study.protocol:ADAM_LR": "settings",
    "study.records:Store evidence_store scratch_store": "study.store",
    "study.runs": "study.grid",
    "study.sweeps": "study.sweep.run",
    "study.trajectory": "study.train",
    "trial": "cli.compare",
}
_MODULES = {f"cl_core.{old}": f"cl_core.{new}" for old, new in MOVED.items() if ":" not in old}
_NAMES = {
    (f"cl_core.{old.partition(':')[0]}", name): f"cl_core.{new}"
    for old, new in MOVED.items()
    for name in old.partition(":")[2].split()
}
#: For each of today's modules, the attributes that it has lost and where they are.
_LOST: dict[str, dict[str, str]] = {}
for (_module, _name), _new in _NAMES.items():
    _new = _new if ":" in _new else f"{_new}:{_name}"
    _LOST.setdefault(_MODULES.get(_module, _module), {})[_name] = _new
for _module in _MODULES:
    _package, _, _name = _module.rpartition(".")
    _LOST.setdefault(_package, {})[_name] = _module


def install() -> None:
    """Let the old paths be imported. A moved module is the very same object under both names."""
    sys.meta_path.insert(0, _Finder())


def lost_attribute(module: str, name: str) -> object:
    """What `module.name` used to be."""
    if name == "__all__":  # for `import *` from a module without a list of its own
        return [*(n for n in vars(sys.modules[module]) if not n.startswith("_")), *_names(module)]
    if name not in _LOST[module]:
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    home, _, attribute = _LOST[module][name].partition(":")
    return getattr(import_module(home), attribute) if attribute else import_module(home)


def first_home(module: str, name: str = "") -> str:
    """The path under which a module, or a function of it, was first released.

    The key of a user's method names the helpers that it calls, and must not move with them.
    """
    name = name.partition(".")[0]
    homes = [old for (old, moved), new in _NAMES.items() if (new, moved) == (module, name)]
    # A name that its package only passed on was at home in the module, so that comes first.
    homes = [old for old, new in _MODULES.items() if new == module] + homes
    return homes[0] if homes else module


def _names(module: str) -> list[str]:
    return [name for name, home in _LOST[module].items() if ":" in home]


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name in _MODULES:
            return ModuleSpec(name, _MovedModule())
        if name in _LOST and (spec := PathFinder.find_spec(name, path)):
            spec.loader = _ModuleWithLostNames(name, str(spec.origin))
            return spec
        return None


class _ModuleWithLostNames(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        vars(module)["__getattr__"] = partial(lost_attribute, self.name)
        vars(module).get("__all__", []).extend(_names(self.name))


class _MovedModule(Loader):
    def exec_module(self, module: ModuleType) -> None:
        new = _MODULES[module.__name__]
        if not (numbers := new.removeprefix("cl_core."))[0].isdigit():
            sys.modules[module.__name__] = import_module(new)
            return
        for name in _LOST.get(new, {}):
            vars(module)[name] = lost_attribute(new, name)
        for number in numbers.split():
            (path,) = shipped("notebooks").glob(f"{number}_*.ipynb")
            for cell in json.loads(path.read_bytes())["cells"]:
                if cell["cell_type"] == "code":
                    tree = ast.parse("".join(cell["source"]))
                    if "definitions" not in cell["metadata"].get("tags", []):
                        imports = ast.Import | ast.ImportFrom
                        tree.body = [line for line in tree.body if isinstance(line, imports)]
                    exec(compile(tree, path.name, "exec"), vars(module))
