"""`cl-core init`: editable copies of the notebooks, with everything that they link to."""

import argparse

from cl_core._internal.files import atomically
from cl_course import course, notebooks


def main(options: argparse.Namespace) -> None:
    """Carry out the command."""
    made, kept = notebooks.copy_to(options.folder)
    for name, content in course.pages().items():
        if not (options.folder / name).exists():
            with atomically(options.folder / name) as file:
                file.write(content)
    left = f", and left the {len(kept)} that were there as they are" if kept else ""
    print(f"Copied {len(made)} notebooks to {options.folder}{left}.")
    print("Start `jupyter lab` in that folder, and open 00_start_here.ipynb.")
    print("The study's findings are in index.md.")
