"""Three runtimes behind one call: from a model and its inputs to a function that runs it.

Each is imported only when it is used, so that a process can be measured with one alone.
"""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from numpy.typing import NDArray

Arrays: TypeAlias = Sequence[NDArray[Any]]
Run: TypeAlias = Callable[[], object]


@dataclass(frozen=True)
class Runtime:
    name: str
    module: str
    distribution: str
    load: Callable[[Path, Arrays, int], Run]
    """Takes the number of threads last. What it gives goes from arrays in to arrays out."""


def _load_opdock(path: Path, arrays: Arrays, threads: int, **options: Any) -> Run:
    import opdock

    model = opdock.load(path, threads=threads, **options)
    return lambda: model.run(*arrays)


def litert_interpreter(source: Path | bytes, arrays: Arrays, threads: int) -> Any:
    """With XNNPACK, which is its default, and with `arrays` set as its inputs."""
    from ai_edge_litert.interpreter import Interpreter

    keyword = "model_content" if isinstance(source, bytes) else "model_path"
    interpreter = Interpreter(**{keyword: source}, num_threads=threads)
    inputs = list(zip(interpreter.get_input_details(), arrays, strict=True))
    for details, array in inputs:
        if tuple(details["shape"]) != array.shape:
            interpreter.resize_tensor_input(details["index"], array.shape)
    interpreter.allocate_tensors()
    for details, array in inputs:
        interpreter.set_tensor(details["index"], array)
    return interpreter


def _load_litert(path: Path, arrays: Arrays, threads: int) -> Run:
    interpreter = litert_interpreter(path, arrays, threads)
    indices = [details["index"] for details in interpreter.get_input_details()]
    inputs = list(zip(indices, arrays, strict=True))
    outputs = [details["index"] for details in interpreter.get_output_details()]

    def run() -> Arrays:
        for index, array in inputs:
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in outputs]

    return run


def onnxruntime_session(path: Path, threads: int) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3  # errors only
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def _load_onnxruntime(path: Path, arrays: Arrays, threads: int) -> Run:
    session = onnxruntime_session(path, threads)
    feed = {port.name: array for port, array in zip(session.get_inputs(), arrays, strict=True)}
    return lambda: session.run(None, feed)


os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

OPDOCK = Runtime("opdock", "opdock", "opdock", _load_opdock)
OPDOCK_IN_FLOAT16 = replace(
    OPDOCK, load=partial(_load_opdock, config={"backend": {"neon": {"precision": "float16"}}})
)
LITERT = Runtime("LiteRT", "ai_edge_litert.interpreter", "ai-edge-litert", _load_litert)
ONNXRUNTIME = Runtime("ONNX Runtime", "onnxruntime", "onnxruntime", _load_onnxruntime)
