"""The names by which our modules count in the key of a user's method that calls them.

When you move a function that training code may call, give it an entry, and those keys stay as
they are. Never change an entry.
"""

#: Today's module, or one name in it, and what keys call that module. Both are below `cl_core`.
FROZEN = {
    "_internal.devices": "devices",
    "_internal.errors": "errors",
    "_internal.seeding": "seeding",
    "adapters.backbones": "backbones",
    "correction": "methods.correction",
    "correction:Correction": "obc",
    "correction:MemoryView": "obc",
    "corrections.aobc": "aobc",
    "corrections.bc:BC": "obc",
    "corrections.ncm:NCM": "obc",
    "corrections.no_surrogate": "methods.no_surrogate",
    "data.augment": "augment",
    "method": "methods.base",
    "methods.shared.averaging": "averaging",
    "methods.shared.distilling": "methods.distilling",
    "methods.shared.gradients": "methods.gradients",
    "methods.shared.heads": "methods.heads",
    "methods.shared.lookahead": "methods.lookahead",
    "methods.shared.losses": "methods.losses",
    "models:linear": "obc",
    "settings:Training": "state",
    "streams.orders": "data.orders",
    "streams.task_free": "schedules",
}


def frozen_name(module: str, qualified_name: str = "") -> str:
    """What keys call a `module`, or the module of the function with that `qualified_name`."""
    if not (module or "").startswith("cl_core."):
        return module
    path, name = module.removeprefix("cl_core."), qualified_name.partition(".")[0]
    return f"cl_core.{FROZEN.get(f'{path}:{name}') or FROZEN.get(path, path)}"
