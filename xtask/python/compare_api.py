"""Fails if the Python package has lost a public name, or changed a signature so that a call may break."""

import argparse
import sys
from pathlib import Path

import griffe


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("old", type=Path, help="the folder that holds the earlier package")
    parser.add_argument("new", type=Path)
    arguments = parser.parse_args()
    # Without inspection the native module is read from its stub, so nothing need be built.
    old, new = (
        griffe.load("sardonyx", search_paths=[folder], try_relative_path=False, allow_inspection=False)
        for folder in (arguments.old, arguments.new)
    )
    if breakages := [breakage.explain() for breakage in griffe.find_breaking_changes(old, new)]:
        sys.exit("\n".join(breakages))
    print("the Python package keeps its names and signatures")


if __name__ == "__main__":
    main()
