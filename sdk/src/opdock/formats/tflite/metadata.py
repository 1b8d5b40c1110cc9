"""A TFLite file's metadata: a FlatBuffer of its own, and label files in a zip at the end."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np

from opdock.errors import ModelError
from opdock.formats.archive import Zip
from opdock.formats.metadata import Metadata, TensorMetadata
from opdock.formats.tflite.flatbuffer import FlatBuffer, Schema, Table, TableVector
from opdock.formats.tflite.parsed import SignatureDef, Subgraph
from opdock.ir import Array, Limits
from opdock.ops.checks import require
from opdock.records import cached_property

_IDENTIFIER = b"M001"
_HIGHEST_RATE = 768_000
_MOST_CHANNELS = 1024

# Only as much of the published schema as is used. `-` stands for a field that is passed over.
_SCHEMA = Schema(
    tables={
        "ModelMetadata": "- - - subgraph_metadata:[SubGraphMetadata]",
        "SubGraphMetadata": """
            - - input_tensor_metadata:[TensorMetadata] output_tensor_metadata:[TensorMetadata]
        """,
        "TensorMetadata": """
            - - - content:Content process_units:[ProcessUnit] - associated_files:[AssociatedFile]
        """,
        "Content": "content_properties:ContentProperties",
        "AudioProperties": "sample_rate:uint channels:uint",
        "ProcessUnit": "options:ProcessUnitOptions",
        "NormalizationOptions": "mean:[float] std:[float]",
        "AssociatedFile": "name:string - type:AssociatedFileType",
    },
    enums={"AssociatedFileType": "byte UNKNOWN TENSOR_AXIS_LABELS=2 TENSOR_VALUE_LABELS"},
    unions={
        "ContentProperties": "NONE AudioProperties=4",
        "ProcessUnitOptions": "NONE NormalizationOptions",
    },
)


def read_metadata(
    buffer: bytes, content: bytes, subgraph: Subgraph, ports: SignatureDef, limits: Limits
) -> Metadata:
    """That of one signature, from the metadata's `buffer` and the whole file's `content`.

    A model runs without it, so damage is only a warning.
    """
    try:
        require(buffer[4:8] == _IDENTIFIER, "it is not of version 1")
        with closing(FlatBuffer(buffer, _SCHEMA)) as file:
            described = file.root("ModelMetadata").subgraph_metadata.each("subgraph", lambda x: x)
            if ports.subgraph >= len(described):
                return Metadata()
            own, reader = described[ports.subgraph], _TensorReader(content, limits)
            return Metadata(
                reader.by_name("input", own.input_tensor_metadata, subgraph.inputs, ports.inputs),
                reader.by_name(
                    "output", own.output_tensor_metadata, subgraph.outputs, ports.outputs
                ),
            )
    except ModelError as error:
        warnings.warn(f"ignored the model's metadata: {error}", stacklevel=1)
        return Metadata()


class _TensorReader:
    def __init__(self, content: bytes, limits: Limits) -> None:
        self._content = content
        self._limits = limits
        self._label_files: dict[str | None, str | None] = {}

    def by_name(
        self, role: str, described: TableVector, order: Sequence[int], ports: Mapping[str, int]
    ) -> dict[str, TensorMetadata]:
        """`described` follows the subgraph's `order` of tensors, which a signature need not."""
        require(len(described) in (0, len(order)), f"it describes {len(described)} {role}(s)")
        by_index = dict(zip(order, described.each(role, self._tensor), strict=False))
        return {name: by_index[index] for name, index in ports.items() if index in by_index}

    def _tensor(self, tensor: Table) -> TensorMetadata:
        files = tensor.associated_files.each("file", lambda file: (file.type, file.name))
        names = dict(reversed(files))  # The first of a type counts; the others are translations.
        stated = TensorMetadata(
            axis_labels=self._labels(names.get("TENSOR_AXIS_LABELS")),
            value_labels=self._labels(names.get("TENSOR_VALUE_LABELS")),
        )
        if tensor.content and (audio := tensor.content.content_properties):
            require(audio.sample_rate <= _HIGHEST_RATE, f"its rate is {audio.sample_rate:,} Hz")
            require(audio.channels <= _MOST_CHANNELS, f"it has {audio.channels:,} channels")
            rate, channels = audio.sample_rate or None, audio.channels or None
            stated = replace(stated, sample_rate=rate, channels=channels)
        for scaling in filter(None, tensor.process_units.each("unit", lambda unit: unit.options)):
            is_usable = np.isfinite([*scaling.mean, *scaling.std]).all() and scaling.std.all()
            require(is_usable, "its normalization divides by 0 or is not finite")
            stated = replace(stated, mean=_decimals(scaling.mean), std=_decimals(scaling.std))
        return stated

    @cached_property
    def _zip(self) -> Zip:
        return Zip(self._content, self._limits)

    def _labels(self, name: str | None) -> str | None:
        if name is not None and name not in self._label_files:
            self._label_files[name] = self._read_labels(name)
        return self._label_files.get(name)

    def _read_labels(self, name: str) -> str | None:
        try:
            if (text := self._zip.read(name)) is not None:
                return text.decode("utf-8-sig", errors="replace")
            problem = "the file does not hold them"
        except ModelError as error:
            problem = str(error)
        warnings.warn(f"ignored the model's labels {name!r}: {problem}", stacklevel=1)
        return None


def _decimals(values: Array) -> tuple[float, ...] | None:
    """As they were written: 0.1, and not the float32 nearest to it."""
    return tuple(float(str(value)) for value in values) or None
