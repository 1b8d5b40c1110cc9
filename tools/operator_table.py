"""Writes docs/operators.md from the code. Run it when a kernel or a lowering is added.

The column of a backend that is not installed is kept as it is.
"""

import textwrap
from collections.abc import Collection
from pathlib import Path

from opdock.backend.registry import Registry
from opdock.formats.tflite.lowering import BUILTINS, CUSTOMS
from opdock.formats.tflite.schema import CIRCLE
from opdock.formats.tflite.wiring import WIRED
from opdock.ir import TYPE_NAMES
from opdock.ops.catalog import OPERATORS

PAGE = Path(__file__).parent.parent / "docs" / "operators.md"
BACKENDS = ("cpu", "neon", "opencl")

TEMPLATE = """\
# Operators

`python tools/operator_table.py` writes this page from the code.

## By backend and type

These are the operators of opdock's own set, which kernels and placement rules name. Each is defined
by the class of its name in `opdock.ops`. A cell lists the types that a backend has kernels for, and
"all" is every type that the operator is defined on. A backend may still refuse a node for its
attributes or sizes; `opdock explain` gives the reason.

| Operator | {backends} |
|---{rules}|
{rows}

## TFLite and Circle

[Formats](formats.md) says how these are read. Most become one or a few of the operators above.

{sections}
"""


def cells(backend: str, registry: Registry) -> dict[str, str]:
    """What the backend's column says for each operator."""
    if backend not in registry.installed:
        rows = [line.split("|")[1:-1] for line in PAGE.read_text("utf-8").splitlines()]
        return {row[0].strip(" `"): row[1 + BACKENDS.index(backend)].strip() for row in rows if row}
    column = {}
    for op, entries in registry.get(backend).entries.items():
        listed = [name for name in TYPE_NAMES if any(name in (e.dtypes or ()) for e in entries)]
        unlisted = [entry for entry in entries if entry.dtypes is None]
        if any(entry.when is None for entry in unlisted):
            listed = ["all"]
        elif unlisted:
            listed.append("all for some attributes")
        column[op] = ", ".join(listed)
    return column


def section(title: str, names: Collection[str]) -> str:
    listed = textwrap.fill(", ".join(f"`{name}`" for name in sorted(names)), 100)
    return f"### {title} ({len(names)})\n\n{listed}"


def page() -> str:
    registry = Registry()
    columns = [cells(backend, registry) for backend in BACKENDS]
    rows = [[f"`{op}`", *(column.get(op, "") for column in columns)] for op in sorted(OPERATORS)]
    read, schema = {*BUILTINS, *WIRED}, CIRCLE.members("BuiltinOperator")
    circle = {name for code, name in schema.items() if code < 0}
    not_operators = {"CUSTOM", "DELEGATE", "PLACEHOLDER_FOR_GREATER_OP_CODES"}
    sections = [
        section("TFLite's builtin operators", read - circle),
        section("Circle's own operators", read & circle),
        section("Custom operators", CUSTOMS),
        section("Builtin operators that are not read", set(schema.values()) - read - not_operators),
    ]
    return TEMPLATE.format(
        backends=" | ".join(BACKENDS),
        rules="|---" * len(BACKENDS),
        rows="\n".join(f"| {' | '.join(row)} |" for row in rows),
        sections="\n\n".join(sections),
    )


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
