"""A loaded model."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self

from opdock.formats.file import ModelFile, ModelSource
from opdock.ir import Array, TensorSpec
from opdock.runtime.loaded import LoadedModel
from opdock.settings import ConfigSource, Settings, resolve_settings

if TYPE_CHECKING:
    from opdock.runtime.plan import Plan
    from opdock.runtime.stream import Stream


def load(
    path_or_bytes: ModelSource,
    backends: object = None,
    threads: int | None = None,
    config: ConfigSource | None = None,
) -> Model:
    """Read a model and plan it.

    `backends` holds ids or backend objects in order of preference, and `config` is a TOML file
    or a mapping like one. What is left as `None` comes from the settings.
    """
    settings = resolve_settings(backends, threads, config)
    return _open(ModelFile.open(path_or_bytes), settings)


def _open(file: ModelFile, settings: Settings, signature: str | None = None) -> Model:
    return Model(LoadedModel.open(file, settings, signature))


class Model:
    """Made by `opdock.load`. Any number of threads may run it at once."""

    def __init__(self, loaded: LoadedModel) -> None:
        self._loaded = loaded
        self._signature = loaded.signature
        self._run = loaded.caller()
        self._output_names = [spec.name for spec in loaded.signature.outputs]

    @property
    def inputs(self) -> tuple[TensorSpec, ...]:
        return self._signature.caller_inputs

    @property
    def outputs(self) -> tuple[TensorSpec, ...]:
        return self._signature.caller_outputs

    @property
    def signatures(self) -> tuple[str, ...]:
        """The names that `signature` takes."""
        return tuple(self._loaded.source.signatures)

    @property
    def plan(self) -> Plan:
        """The plan of the latest run. Before any, open sizes take likely values."""
        return self._loaded.latest_plan()

    def run(self, *inputs: Any, outputs: Iterable[str] | None = None) -> dict[str, Array]:
        """Run on arrays in the order of `inputs`, or on one mapping from names to arrays.

        `outputs` names the tensors to give instead of the model's own: any in the file will do.
        """
        if outputs is None:
            return dict(zip(self._output_names, self._run(inputs)))  # noqa: B905 (slow)
        names = [outputs] if isinstance(outputs, str) else list(outputs)
        return dict(zip(names, self._run(inputs, tensors=names), strict=True))

    def stream(self, carry: Mapping[str, str] | None = None) -> Stream:
        """A series of runs with a state of its own.

        `carry` maps outputs to the inputs that they become in the next run, with `*` for any text.
        """
        from opdock.runtime.stream import Stream

        self._loaded.require_open()
        return Stream(self._loaded, {} if carry is None else carry)

    def signature(self, name: str) -> Model:
        """The model as a named signature calls it. The two share weights and state."""
        return Model(self._loaded.with_signature(name).planned())

    def reset(self) -> None:
        """Put the state (recurrent cells, variables) back to what it was at load."""
        self._loaded.state.reset()

    def close(self) -> None:
        """Release plans, arenas and devices, for every signature and stream."""
        self._loaded.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        loaded = self._loaded
        loaded.require_open()
        return _open, (loaded.file, loaded.settings, loaded.signature_name)

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(map(str, specs)) for specs in (self.inputs, self.outputs))
        return f"<opdock.Model {self._loaded.file.name}: {inputs} -> {outputs}>"
