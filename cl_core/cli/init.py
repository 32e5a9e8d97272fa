"""`cl-core init`: editable copies of the notebooks, with everything that they link to."""

import argparse

from cl_course import folder, notebooks


def main(options: argparse.Namespace) -> None:
    """Carry out the command."""
    made = sum(name.endswith(".ipynb") for name in folder.copy_to(options.folder))
    kept = len(notebooks.find([])) - made
    left = f", and left the {kept} that were there as they are" if kept else ""
    print(f"Copied {made} notebooks to {options.folder}{left}.")
    print("Start `jupyter lab` in that folder, and open 00_start_here.ipynb.")
    print("README.md has the reading order, and index.md the study's findings.")
