"""Models written as Python functions."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opdock.formats.builder import Builder, BuildSetup
from opdock.formats.file import ModelFile
from opdock.formats.source import Signature, SourceGraph, SourceModel, SourceNode
from opdock.ir import Array, Layout, Operand, TensorSpec, as_list
from opdock.runtime.default_shapes import is_open
from opdock.runtime.loaded import LoadedModel
from opdock.runtime.model import Model
from opdock.settings import ConfigSource, resolve_settings


def load_graph(
    build: Callable[..., Operand | Sequence[Operand]],
    inputs: Sequence[TensorSpec | Array],
    backends: object = None,
    threads: int | None = None,
    config: ConfigSource | None = None,
    *,
    layout: Layout | str = Layout.NHWC,
    rewrite: bool = False,
) -> Model:
    """Load the model that `build(graph, *operands)` writes, as `opdock.load` loads a file.

    `graph.add(attrs, *operands, quantization=None)` adds a node and gives its output, and
    `graph.constant(values, dtype=None, quantization=None)` makes a constant. An array among
    `inputs` stands for an input of its shape and type. Backends get the nodes as they are written,
    unless `rewrite` asks for the rewrites that a file's nodes go through.
    """
    specs = tuple(
        TensorSpec(given.name, given.shape, np.dtype(given.dtype), given.quantization)
        if isinstance(given, TensorSpec)
        else TensorSpec(f"input{position}", given.shape, given.dtype)
        for position, given in enumerate(inputs)
    )

    def lowering(builder: Builder, operands: Sequence[Any]) -> Sequence[Operand]:
        return as_list(build(builder, *operands))

    # A trial shows what the outputs are.
    trial = Builder(BuildSetup(Layout(layout)))
    results = lowering(trial, [trial.operand(_example(spec)) for spec in specs])
    any_open = any(map(is_open, specs))
    outputs = tuple(
        TensorSpec(f"output{position}", None if any_open else y.shape, y.dtype, y.quantization)
        for position, y in enumerate(results)
    )

    input_names = tuple(spec.name for spec in specs)
    output_names = tuple(spec.name for spec in outputs)
    graph = SourceGraph(
        input_names,
        (SourceNode("node", "graph", input_names, output_names, lowering),),
        output_names,
        quantization={spec.name: spec.quantization for spec in specs if spec.quantization},
    )
    signature = Signature(graph, specs, outputs)
    source = SourceModel("python", Layout(layout), signature, keeps_nodes=not rewrite)
    settings = resolve_settings(backends, threads, config)
    return Model(LoadedModel(ModelFile("the graph", b""), source, settings).planned())


def _example(spec: TensorSpec) -> Operand:
    shape = tuple(1 if size is None else size for size in spec.shape or ())
    return Operand(spec.name, shape, spec.dtype, spec.quantization)
