"""Importing this makes the modules beside it win, wherever on the path the real ones are."""

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

FOLDER = os.path.dirname(__file__)  # noqa: PTH120 - pathlib would slow every start


class _Finder:
    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return None if path or name == "sitecustomize" else PathFinder.find_spec(name, [FOLDER])


sys.meta_path.insert(0, _Finder())
