"""The `cl-core` command. Each of the library's commands is a file here, with a function `main`."""

import io
import sys
import warnings
from collections.abc import Sequence
from pkgutil import resolve_name

from cl_core._internal.errors import InputError, StudyError
from cl_core.cli.parser import make_parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run `cl-core` with these `arguments`, or the process's own, and return its exit status."""
    options = make_parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a console that lacks a character is no error
        sys.stdout.reconfigure(errors="replace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            resolve_name(options.command)(options)
    except (StudyError, OSError) as error:
        print(f"cl-core: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("\ncl-core: Interrupted. The same command goes on from here.", file=sys.stderr)
        return 130
    return 0


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"cl-core: Warning: {message}", file=sys.stderr)
