"""From a TFLite or Circle file to a source model."""

import warnings
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from opdock.errors import UnsupportedError
from opdock.formats.edges import Edges
from opdock.formats.source import Signature, SourceModel, no_metadata
from opdock.formats.tflite.parse import parse
from opdock.formats.tflite.parsed import ParsedModel, SignatureDef, Subgraph, Tensor
from opdock.formats.tflite.wiring import Wiring
from opdock.ir import Layout, Limits, TensorSpec, UniqueNames

if TYPE_CHECKING:
    from opdock.formats.metadata import Metadata


def read_tflite(content: bytes, limits: Limits) -> SourceModel:
    parsed = parse(content, limits)
    wiring = Wiring(parsed, limits)

    def signature(ports: SignatureDef) -> Signature:
        read_metadata = partial(_metadata, content, parsed, ports, limits)
        return replace(_signature(wiring, ports), read_metadata=read_metadata)

    first = parsed.subgraphs[0]
    own_ports = SignatureDef(0, _named(first, first.inputs), _named(first, first.outputs))
    main = signature(own_ports)
    signatures = {}
    for name, ports in parsed.signatures.items():
        if _fits(ports, parsed):
            signatures[name] = signature(ports)
        else:  # tools that cut a graph leave its signatures as they were
            warnings.warn(f"ignored the signature {name!r}, which fits no graph", stacklevel=1)
    initial_state = None
    if variables := wiring.variables.values():
        graph = wiring.initial_state()
        specs = tuple(TensorSpec(x.name, None, x.first_value(limits).dtype) for x in variables)
        initial_state = Signature(graph, (), specs)
    if any(
        x.type == "STRING" for one in parsed.subgraphs if not one.is_numeric for x in one.tensors
    ):
        main = _with_edges(main, wiring, own_ports)
        signatures = {
            name: _with_edges(plain, wiring, parsed.signatures[name])
            for name, plain in signatures.items()
        }
    return SourceModel(
        "circle" if parsed.is_circle else "tflite",
        Layout.NHWC,
        main,
        signatures,
        initial_state,
        wiring.binder.foreign_ops,
        contents=(content,),
    )


def _metadata(
    content: bytes, parsed: ParsedModel, ports: SignatureDef, limits: Limits
) -> "Metadata":
    if (buffer := parsed.metadata.get("TFLITE_METADATA")) is None:
        return no_metadata()
    from opdock.formats.tflite.metadata import read_metadata  # which imports zipfile

    return read_metadata(buffer.tobytes(), content, parsed.subgraphs[ports.subgraph], ports, limits)


def _named(subgraph: Subgraph, indices: tuple[int, ...]) -> dict[str, int]:
    names = UniqueNames()
    return {names.claim(subgraph.names[index]): index for index in indices}


def _fits(ports: SignatureDef, parsed: ParsedModel) -> bool:
    if ports.subgraph >= len(parsed.subgraphs):
        return False
    subgraph, inputs = parsed.subgraphs[ports.subgraph], ports.inputs.values()
    has_inputs = len(inputs) == len(subgraph.inputs) and set(inputs) == set(subgraph.inputs)
    return has_inputs and subgraph.defined.issuperset(ports.outputs.values())


def _signature(wiring: Wiring, ports: SignatureDef) -> Signature:
    subgraph = wiring.parsed.subgraphs[ports.subgraph]
    inputs, outputs = tuple(ports.inputs.values()), tuple(ports.outputs.values())
    graph = wiring.outermost(ports.subgraph, inputs, outputs)
    for tensor in (subgraph.tensors[index] for index in inputs + outputs):
        # Where an operator reads it, the error that lists all such operators says more.
        if not tensor.is_supported and not wiring.binder.foreign_ops:
            raise UnsupportedError(f"tensor {tensor.name!r}: {tensor.type} is not supported")

    input_specs = tuple(subgraph.tensors[i].spec(name) for name, i in ports.inputs.items())
    output_specs = tuple(_output(subgraph.tensors[i], name) for name, i in ports.outputs.items())
    state = tuple(variable.name for variable in wiring.variables.values())
    shapes = tuple(subgraph.tensors[index].shape for index in inputs)
    return Signature(graph, input_specs, output_specs, state, shapes)


def _with_edges(signature: Signature, wiring: Wiring, ports: SignatureDef) -> Signature:
    """Call once every graph is wired, since they share their codes."""
    if any(x.tensor and x.tensor.type == "STRING" for x in wiring.variables.values()):
        raise UnsupportedError("variables that hold strings are not supported")
    subgraph = wiring.parsed.subgraphs[ports.subgraph]
    strings = [index for index, x in enumerate(subgraph.tensors) if x.type == "STRING"]
    edges = Edges(
        wiring.constants.strings.strings,
        tuple(name for name, i in ports.inputs.items() if subgraph.tensors[i].type == "STRING"),
        tuple(subgraph.names[index] for index in strings),
    )
    outputs = {name: subgraph.names[index] for name, index in ports.outputs.items()}
    return replace(signature, edges=edges.with_outputs(outputs))


def _output(tensor: Tensor, name: str) -> TensorSpec:
    return tensor.spec(name) if tensor.has_rank else replace(tensor.spec(name), shape=None)
