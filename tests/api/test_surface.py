"""The public surface is pinned in surface.txt. A released line there may gain an optional
parameter; any other change to one is a break, which CONTRIBUTING.md has rules for."""

import dataclasses
import importlib
import inspect
import re
from pathlib import Path

import click
import pytest

from opdock import settings
from opdock.backend import hookspecs, registry
from opdock.cli import COMMANDS, main
from opdock.compiler.advice import Advice
from opdock.ir import Limits, Operator
from opdock.runtime.plan import Plan, PlanStep
from support.command_line import command
from support.small_models import convolution

for dependency in "onnx", "opdock_cpu", "opdock_neon":
    pytest.importorskip(dependency)

ROOT = Path(__file__).parents[2]
PINNED = set(Path(__file__).with_name("surface.txt").read_text().splitlines())
MODULES = [
    "opdock",
    "opdock.ops",
    "opdock.rewrites",
    "opdock.sizes",
    "opdock.testing",
    "opdock.compat",
    "opdock.compat.litert",
    "opdock.compat.onnxruntime",
    "opdock.compat.onnx_backend",
    "opdock_cpu",
    "opdock_neon",
]
MADE_ONLY_BY_THE_CORE = {
    "CompiledModel",
    "Editor",
    "Environment",
    "IOBinding",
    "OrtValue",
    "TensorBuffer",
    "Model",
    "Node",
    "Operand",
    "Partition",
    "Size",
    "Stream",
    "SignatureRunner",
    "BackendRep",
}
KEYED_BY_DATA = {
    "allowances",
    "arena_bytes",
    "backends",
    "devices",
    "nodes",
    "operators",
    "outputs",
    "passed",
    "weight_bytes_by_type",
}


def exports():
    for name in MODULES:
        module = importlib.import_module(name)
        yield from ((name, export, getattr(module, export)) for export in module.__all__)


def parameters(function):
    """A signature without its annotations, which differ between Python versions."""
    signature = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return str(inspect.Signature([p for p in bare if p.name != "self"]))


def described(name, value):
    if inspect.isfunction(value) or inspect.ismethod(value):
        return name + parameters(value)
    if not inspect.isclass(value):
        return name
    if issubclass(value, Exception):
        return f"{name} < {', '.join(base.__name__ for base in value.__bases__)}"
    if issubclass(value, Operator):
        return f"{name}{parameters(value)} of {parameters(value.infer)}"
    own_init = value.__init__ if "__init__" in vars(value) else None
    constructor = value.__new__ if issubclass(value, tuple) else own_init
    is_own = inspect.isfunction(constructor) and not getattr(value, "_is_protocol", False)
    return name + parameters(value) if is_own and name not in MADE_ONLY_BY_THE_CORE else name


def python_names():
    yield from (f"{module}.{described(name, value)}" for module, name, value in exports())
    hooks = {name: value for name, value in vars(hookspecs).items() if name.startswith("opdock_")}
    yield from (f"hook {described(name, value)}" for name, value in hooks.items())


def members():
    """All of them. Only those that the docs describe are public, and pinned."""
    classes = [(f"{module}.{name}", x) for module, name, x in exports() if inspect.isclass(x)]
    for prefix, cls in [*classes, ("plan", Plan), ("step", PlanStep), ("advice", Advice)]:
        for name in {*dir(cls), *inspect.get_annotations(cls)}:
            value = getattr(cls, name, None)
            yield f"{prefix}.{described(name, value) if inspect.isroutine(value) else name}"


def flags():
    context = click.Context(main)
    commands = {f"opdock {name}": main.get_command(context, name) for name in COMMANDS}
    for name, definition in {"opdock": main, **commands}.items():
        options = [x for x in definition.params if isinstance(x, click.Option)]
        yield from (f"{name} {flag}" for option in options for flag in option.opts)


def settings_keys():
    yield from (f"config {key}" for key in settings._KEYS)
    yield from (f"config limits.{limit.name}" for limit in dataclasses.fields(Limits))
    yield from (f"variable {name}" for name in settings._VARIABLES)
    yield from (f"entry points {x}" for x in (registry.BACKENDS_GROUP, registry.REFERENCE_GROUP))


def json_fields(model, folder):
    def paths(value, path):
        if isinstance(value, dict) and value and path.rpartition(".")[2] not in KEYED_BY_DATA:
            return [x for key, item in value.items() for x in paths(item, f"{path}.{key}")]
        if isinstance(value, list) and value and isinstance(value[0], dict):
            return [x for item in value for x in paths(item, f"{path}[]")]
        return [path]

    on_cpu = [model, "--backends", "cpu"]
    for name, *arguments in (
        ["run", *on_cpu, "--random"],
        ["run", *on_cpu, "--random", "--top", 1],
        ["inspect", model],
        ["explain", *on_cpu],
        ["backends"],
        ["bench", *on_cpu, "--runs", 1, "--profile"],
        ["tune", *on_cpu, "-o", folder / "placement.toml"],
        ["conform", "cpu", "--ops", "Relu", "--effort", 0.1],
        ["diff", *on_cpu],
        ["coverage", model, "--backend", "cpu"],
    ):
        yield from paths(command(name, *arguments, "--json").json, f"json {name} ")


@pytest.fixture(scope="module")
def exposed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("surface")
    model = folder / "model.tflite"
    model.write_bytes(convolution(shape=(1, 1, 1, 3)))
    return {*python_names(), *flags(), *settings_keys(), *json_fields(model, folder)}


def test_nothing_pinned_is_gone_or_changed(exposed):
    assert sorted(PINNED - exposed - set(members())) == []


def test_whatever_is_exposed_is_pinned(exposed):
    assert sorted(exposed - PINNED) == []


def test_the_docs_name_every_export():
    pages = " ".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    words = set(re.findall(r"\w+", pages))
    assert [f"{module}.{name}" for module, name, _ in exports() if name not in words] == []
