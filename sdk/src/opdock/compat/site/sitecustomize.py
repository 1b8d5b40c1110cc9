"""Python runs this as it starts. A child may be a Python without opdock, so none is imported."""

import sys
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import module_from_spec

_FOLDER = import_module("_opdock_finder").FOLDER

# This file hides any other of its name, which must still run.
_others = [place for place in sys.path if place != _FOLDER]
if (_spec := PathFinder.find_spec(__name__, _others)) and _spec.loader:
    sys.modules[__name__] = module_from_spec(_spec)
    _spec.loader.exec_module(sys.modules[__name__])
