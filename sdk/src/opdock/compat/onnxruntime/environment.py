"""ONNX Runtime's functions, which describe or set up the whole process."""

import opdock

__version__ = "1.32.0"
"""The release of ONNX Runtime whose API this follows, since programs compare it."""

PROVIDER = "CPUExecutionProvider"

seed: int | None = None


def set_seed(value: int, /) -> None:
    """Makes the random operators of later sessions repeat their draws from process to process."""
    global seed
    seed = value


def get_available_providers() -> list[str]:
    """The one provider that every script can fall back on. It stands for opdock's backends."""
    return [PROVIDER]


def get_all_providers() -> list[str]:
    return [PROVIDER]


def get_device() -> str:
    return "CPU"


def get_version_string() -> str:
    return __version__


def get_build_info() -> str:
    return f"opdock {opdock.__version__}, in the place of ONNX Runtime {__version__}"


def has_collective_ops() -> bool:
    return False


def set_default_logger_severity(level: int) -> None:
    """Without effect: opdock logs through `logging`."""


def set_default_logger_verbosity(level: int) -> None:
    """Without effect: opdock logs through `logging`."""


def set_global_thread_pool_sizes(intra_op_num_threads: int, inter_op_num_threads: int) -> None:
    """Without effect: opdock's settings give the number of threads."""


def disable_telemetry_events() -> None:
    """Without effect: opdock has no telemetry."""


def enable_telemetry_events() -> None:
    """Without effect: opdock has no telemetry."""


def preload_dlls(
    cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None
) -> None:
    """Without effect: a backend loads its own libraries."""
