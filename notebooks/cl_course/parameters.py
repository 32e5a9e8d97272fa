"""papermill's parameters, checked against the notebook's own and given the right types.

Left alone, papermill only warns about a misspelt name, and passes `false` and `500,1000` as text.
"""

import ast
import re
from typing import Any

from cl_core._internal.errors import InputError, one_of, whole
from cl_core.cli.parser import value_of
from cl_core.settings import SETTINGS

_TYPES: dict[str, type] = {"bool": bool, "int": int, "float": float, "str": str}
_TRUTH = {"true": True, "yes": True, "on": True, "1": True}
_TRUTH |= {"false": False, "no": False, "off": False, "0": False}


def settle(namespace: dict[str, Any]) -> None:
    """Check and convert, in place, what was injected just before the cell that is running."""
    history = namespace.get("In", [])
    if len(history) >= 3 and history[-2].startswith("# Parameters\n"):
        types = declared(history[-3])
        for name in assigned(history[-2]):
            one_of("parameter", name, types)
            namespace[name] = convert(name, namespace[name], types[name])


def assigned(cell: str) -> list[str]:
    """The names that a cell gives values to."""
    nodes = ast.walk(ast.parse(cell))
    return [n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]


def declared(cell: str) -> dict[str, str]:
    """Each parameter's type: its annotation, or else that of its default."""
    types = {}
    for node in ast.parse(cell).body:
        if isinstance(node, ast.AnnAssign):
            types[ast.unparse(node.target)] = ast.unparse(node.annotation)
        elif isinstance(node, ast.Assign):
            types[ast.unparse(node.targets[0])] = _type_of(node.value)
    return types


def _type_of(default: ast.expr) -> str:
    if isinstance(default, ast.List) and default.elts:
        return f"list[{_type_of(default.elts[0])}]"
    default = default.operand if isinstance(default, ast.UnaryOp) else default
    return type(default.value).__name__ if isinstance(default, ast.Constant) else "object"


def convert(name: str, value: Any, kind: str) -> Any:
    """The `value` of the parameter `name` as the type `kind`, such as `list[int]`."""
    if kind.startswith("list["):
        if isinstance(value, str):
            items = split_list(value.strip().removeprefix("[").removesuffix("]"))
            value = [item.strip("'\"") for item in items]
        return [convert(name, item, kind[5:-1]) for item in _listed(value)]
    if kind not in _TYPES:
        return value
    try:
        if value is None or isinstance(value, list | dict):
            raise ValueError(value)
        if kind == "bool":
            return _TRUTH[str(value).strip().lower()]
        if kind == "int" and not isinstance(value, bool) and float(value).is_integer():
            return int(float(value))
        return _TYPES[kind](str(value))
    except (KeyError, ValueError):
        wanted = {"bool": "true or false", "int": "a whole number", "float": "a number"}
        raise InputError(
            f"The parameter {name} must be {wanted.get(kind, 'text')}, not {value!r}."
        ) from None


def changes_in(text: str) -> dict[str, Any]:
    """The settings in a `text` such as `lr=0.01,tasks=6,2,2`, each checked as far as it can be."""
    declared, changes = {each.name: each for each in SETTINGS}, {}
    for part in filter(None, re.split(r"[,;\s]+(?=[\w-]+\s*=)", text.strip(" ,;"))):
        name, sign, spelt = (word.strip(" '\"") for word in part.partition("="))
        if not (sign and spelt):
            raise InputError(f"Write settings as in lr=0.01,backbone=mlp, and not as {text!r}.")
        name = one_of("setting", name.replace("-", "_"), [*declared, "memory"])
        if name in changes:
            raise InputError(f"The settings give {name} twice.")
        if name in declared and isinstance(declared[name].default, bool):
            changes[name] = convert(name, spelt, "bool")
        else:
            changes[name] = None if spelt.lower() == "none" else value_of(spelt)
        check = declared[name].metadata["check"] if name in declared else whole
        if check and changes[name] is not None:
            check(name, changes[name])
    return changes


def split_list(text: str) -> list[str]:
    """Split at commas, except those between the brackets of a method's options."""
    return [item.strip() for item in re.split(r",(?![^(]*\))", text) if item.strip()]


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]
