"""Putting opdock in the place of other runtimes, for a whole program and its child processes.

The folder `site` holds a module under the name of each runtime, and goes first on the module path,
here and in PYTHONPATH. So nothing is imported until the program asks, and the replacement reaches
every child that inherits the environment. A program's own folder comes before PYTHONPATH and may
hold a real runtime, so `sitecustomize` there adds a finder that is asked before the path is. The
folder also has distribution metadata, where libraries look to see whether a runtime is installed.
"""

import os
import sys
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path

from opdock.errors import ConfigError

SITE = Path(__file__).with_name("site")
RUNTIMES = ("ai_edge_litert", "onnxruntime", "tflite_runtime")

_IMPOSED_THREADS = "OPDOCK_EXEC_THREADS"


def replace_runtimes(
    backends: str | Iterable[str] | None = None,
    threads: int | None = None,
    config: str | os.PathLike[str] | None = None,
) -> None:
    """From now on, importing ONNX Runtime or LiteRT gives opdock, in child processes too.

    The arguments become the settings of every model, and `threads` wins over the program's own.
    """
    for name in RUNTIMES:
        origin = getattr(sys.modules.get(name), "__file__", None)
        if origin and Path(origin).parent != SITE:
            raise ConfigError(f"{name} is imported already; call replace_runtimes() before that")
    if (backends, threads, config) != (None, None, None):
        os.environ.update(_variables(backends, threads, config))
    inherited = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    others = inherited if any(inherited) else []
    os.environ["PYTHONPATH"] = os.pathsep.join(dict.fromkeys([str(SITE), *others]))
    sys.path[:] = [str(SITE), *(place for place in sys.path if place != str(SITE))]
    import_module("_opdock_finder")


def thread_count(requested: int | None) -> int | None:
    """What to load a model with, when a program asks for `requested` threads."""
    return None if os.environ.get(_IMPOSED_THREADS) else requested


def _variables(
    backends: str | Iterable[str] | None, threads: int | None, config: str | os.PathLike[str] | None
) -> dict[str, str]:
    """The settings as variables. They are checked here, where no program can swallow the error."""
    from opdock.backend.registry import Registry
    from opdock.settings import resolve_settings

    if not isinstance(config, str | os.PathLike | None):
        raise ConfigError("config must be a file, so that child processes can read it")
    settings = resolve_settings(backends, threads, config)
    for backend in settings.backends or ():
        if not isinstance(backend, str):
            raise ConfigError("backends must be ids, so that child processes can find them")
        Registry().check_known(backend)
    variables = {}
    if backends is not None:
        variables["OPDOCK_BACKENDS"] = ",".join(map(str, settings.backends or ()))
    if threads is not None:
        variables |= {"OPDOCK_THREADS": str(settings.threads), _IMPOSED_THREADS: "1"}
    if config is not None:
        variables["OPDOCK_CONFIG"] = str(Path(config).absolute())
    return variables
