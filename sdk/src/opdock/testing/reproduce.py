"""A case as the source of a test that uses only the public API."""

import builtins
import keyword
import re
import textwrap
from collections.abc import Iterable, Iterator
from typing import Any

from opdock import ops
from opdock.backend.importable import importable_name
from opdock.ir import Array, Graph, Layout, Node, Operand
from opdock.settings import Settings
from opdock.testing.cases.sketch import Case
from opdock.testing.literals import array_literal, literal

_WIDTH = 96
_PLAIN_NAME = re.compile(r"[a-z][a-z0-9_]{0,24}")
_RESERVED = {"backend", "build", "check_graph", "graph", "np", "ops", "saved", *dir(builtins)}


class Reproduction:
    """A test of `case` on the backend object of `settings`, or else on `backend_id`."""

    def __init__(self, case: Case, backend_id: str, settings: Settings) -> None:
        self._graph = graph = case.graph
        self._backend_id = backend_id
        objects = (x for x in settings.backends or () if not isinstance(x, str))
        self._object = next(objects, None)
        self._settings = settings
        operands = [x for node in graph.nodes for x in (*node.inputs, *node.outputs) if x]
        self._variables: dict[str, str] = {}
        for operand in (*graph.inputs, *operands):
            self._variables.setdefault(operand.name, self._new_variable(operand.name))
        values = {x.name: array for x, array in zip(graph.inputs, case.arrays, strict=True)}
        values |= {x.name: x.data for x in operands if x.data is not None}
        self.arrays: dict[str, Array] = {self._variables[name]: x for name, x in values.items()}

    def source(self, title: str, *, saved: bool = False) -> str:
        """With `saved`, it reads `arrays` from the .npz file that has the name of its own file."""
        graph = self._graph
        if saved:
            lines = ["saved = np.load(__file__.removesuffix('.py') + '.npz')"]
            lines += [f"{name} = saved[{name!r}]" for name in self.arrays]
        else:
            lines = [f"{name} = {array_literal(array)}" for name, array in self.arrays.items()]
        lines += ["", f"def build(graph, {self._names(graph.inputs)}):"]
        lines += [f"    {self._statement(node)}" for node in graph.nodes]
        lines += [f"    return {self._names(graph.outputs)}", ""]
        lines.append(f"check_graph({', '.join(self._arguments())})")
        body = "\n".join(map(_wrapped, lines))

        used = [name for name in ("PermuteFactor", "Quantization") if f"{name}(" in body]
        imports = ["import numpy as np", "", f"from opdock import {', '.join([*used, 'ops'])}"]
        return self._test(title, [*imports, "from opdock.testing import check_graph"], body)

    def rerun(self, title: str, seed: int, effort: float) -> str:
        """A user cannot write a branch or a loop, so this lists it, and has the kit find it."""
        (node,) = self._graph.nodes
        lines = [f"# {name} = {array_literal(x)}" for name, x in self.arrays.items() if x.size == 1]
        lines += [f"# {line}" for line in _listing(self._graph)]
        arguments = [self._backend(), repr([node.op]), f"{seed=}, {effort=}", *self._options()]
        lines.append(f"assert_conforms({', '.join(arguments)})")
        body = textwrap.indent("\n".join(lines), "    ")
        return self._test(title, ["from opdock.testing import assert_conforms"], body)

    def _test(self, title: str, imports: list[str], body: str) -> str:
        if self._object is not None:
            imports.append(_import_of(self._object))
        name = re.sub(r"\W+", "_", f"{self._backend_id} {title}", flags=re.ASCII).lower()
        return "\n".join([*imports, "", "", f"def test_{name}():", body, ""])

    def _new_variable(self, name: str) -> str:
        taken = _RESERVED.union(self._variables.values())
        is_usable = _PLAIN_NAME.fullmatch(name) and not keyword.iskeyword(name)
        return name if is_usable and name not in taken else f"T{len(self._variables)}"

    def _names(self, operands: tuple[Operand, ...]) -> str:
        return ", ".join(self._variables[x.name] for x in operands)

    def _arguments(self) -> list[str]:
        graph = self._graph
        arguments = [self._backend(), "build", f"[{self._names(graph.inputs)}]"]
        if any(x.quantization for x in graph.inputs):
            arguments.append(f"quantizations={literal([x.quantization for x in graph.inputs])}")
        if graph.layout is not Layout.NHWC:
            arguments.append(f"layout={literal(graph.layout)}")
        return [*arguments, *self._options()]

    def _backend(self) -> str:
        return repr(self._backend_id) if self._object is None else "backend"

    def _options(self) -> list[str]:
        backend_id, arguments = self._backend_id, [f"threads={self._settings.thread_count}"]
        if options := self._settings.backend_options.get(backend_id):
            arguments.append(f"config={ {'backend': {backend_id: dict(options)}}!r}")
        return arguments

    def _statement(self, node: Node[Any]) -> str:
        inputs = list(node.inputs)
        while inputs and inputs[-1] is None:
            inputs.pop()
        arguments = [literal(node.attrs), *map(self._use, inputs)]
        quantizations = [y.quantization for y in node.outputs]
        is_single = len(quantizations) == 1
        is_implied = node.attrs.moves_data or isinstance(node.attrs, ops.Quantize | ops.Bitcast)
        if any(quantizations) and not is_implied:
            given = f"={literal(quantizations[0])}" if is_single else f"s={literal(quantizations)}"
            arguments.append(f"quantization{given}")
        method = "add" if is_single else "add_multiple"
        return f"{self._names(node.outputs)} = graph.{method}({', '.join(arguments)})"

    def _use(self, operand: Operand | None) -> str:
        if operand is None:
            return "None"
        variable = self._variables[operand.name]
        if operand.data is None:
            return variable
        if operand.quantization is None:
            return f"graph.constant({variable})"
        return f"graph.constant({variable}, quantization={literal(operand.quantization)})"


def _listing(graph: Graph) -> Iterator[str]:
    def names(operands: Iterable[Operand]) -> str:
        return ", ".join(x.name for x in operands)

    yield f"takes {', '.join(f'{x.name}: {x}' for x in graph.inputs)}"
    for node in graph.nodes:
        is_loop = isinstance(node.attrs, ops.While)
        options = f", carried={node.attrs.carried}, turns={node.attrs.turns}" if is_loop else ""
        yield f"{names(node.outputs)} = {node.op}({names(node.inputs)}{options})"
        for subgraph in node.attrs.subgraphs:
            yield from (f"    {line}" for line in _listing(subgraph))
    yield f"gives {names(graph.outputs)}"


def _import_of(backend: object) -> str:
    module, name = importable_name(backend) or ("__main__", "")
    if module == "__main__":
        return "# `backend` must be the backend's object."
    alias = "" if name == "backend" else " as backend"
    return f"from {module} import {name}{alias}"


def _wrapped(line: str) -> str:
    """Indent a statement, and break it after commas, which all lie inside brackets."""
    indent = " " * (len(line) - len(line.lstrip()) + 4)
    target, equals, expression = line.strip().rpartition(" = ")
    words = (target + equals).replace(" ", "\0") + re.sub(r"(?<!,) ", "\0", expression)
    if "(" not in expression or "config=" in line:
        return f"    {line}".rstrip()
    lines = textwrap.wrap(
        words,
        _WIDTH,
        initial_indent=indent,
        subsequent_indent=f"{indent}    ",
        break_long_words=False,
        break_on_hyphens=False,
    )
    return "\n".join(lines).replace("\0", " ")
