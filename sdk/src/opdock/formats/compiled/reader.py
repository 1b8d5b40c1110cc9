"""Reading a compiled file. Each part of its index is checked before it is first used."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from opdock.errors import ModelError
from opdock.formats.builder import Builder
from opdock.formats.compiled import schema
from opdock.formats.compiled.container import unframed
from opdock.formats.compiled.decoder import Decoder
from opdock.formats.compiled.replay import replay_first_fitting
from opdock.formats.compiled.scope import Scope, UnfitError
from opdock.formats.source import Obstacle, Signature, SourceGraph, SourceModel, SourceNode
from opdock.ir import Layout, Limits, Operand
from opdock.ops.checks import require

_Item = TypeVar("_Item")


def read_compiled(content: bytes, limits: Limits) -> SourceModel:
    with _checking():
        index, arrays = unframed(content)
        decoder = Decoder(arrays)
        model: schema.Model = decoder(schema.Model, index)
        signatures = [_signature(stored, model, decoder, limits) for stored in model.signatures]
        first_values, package = model.initial_state, model.package
        initial = _signature(first_values, model, decoder, limits) if first_values else None
        variables = tuple(spec.name for spec in initial.outputs) if initial else ()
        require(not (initial and (initial.inputs or initial.state)), "the first state has inputs")
        is_known = all(signature.state == variables for signature in signatures)
        require(is_known, "the variables are not those that have a first value")
        return SourceModel(
            f"compiled from {model.format.removeprefix('compiled from ')}",
            Layout(model.layout),
            signatures[0],
            {name: signatures[number] for name, number in model.signature_names.items()},
            initial,
            model.foreign_ops,
            keeps_nodes=True,
            package_settings=partial(_package_settings, package) if package else None,
            known_fingerprint=model.fingerprint,
            blobs={key: blob.data for key, blob in model.blobs.items()},
        )


@contextmanager
def _checking() -> Iterator[None]:
    try:
        yield
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        problem = f"{type(error).__name__}: {error}"
        raise ModelError(f"the compiled file is malformed ({problem})") from error


def _signature(
    stored: schema.Signature, model: schema.Model, decoder: Decoder, limits: Limits
) -> Signature:
    variants = _Decoded(stored.variants, partial(_variant, decoder, limits))
    first = variants[0]
    for spec in (*stored.inputs, *stored.outputs):
        limits.check("rank", len(spec.shape or ()), "a tensor's rank")
        is_valid = all(size is None or size >= 0 for size in spec.shape or ())
        require(is_valid, f"the tensor {spec.name!r} has a negative size")
        if spec.quantization is not None and spec.quantization.axis is None:
            spec.quantization.check((), spec.dtype)
    for shapes in (stored.example_shapes, stored.guessed_shapes):
        is_enough = shapes is None or len(shapes) == len(stored.inputs)
        require(is_enough, "the default shapes are not one for each input")
    inputs = (*(spec.name for spec in stored.inputs), *stored.state)
    outputs = (*(spec.name for spec in stored.outputs), *(f"{x}:next" for x in stored.state))

    def replay(
        variants: Sequence[schema.Graph], builder: Builder, given: Sequence[Operand]
    ) -> Mapping[str, Operand]:
        with _checking():
            try:
                results = replay_first_fitting(variants, decoder, Scope(model), builder, given)
            except UnfitError as error:
                raise ModelError(_advice(stored, given, str(error))) from None
            return dict(zip((*inputs, *outputs), (*given, *results), strict=True))

    def read_metadata() -> Any:
        from opdock.formats.metadata import Metadata

        with _checking():
            return decoder(Metadata, stored.metadata)

    listed = _Decoded(stored.operators, partial(_file_operator, decoder))
    ports = zip(inputs, first.inputs, strict=True)
    quantization = {name: port.quantization for name, port in ports if port.quantization}
    # To choose among variants may take a run of each, and the first is usually the one.
    likely = partial(replay, [first]) if len(variants) > 1 else None
    lowering = partial(replay, variants)
    graph = SourceGraph(inputs, listed, outputs, _constants(first), quantization, lowering, likely)
    signature = Signature(
        graph,
        stored.inputs,
        stored.outputs,
        stored.state,
        stored.example_shapes,
        read_metadata,
        stored.size_names,
        guessed_shapes=stored.guessed_shapes,
    )
    if stored.edges is None:
        return signature
    from opdock.formats.edges import Edges

    return replace(signature, edges=decoder(Edges, stored.edges))


class _Decoded(Sequence[_Item]):
    """A list of the index whose items are decoded on first use, since most runs need few."""

    def __init__(self, stored: Any, decode: Callable[[Any], _Item]) -> None:
        require(isinstance(stored, list), "the compiled file is malformed (a list is missing)")
        self._stored, self._decode = stored, decode
        self._items: dict[int, _Item] = {}

    def __len__(self) -> int:
        return len(self._stored)

    def __getitem__(self, position: Any) -> Any:
        if position not in self._items:
            stored = self._stored[position]
            with _checking():
                self._items[position] = self._decode(stored)
        return self._items[position]


def _variant(decoder: Decoder, limits: Limits, stored: Any) -> schema.Graph:
    graph: schema.Graph = decoder(schema.Graph, stored)
    _check_nesting([graph], limits, 0)
    return graph


def _file_operator(decoder: Decoder, stored: Any) -> SourceNode:
    operator = decoder(schema.FileOperator, stored)
    return SourceNode(operator.name, operator.op, (), (), _lowered_already, operator.position)


def _lowered_already(builder: Builder, inputs: Sequence[Any]) -> Sequence[Operand]:
    """The lowering of a node that is there only to be counted and named."""
    return ()


def _constants(first: schema.Graph) -> Mapping[str, Operand]:
    """For tools that sum up the weights."""
    graphs, found = [first], {}
    for graph in graphs:
        for node in graph.nodes:
            graphs += node.subgraphs
            for x in node.inputs:
                if isinstance(x, schema.Constant):
                    found[x.name] = Operand(
                        x.name, x.data.shape, x.data.dtype, x.quantization, x.data
                    )
    return found


def _check_nesting(graphs: Sequence[schema.Graph], limits: Limits, depth: int) -> None:
    for graph in graphs:
        limits.check("nesting", depth, "the nesting of branches and loops")
        for node in graph.nodes:
            _check_nesting(node.subgraphs, limits, depth + 1)


def _advice(stored: schema.Signature, given: Sequence[Operand], condition: str) -> str:
    """It names only those inputs whose sizes do not follow from others' by their names."""
    options, seen = [], set[object]()
    for position, (spec, x) in enumerate(zip(stored.inputs, given, strict=False)):
        declared = (None,) * x.rank if spec.shape is None else spec.shape
        places = [(position, axis) for axis, size in enumerate(declared) if size is None]
        names = {stored.size_names.get(place, place) for place in places}
        if spec.shape is None or not names <= seen:
            options.append(f"--shape {spec.name}={','.join(map(format, x.shape))}")
        seen |= names
    remedy = " ".join(options) + ", or with such inputs" if options else "such inputs"
    return (
        f"it was compiled only for inputs where {condition}; "
        f"for these, compile it again with {remedy}"
    )


def _package_settings(package: schema.Package, obstacle: Obstacle) -> dict[str, Any]:
    """Without the backends that cannot be used here."""

    def usable(rules: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
        kept = {key: [x for x in ids if not obstacle(x)] for key, ids in rules.items()}
        return {key: ids for key, ids in kept.items() if ids}

    table: dict[str, Any] = usable({"backends": package.backends})
    if package.threads is not None:
        table["threads"] = package.threads
    return table | {
        "placement": {"ops": usable(package.op_rules), "nodes": usable(package.node_rules)}
    }
