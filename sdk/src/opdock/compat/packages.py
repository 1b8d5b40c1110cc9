"""Filling the modules of `site`, so that each looks like the package whose name it has."""

import sys
from collections.abc import Mapping
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

from opdock.compat.replacement import SITE


def impersonate(name: str, contents: Mapping[str, Mapping[str, object]]) -> None:
    """Make the module `name` a package. `contents` has the names of each module, parents first.

    The real package, if it is installed, still supplies the other submodules, such as its tools.
    """
    real = PathFinder.find_spec(name, [place for place in sys.path if place != str(SITE)])
    folders = real.submodule_search_locations if real else None
    sys.modules[name].__path__ = list(folders or ())
    for full_name, members in contents.items():
        parent, _, child = full_name.rpartition(".")
        if parent:
            module = sys.modules[full_name] = ModuleType(full_name)
            module.__spec__, module.__path__ = ModuleSpec(full_name, None), []
            setattr(sys.modules[parent], child, module)
        vars(sys.modules[full_name]).update(members)


def exports(module: ModuleType) -> dict[str, object]:
    return {name: getattr(module, name) for name in module.__all__}
