"""Making a compiled file."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from opdock import ops
from opdock.backend.registry import Registry
from opdock.compiler.backends import why_unusable
from opdock.compiler.control import first_turn
from opdock.compiler.lower import Example
from opdock.compiler.pipeline import Compiler
from opdock.compiler.sections import cut
from opdock.errors import InputError, OpdockError, unknown_name
from opdock.files import whole_file
from opdock.formats.compiled.reader import read_compiled
from opdock.formats.compiled.writer import Variants, compiled_file
from opdock.formats.detect import read_model
from opdock.formats.file import ModelFile, ModelSource
from opdock.formats.source import Signature, SourceModel
from opdock.ir import Array, Graph, TensorSpec
from opdock.ir.sizes import Evaluation, Values
from opdock.runtime.default_shapes import default_shapes
from opdock.runtime.dispatch import example_runner
from opdock.runtime.inputs import checked_inputs, fits
from opdock.runtime.loaded import LoadedModel, naming
from opdock.runtime.locks import ForkSafeLock
from opdock.runtime.pattern import Pattern, declared_open
from opdock.runtime.routine import Planning
from opdock.runtime.variants import Search, filled
from opdock.settings import ConfigSource, Settings, resolve_settings

Inputs: TypeAlias = Mapping[str, Any]
"""For some of the inputs, by name: an array, or just its shape as a tuple."""


def compile(
    path_or_bytes: ModelSource,
    output: str | os.PathLike[str],
    backends: object = None,
    config: ConfigSource | None = None,
    examples: Iterable[Inputs] = (),
    signature: str | None = None,
) -> None:
    """Write a model as a file that `load` reads at once, with its backends' blobs in it.

    The file serves the `examples` of the named `signature`, and the likely inputs of all. An
    example maps the names of inputs to arrays, or just to their shapes as tuples.
    """
    settings = resolve_settings(backends, None, config)
    Compilation(ModelFile.open(path_or_bytes), settings).write(Path(output), examples, signature)


class Compilation:
    """No device is opened. What lowering must run, runs on the backends that have no blobs."""

    def __init__(self, file: ModelFile, settings: Settings) -> None:
        self._file, self._registry, self._package = file, Registry(), None
        with naming(file):
            self._source = source = read_model(file, settings.limits)
        if source.package_settings is not None:
            obstacle = cache(partial(why_unusable, settings, self._registry))
            self._package = source.package_settings(obstacle)
            settings = settings.over_package(self._package)
        self._settings = settings
        self._target = Compiler(source, settings, self._registry, offline=True)
        backends = self._target.backends.preferred
        own = [self._choice(x.id) for x in backends if not x.plugin.loads_blobs]
        on_host = replace(settings, backends=tuple(own) or None, op_rules={}, node_rules={})
        self.host = LoadedModel(file, source, on_host)
        self._run_graph = example_runner(Planning(self.host.compiler, ForkSafeLock()))

    def _choice(self, backend_id: str) -> object:
        given = (x for x in self._settings.backends or () if getattr(x, "id", x) == backend_id)
        return next(given, backend_id)

    def write(self, output: Path, examples: Iterable[Inputs], signature: str | None) -> None:
        source, chosen = self._source, self._source.signature(signature)
        if self._file.path and output.exists() and output.samefile(self._file.path):
            raise OpdockError(f"cannot write {output}: it is the model itself")
        given = {chosen: [self._arrays(chosen, example) for example in examples]}
        variants: dict[Signature, Variants] = {}
        with naming(self._file), self.host:
            for one in filter(
                None, [source.initial_state, source.main, *source.signatures.values()]
            ):
                if one not in variants:
                    variants[one] = self._variants(one, given.setdefault(one, []))
            content = b"".join(compiled_file(source, variants, self._package, {}))
            blobs = self._blobs(read_compiled(content, self._settings.limits), given)
            pieces = compiled_file(source, variants, self._package, blobs) if blobs else [content]
            with whole_file(output) as stream:
                stream.writelines(pieces)

    def _arrays(self, signature: Signature, example: Inputs) -> list[Array]:
        """An input that is not named has ones, and the sizes that others have under its names."""
        specs = {spec.name: spec for spec in signature.inputs}
        shapes = {}
        for name, value in example.items():
            if name not in specs:
                raise InputError(unknown_name("input", name, specs))
            shapes[name] = shape = value if type(value) is tuple else np.shape(value)
            if not (
                all(type(size) is int and size >= 0 for size in shape) and fits(specs[name], shape)
            ):
                raise InputError(f"the input {name!r} must be {specs[name]}, not {list(shape)}")
            nbytes = math.prod(shape) * specs[name].dtype.itemsize
            self._settings.limits.check("tensor_bytes", nbytes, f"the size of the input {name!r}")
        narrowed = _with_shapes(signature, shapes)
        ones = filled(signature, default_shapes(signature, narrowed, self._source.layout))
        strings = signature.edges.string_inputs if signature.edges else ()
        arrays = {x: y for x, y in example.items() if type(y) is not tuple and x not in strings}
        return checked_inputs(signature.inputs, [dict(zip(specs, ones, strict=True)) | arrays])

    def _variants(self, signature: Signature, examples: list[list[Array]]) -> Variants:
        """If there is no example, the first of the likely ones that fits is added to `examples`."""
        variables = self._variables(signature)
        search = Search(self._target, self._run_graph, signature, variables)
        for arrays in examples:
            search.add(arrays)
        stated = tuple(x.shape for x in examples[0]) if examples else signature.example_shapes
        guessed = None if examples else signature.guessed_shapes
        shapes = default_shapes(signature, signature.inputs, self._source.layout)
        default = filled(signature, shapes)
        search.guess(shapes)
        if not search.variants:
            search.add(default)  # which raises the reason
        search.suppose()
        if not examples:
            examples.append([*search.variants[0].example.arrays[: len(default)]])
            if (fitting := tuple(x.shape for x in examples[0])) != tuple(shapes):
                stated, guessed = None, fitting
        return Variants([variant.graph for variant in search.variants], stated, guessed)

    def _variables(self, signature: Signature) -> list[Array]:
        return self.host.first_values() if signature.state else []

    def _blobs(
        self, compiled: SourceModel, examples: Mapping[Signature, Sequence[Sequence[Array]]]
    ) -> dict[str, bytes]:
        """Those that a load of the file asks for. This also shows that every node has a backend."""
        source = self._source
        compiler = Compiler(compiled, self._settings, self._registry, offline=True)
        twins = {source.signatures[name]: twin for name, twin in compiled.signatures.items()}
        for signature, twin in (twins | {source.main: compiled.main}).items():
            for given in examples[signature]:
                arrays = [*given, *self._variables(signature)]
                pattern = Pattern(twin.graph, twin, arrays, declared_open(twin))
                example = Example(arrays, self._run_graph)
                lowered = compiler.lower(
                    twin.graph, pattern.inputs, pattern.sizes_of(arrays), example
                )
                _place(compiler, lowered.graph, lowered.sizes)
        return compiler.made_blobs


def _with_shapes(signature: Signature, shapes: Mapping[str, tuple[int, ...]]) -> list[TensorSpec]:
    names, specs = signature.size_names, signature.inputs
    named = {
        label: shapes[specs[at].name][axis]
        for (at, axis), label in names.items()
        if specs[at].name in shapes
    }

    def narrowed(at: int, spec: TensorSpec) -> TensorSpec:
        if spec.name in shapes or spec.shape is None:
            return replace(spec, shape=shapes.get(spec.name))
        sizes = (named.get(names.get((at, axis), ""), size) for axis, size in enumerate(spec.shape))
        return replace(spec, shape=tuple(sizes))

    return [narrowed(at, spec) for at, spec in enumerate(specs)]


def _place(compiler: Compiler, graph: Graph, sizes: Values, *, offers_control: bool = True) -> None:
    """Place what a run would, up to the first size that only a run can tell."""
    for part in cut(graph, at_control=not offers_control):
        node = next(iter(part.nodes), None) if isinstance(part, Graph) else part
        if not sizes.keys() >= set(getattr(node and node.attrs, "defines", ())):
            return
        if isinstance(part, Graph):
            own = {x: sizes[x] for x in part.symbols() & sizes.keys()}
            _, schedule = compiler.outline(part, own, offers_control=offers_control)
            for control in (task.placed[0].node for task in schedule.tasks if task.is_in_core):
                inside = first_turn(control, Evaluation(sizes))
                is_branch = isinstance(control.attrs, ops.If)
                for subgraph in control.attrs.subgraphs[: 2 if is_branch else 1]:
                    _place(compiler, subgraph, inside, offers_control=offers_control and is_branch)
