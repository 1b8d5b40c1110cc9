"""`InferenceSession`."""

import os
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from opdock.compat.errors import CompatValueError
from opdock.compat.onnxruntime import environment, errors
from opdock.compat.onnxruntime.binding import IOBinding
from opdock.compat.onnxruntime.header import ModelMetadata, NodeArg
from opdock.compat.onnxruntime.loading import load_feeding, open_file, save_copy, translated
from opdock.compat.onnxruntime.options import RunOptions, SessionOptions
from opdock.compat.onnxruntime.values import OrtValue
from opdock.compat.replacement import thread_count
from opdock.errors import (
    BackendError,
    InputError,
    ModelError,
    OpdockError,
    unknown_name,
)
from opdock.formats.file import ModelSource
from opdock.interrupt import INTERRUPT
from opdock.ir import Array
from opdock.runtime.loaded import LoadedModel
from opdock.runtime.model import Model

_MODELS_KEPT = 4


class InferenceSession:
    """Runs a model on the backends of opdock's settings, whichever `providers` are named."""

    def __init__(
        self,
        path_or_bytes: ModelSource,
        sess_options: SessionOptions | None = None,
        providers: Sequence[object] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **unused: object,
    ) -> None:
        self._options = options = sess_options or SessionOptions()
        # Libraries read these two private members to find the model again.
        is_path = isinstance(path_or_bytes, str | os.PathLike)
        self._model_path = str(path_or_bytes) if is_path else None
        self._model_bytes = None if is_path else path_or_bytes

        file, self._header = open_file(path_or_bytes, options)
        requested = options.intra_op_num_threads
        threads = thread_count(requested if requested > 0 else None)
        self._load_feeding = lru_cache(_MODELS_KEPT)(partial(load_feeding, file, threads))
        self._loaded = self._load_feeding(frozenset())
        self._model = Model(self._loaded)
        self._input_names = {spec.name for spec in self._model.inputs}
        self._output_names = [spec.name for spec in self._model.outputs]
        self._lists = [name for name in self._output_names if self._header.is_sequence(name)]
        self._has_fixed_sizes = bool(options._sizes_by_name or options._sizes_by_denotation)
        if options.optimized_model_filepath:
            save_copy(file, Path(options.optimized_model_filepath))
        if options.enable_profiling:
            warnings.warn("no profile is written; see `opdock bench --trace`", stacklevel=2)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Array]:
        """The named outputs, or all of them."""
        feed = {
            name: value.numpy() if isinstance(value, OrtValue) else value
            for name, value in input_feed.items()
            if value is not None
        }
        model = self._model
        if feed.keys() != self._input_names:
            model = Model(self._loaded_for(feed))
        self._check(model, output_names or (), feed)
        _require_not_terminated(run_options)
        try:
            results = model.run(feed) if run_options is None else _run(model, feed, run_options)
        except InputError as error:
            raise errors.InvalidArgument(str(error)) from error
        except (BackendError, ModelError) as error:
            _require_not_terminated(run_options)
            raise translated(error, errors.Fail) from error
        _require_not_terminated(run_options)
        for name in self._lists:
            results[name] = results[name].tolist()
        return [results[name] for name in output_names or self._output_names]

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return list(map(OrtValue, self.run(output_names, input_dict_ort_values, run_options)))

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Array], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """On another thread, `callback` gets the outputs, `user_data` and any error's message."""

        def run_and_report() -> None:
            try:
                outputs, problem = self.run(output_names, feed, run_options), ""
            except OpdockError as error:
                outputs, problem = [], str(error)
            callback(outputs, user_data, problem)

        feed = dict(input_feed)
        threading.Thread(target=run_and_report).start()

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        iobinding._run(run_options)

    def get_inputs(self) -> list[NodeArg]:
        return list(map(self._header.node_arg, self._model.inputs))

    def get_outputs(self) -> list[NodeArg]:
        return list(map(self._header.node_arg, self._model.outputs))

    def get_overridable_initializers(self) -> list[NodeArg]:
        return self._header.overridable_args()

    def get_modelmeta(self) -> ModelMetadata:
        return self._header.metadata

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return [environment.PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {environment.PROVIDER: {}}

    def set_providers(self, providers: object = None, provider_options: object = None) -> None:
        """Without effect: opdock's settings choose the backends."""

    def disable_fallback(self) -> None:
        """Without effect: opdock never changes backends after a failure."""

    def enable_fallback(self) -> None:
        """Without effect: opdock never changes backends after a failure."""

    def end_profiling(self) -> str:
        """The name of the profile, which is empty since there is none."""
        return ""

    def _loaded_for(self, feed: Mapping[str, Any]) -> LoadedModel:
        """An initializer is a constant, so feeding one takes a model in which it is an input."""
        if missing := [spec.name for spec in self._model.inputs if spec.name not in feed]:
            raise CompatValueError(f"the inputs {missing} are missing from {list(feed)}")
        return self._load_feeding(frozenset(feed.keys() & self._header.overridable.keys()))

    def _check(self, model: Model, output_names: Sequence[str], feed: Mapping[str, Any]) -> None:
        """What ONNX Runtime refuses, and `Model.run` would not."""
        for name in output_names:
            if name not in self._output_names:
                raise errors.InvalidArgument(unknown_name("output", name, self._output_names))
        for spec in model.inputs:
            name, value = spec.name, feed[spec.name]
            is_typed = isinstance(value, np.ndarray) and spec.dtype.kind != "O"
            if is_typed and value.dtype.newbyteorder("=") != spec.dtype:
                problem = f"the input {name!r} must be {spec.dtype}, not {value.dtype}"
                raise errors.InvalidArgument(problem)
            if self._has_fixed_sizes:
                wanted, given = self._header.shapes[name], list(np.shape(value))
                if any(isinstance(x, int) and x != y for x, y in zip(wanted, given, strict=False)):
                    raise errors.InvalidArgument(f"the input {name!r} is {wanted}, not {given}")


def _run(model: Model, feed: Mapping[str, Any], options: RunOptions) -> dict[str, Array]:
    token = INTERRUPT.set(partial(_require_not_terminated, options))
    try:
        return model.run(feed)
    finally:
        INTERRUPT.reset(token)


def _require_not_terminated(options: RunOptions | None) -> None:
    if options is not None and options.terminate:
        raise errors.Fail("Exiting due to terminate flag being set to true.")  # programs match it
