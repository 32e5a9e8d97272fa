"""A digest of a user's method, network or transform, and of the helpers and values that it uses.

Source text is of no use here: `inspect.getsource` fails on classes from a notebook, and pickles
differ between reruns of a cell. Bytecode is stable, and ignores comments and layout. Installed
libraries are not followed, and count by name.

Users' records are stored under these digests. So a new rule must add parts only where they matter,
and leave the digest of everything else as it is.
"""

import enum
import functools
import hashlib
import importlib.util
import inspect
import logging
import site
import sys
import sysconfig
import weakref
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch

from cl_core._internal.errors import InputError
from cl_core.study import bytecode
from cl_core.study.frozen_names import frozen_name

_LIBRARY_FOLDERS = [
    Path(folder).resolve()
    for folder in (
        sysconfig.get_path("stdlib"),
        site.getusersitepackages(),
        *site.getsitepackages(),
        *torch.__path__,  # wherever they are, since following them would never end
        *np.__path__,
    )
]
# What `dataclass` writes into a class follows from its fields, which are hashed as values.
_BOOKKEEPING = {"__dict__", "__weakref__", "__doc__", "__module__", "__firstlineno__"}
_BOOKKEEPING |= {"__annotations__", "__annotate_func__", "__annotations_cache__", "_abc_impl"}
_BOOKKEEPING |= {"__dataclass_fields__", "__dataclass_params__", "__slotnames__", "__repr__"}
_BOOKKEEPING |= {"__static_attributes__", "__orig_bases__", "__parameters__"}


_ATOMS = (
    *(str, bytes, int, float, complex, range, slice, enum.Enum, PurePath, type(...)),
    *(torch.dtype, torch.device, torch.memory_format),
)
_VALUES = (*_ATOMS, list, tuple, dict, set, frozenset, torch.Tensor, np.ndarray, np.generic)


def code_digest(thing: object) -> str:
    """A hash of what `thing` holds and does."""
    return _Walk().digest(thing)[:16]


def blind_spots(thing: object) -> list[str]:
    """What `thing` uses that its digest cannot follow, so that edits could go unnoticed."""
    (walk := _Walk()).digest(thing)
    return sorted(walk.blind_spots)


class _Walk:
    def __init__(self) -> None:
        self.open: list[int] = []  # the objects that we are inside of, to notice cycles
        self.blind_spots: set[str] = set()
        self.plugins: set[str] = set()  # installed packages that define a method of their own
        self.by_name: list[ModuleType] = []  # stand-ins for modules whose uses are followed singly

    def digest(self, thing: Any) -> str:
        if id(thing) in self.open:
            return f"cycle {self.open[::-1].index(id(thing))}"
        self.open.append(id(thing))
        try:
            digest = hashlib.sha256(type(thing).__name__.encode())
            for part in self.parts(thing):
                text = part if isinstance(part, bytes) else self.digest(part).encode()
                digest.update(b"|" + text)
            return digest.hexdigest()
        finally:
            self.open.pop()

    def parts(self, thing: Any) -> Iterator[Any]:
        """Bytes to hash, and objects to follow."""
        if thing is None or isinstance(thing, _VALUES):
            yield from self.value(thing)
            # A subclass can carry methods and attributes beside its value.
            if self.is_own(type(thing)):
                yield self.attempt((type(thing), getattr(thing, "__dict__", None)))
            elif isinstance(thing, defaultdict):
                yield self.attempt(thing.default_factory)
        elif isinstance(thing, ModuleType):
            yield frozen_name(thing.__name__)
            if thing not in self.by_name and not self.is_library(thing.__name__):
                yield self.attempt({k: v for k, v in sorted(vars(thing).items()) if k[:2] != "__"})
        elif isinstance(thing, CodeType):
            yield from bytecode.behaviour(thing)
        elif isinstance(thing, FunctionType):
            yield from self.function(thing)
        elif isinstance(thing, type):
            yield thing.__name__
            if self.is_own(thing):
                yield thing.__bases__
                yield {k: v for k, v in sorted(vars(thing).items()) if k not in _BOOKKEEPING}
                yield from [type(thing)] * self.is_own(type(thing))
            else:
                yield thing.__module__.partition(".")[0], vars(thing).get("revision")
        else:
            yield from self.instance(thing)

    def value(self, thing: Any) -> Iterator[Any]:
        if thing is None or isinstance(thing, _ATOMS):
            yield repr(thing).encode()
        elif isinstance(thing, list | tuple):
            yield from thing
        elif isinstance(thing, dict):
            yield from thing.items()
        elif isinstance(thing, set | frozenset):
            yield from sorted(self.digest(item).encode() for item in thing)
        elif isinstance(thing, torch.Tensor):
            yield str(thing.dtype), tuple(thing.shape), thing.requires_grad
            yield thing.detach().cpu().reshape(-1).contiguous().view(torch.uint8).numpy().tobytes()
        else:
            yield str(thing.dtype), thing.shape
            yield thing.tolist() if thing.dtype == object else thing.tobytes()

    def function(self, function: FunctionType) -> Iterator[Any]:
        code, scope, closure = function.__code__, function.__globals__, {}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            try:
                closure[name] = cell.cell_contents
            except ValueError:  # a variable that has no value yet
                closure[name] = None
        if self.is_library(scope.get("__name__", "")):
            yield from self.library_function(function, list(closure.values()))
            return
        self.blind_spots |= bytecode.dynamic_lookups(code)
        whole = bytecode.handed_on(code)
        attributes = sorted(bytecode.names(code, *bytecode.ATTRIBUTES))
        used = {n: scope[n] for n in sorted(bytecode.names(code, *bytecode.GLOBALS)) if n in scope}
        cells = list(self.narrowed(closure, whole).values())
        yield (
            code,
            function.__defaults__,
            function.__kwdefaults__,
            cells,
            self.narrowed(used, whole),
        )
        # For `helpers.scale(...)`, follow `scale` in the user's own module.
        modules = [v for v in (*used.values(), *closure.values()) if isinstance(v, ModuleType)]
        for name in sorted(bytecode.imports(code)):
            if module := self.imported(name, scope.get("__package__")):
                modules.append(module)
                yield from [module] * bool(whole & set(name.split(".")))
        for module in modules:
            if not self.is_library(module.__name__):
                members = {name: vars(module)[name] for name in attributes if name in vars(module)}
                yield self.narrowed(members, whole)
                inner = [v for v in members.values() if isinstance(v, ModuleType)]
                modules += [v for v in inner if v not in modules]
        if extras := {k: v for k, v in vars(function).items() if not k.startswith("__")}:
            yield self.attempt(extras)

    def library_function(self, function: FunctionType, closure: list[Any]) -> Iterator[Any]:
        yield frozen_name(function.__module__, function.__qualname__), function.__qualname__
        # A decorator such as @torch.no_grad() hides the real function here.
        yield getattr(function, "__wrapped__", None)
        plain = (*_ATOMS, FunctionType, tuple)
        yield [value for value in closure if isinstance(value, plain)]
        # One that a library made for the user holds the user's choices, beside its own caches.
        if "<locals>" in function.__qualname__ or not self.is_library(function.__module__ or ""):
            rest = [v for v in closure if not isinstance(v, (*plain, weakref.WeakKeyDictionary))]
            yield from [self.attempt(rest)] if rest else []

    def instance(self, thing: Any) -> Iterator[Any]:
        yield type(thing)
        hides_state = False
        if isinstance(thing, functools.partial):
            yield thing.func, thing.args, thing.keywords
        elif isinstance(thing, MethodType):
            yield thing.__func__, thing.__self__
        elif isinstance(thing, property):
            yield from [thing.fget, *filter(None, [thing.fset])]
        elif isinstance(thing, functools.cached_property):
            yield thing.func
        elif hasattr(thing, "__wrapped__") and callable(thing.__wrapped__):
            yield thing.__wrapped__
            hides_state = True
        elif isinstance(thing, logging.Logger):
            yield thing.name
        elif (
            inspect.isroutine(thing)
            or inspect.isdatadescriptor(thing)
            or isinstance(thing, np.ufunc)
        ):
            yield getattr(thing, "__name__", None)
            # A bound method such as `table.get` depends on the contents of its owner.
            owner, hides_state = getattr(thing, "__self__", None), True
            is_library = isinstance(owner, type) and not self.is_own(owner)
            if not (owner is None or isinstance(owner, ModuleType) or is_library):
                yield self.attempt(owner)
        else:
            try:
                reduced = thing.__reduce_ex__(4)
            except Exception as error:
                raise InputError(
                    f"Your code uses a {type(thing).__name__}, which cannot be copied ({error}), "
                    "so its results cannot be keyed. Create that object inside the function."
                ) from None
            yield reduced if isinstance(reduced, str) else reduced[1:3]
            if not isinstance(reduced, str):
                yield [list(items) for items in reduced[3:5] if items is not None]
            own = {name for kind in type(thing).__mro__ if self.is_own(kind) for name in vars(kind)}
            hides_state = bool(own & {"__getstate__", "__reduce__", "__reduce_ex__"})
        if hides_state and self.is_own(type(thing)):
            yield self.attempt(getattr(thing, "__dict__", None))

    def attempt(self, thing: Any) -> bytes:
        """The digest of something that may be beyond hashing, which then is a blind spot."""
        try:
            return self.digest(thing).encode()
        except (InputError, RecursionError):
            self.blind_spots.add("an object that cannot be copied")
            return b"unknown"

    def narrowed(self, values: dict[str, Any], whole: set[str]) -> dict[str, Any]:
        """A module counts with all its contents only if it is handed on `whole`."""
        values = dict(values)
        for name, value in values.items():
            is_own = isinstance(value, ModuleType) and not self.is_library(value.__name__)
            if is_own and name not in whole:
                self.by_name.append(ModuleType(value.__name__))
                values[name] = self.by_name[-1]
        return values

    def imported(self, name: str, package: str | None) -> ModuleType | None:
        """A module of the user's that a function imports for itself, perhaps only later."""
        if name.startswith("."):
            return importlib.import_module(name, package) if package else None
        top = name.partition(".")[0]
        if top not in sys.modules:
            spec = importlib.util.find_spec(top)
            if spec is None or spec.origin in ("built-in", "frozen") or _is_installed(spec.origin):
                return None
        elif self.is_library(top):
            return None
        return importlib.import_module(name)

    def is_own(self, kind: type) -> bool:
        package = kind.__module__.partition(".")[0]
        if package != "cl_core" and any(b.__module__.startswith("cl_core.") for b in kind.__mro__):
            self.plugins.add(package)
        return not self.is_library(package)

    def is_library(self, module: str) -> bool:
        package = module.partition(".")[0]
        if package == "cl_core" or package in sys.builtin_module_names:
            return True
        file = getattr(sys.modules.get(package), "__file__", None)
        return package not in ("__main__", *self.plugins) and _is_installed(file)


@functools.cache
def _is_installed(file: str | None) -> bool:
    """A cluster's modules and layered environments put libraries outside this Python's folders."""
    if file is None:
        return False
    path = Path(file).resolve()
    is_packaged = bool({"site-packages", "dist-packages"} & set(path.parts))
    return is_packaged or any(map(path.is_relative_to, _LIBRARY_FOLDERS))
