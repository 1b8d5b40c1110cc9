"""LiteRT's `Interpreter` and `SignatureRunner`."""

import enum
import os
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from opdock.compat.errors import CompatRuntimeError, CompatValueError
from opdock.compat.litert.details import Details, details_of
from opdock.compat.litert.tensors import Tensors
from opdock.compat.replacement import thread_count
from opdock.errors import ConfigError, ModelError, OpdockError, unknown_name
from opdock.formats.detect import read_model
from opdock.formats.file import ModelFile
from opdock.formats.magic import FLATBUFFER_IDENTIFIERS
from opdock.formats.tflite.parse import parse
from opdock.formats.tflite.parsed import SignatureDef
from opdock.ir import Array
from opdock.runtime.loaded import LoadedModel
from opdock.settings import resolve_settings

_NO_DELEGATES = "opdock has backends in place of delegates; choose them with OPDOCK_BACKENDS"


class OpResolverType(enum.Enum):
    """Accepted and without effect: opdock's settings choose the kernels."""

    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


class Delegate:
    def __init__(self, library: str, options: Mapping[str, str] | None = None) -> None:
        """Raise `ValueError`, as LiteRT does for a delegate that is not there."""
        raise CompatValueError(f"cannot load {library}: {_NO_DELEGATES}")


def load_delegate(library: str, options: Mapping[str, str] | None = None) -> Delegate:
    return Delegate(library, options)


class _Loan:
    """Lends an array's memory, and lives for as long as any view of that memory does."""

    def __init__(self, array: Array) -> None:
        self._array = array
        self.__array_interface__ = array.__array_interface__


class Interpreter:
    """Runs a TFLite or Circle file on the backends of opdock's settings. Use it from one thread."""

    def __init__(
        self,
        model_path: str | os.PathLike[str] | None = None,
        model_content: bytes | None = None,
        experimental_delegates: Sequence[object] | None = None,
        num_threads: int | None = None,
        experimental_op_resolver_type: object = OpResolverType.AUTO,
        experimental_preserve_all_tensors: bool = False,
        **experimental: object,
    ) -> None:
        for name in experimental:
            if not name.startswith("experimental_"):
                raise TypeError(f"Interpreter() got an unexpected keyword argument {name!r}")
        if experimental_delegates:
            raise CompatValueError(_NO_DELEGATES)
        if bool(model_path) == bool(model_content):
            raise CompatValueError("give one of `model_path` and `model_content`")
        try:
            settings = resolve_settings(threads=thread_count(num_threads))
            file = ModelFile.open(model_path or model_content or b"")
        except (ConfigError, ModelError) as error:
            raise CompatValueError(str(error)) from error
        try:
            source = read_model(file, settings.limits)
            if file.content[4:8] not in FLATBUFFER_IDENTIFIERS:
                raise ModelError("this is not a TFLite or Circle file; open it with opdock.load")
            self._parsed = parse(file.content, settings.limits)
            self._model = LoadedModel(file, source, settings)
        except OpdockError as error:
            raise CompatValueError(f"{file.name}: {error}") from error
        self._main = Tensors(self._model, self._parsed.subgraphs[0])
        self._callable = {0: self._main}
        self._loans: weakref.WeakSet[_Loan] = weakref.WeakSet()

    def allocate_tensors(self) -> None:
        self._require_no_views()
        self._main.allocate()

    def resize_tensor_input(
        self, input_index: int, tensor_size: Sequence[int] | Array, strict: bool = False
    ) -> None:
        self._require_no_views()
        sizes = np.array(tensor_size, np.int32)
        if sizes.ndim != 1:
            raise CompatValueError(f"a shape is a list of sizes, not {tensor_size!r}")
        self._main.resize(input_index, tuple(sizes.tolist()), strict=strict)

    def get_input_details(self) -> list[Details]:
        return list(map(self._main.details, self._parsed.subgraphs[0].inputs))

    def get_output_details(self) -> list[Details]:
        return list(map(self._main.details, self._parsed.subgraphs[0].outputs))

    def get_tensor_details(self, subgraph_index: int = 0) -> list[Details]:
        if not 0 <= subgraph_index < self.num_subgraphs():
            raise CompatValueError(f"there is no subgraph {subgraph_index}")
        tensors = self._parsed.subgraphs[subgraph_index].tensors
        if live := self._callable.get(subgraph_index):
            return list(map(live.details, range(len(tensors))))
        return [details_of(tensor, index, tensor.shape) for index, tensor in enumerate(tensors)]

    def num_subgraphs(self) -> int:
        return len(self._parsed.subgraphs)

    def set_tensor(self, tensor_index: int, value: Any) -> None:
        self._main.set(tensor_index, value)

    def get_tensor(self, tensor_index: int, subgraph_index: int = 0) -> Array:
        """A copy of the tensor's value."""
        if subgraph_index not in self._callable:
            raise CompatValueError(f"subgraph {subgraph_index} has not been run by a signature")
        return self._callable[subgraph_index].get(tensor_index).copy()

    def tensor(self, tensor_index: int) -> Callable[[], Array]:
        """A function that gives a view of the tensor. Let the view go before the next call."""

        def view() -> Array:
            loan = _Loan(self._main.writable(tensor_index))
            self._loans.add(loan)
            return np.asarray(loan)

        return view

    def invoke(self) -> None:
        self._require_no_views()
        self._main.invoke()

    def reset_all_variables(self) -> None:
        self._main.reset_variables()

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        return {
            key: {"inputs": sorted(ports.inputs), "outputs": sorted(ports.outputs)}
            for key, ports in self._parsed.signatures.items()
        }

    def get_signature_runner(self, signature_key: str | None = None) -> "SignatureRunner":
        signatures = self._parsed.signatures
        if signature_key is None:
            if len(signatures) != 1:
                raise CompatValueError(f"the model has {len(signatures)} signatures, so name one")
            (signature_key,) = signatures
        if signature_key not in signatures:
            raise CompatValueError(unknown_name("signature", signature_key, signatures))
        return SignatureRunner(self._tensors_of(signature_key), signatures[signature_key])

    def experimental_compress_quantization_zero_points(self) -> None:
        """Without effect: it saves memory that only LiteRT's tensors take."""

    def _tensors_of(self, signature_key: str) -> Tensors:
        ports = self._parsed.signatures[signature_key]
        if ports.subgraph not in self._callable:
            model = self._model.with_signature(signature_key)
            subgraph = self._parsed.subgraphs[ports.subgraph]
            self._callable[ports.subgraph] = Tensors(model, subgraph)
        return self._callable[ports.subgraph]

    def _require_no_views(self) -> None:
        if self._loans:
            raise CompatRuntimeError(
                "there is at least 1 reference to internal data: an array from tensor() is still "
                "held, and would go stale; keep the function, not the array"
            )


class InterpreterWithCustomOps(Interpreter):
    def __init__(
        self, custom_op_registerers: Sequence[object] | None = None, **options: Any
    ) -> None:
        if custom_op_registerers:
            raise CompatValueError("cannot register operators: in opdock, a backend defines them")
        super().__init__(**options)


class SignatureRunner:
    """Made by `Interpreter.get_signature_runner`. Calling it resizes, sets, invokes and gets."""

    def __init__(self, tensors: Tensors, ports: SignatureDef) -> None:
        self._tensors = tensors
        self._inputs = dict(sorted(ports.inputs.items()))
        self._outputs = dict(sorted(ports.outputs.items()))

    def __call__(self, /, **inputs: Any) -> dict[str, Array]:
        if inputs.keys() != self._inputs.keys():
            raise CompatValueError(f"the signature takes {list(self._inputs)}, not {list(inputs)}")
        tensors = self._tensors
        for name, index in self._inputs.items():
            tensors.resize(index, np.shape(inputs[name]), strict=False)
        tensors.allocate()
        for name, index in self._inputs.items():
            tensors.set(index, inputs[name])
        tensors.invoke()
        return {name: tensors.get(index).copy() for name, index in self._outputs.items()}

    def get_input_details(self) -> dict[str, Details]:
        return {name: self._tensors.details(index) for name, index in self._inputs.items()}

    def get_output_details(self) -> dict[str, Details]:
        return {name: self._tensors.details(index) for name, index in self._outputs.items()}
