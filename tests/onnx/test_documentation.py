"""The lists of operators in docs/onnx.md are the reader's."""

import re
from pathlib import Path

import pytest

from support.onnx_oracle import onnx

table = pytest.importorskip("opdock.formats.onnx.lowering.table")

PAGE = (Path(__file__).parents[2] / "docs/onnx.md").read_text("utf-8")
READ_BY_OTHER_MEANS = re.compile(r"Constant|If|Loop|Scan|(?!SequenceMap).*Sequence.*")


def names_between(start, end):
    return set(re.findall(r"`(\w+)`", PAGE.partition(start)[2].partition(end)[0]))


def test_the_standard_operators_that_do_not_run():
    missing = {
        schema.name
        for schema in onnx.defs.get_all_schemas_with_history()
        if not schema.domain and schema.since_version <= table.NEWEST_OPSET
        if not (schema.name in table.LOWERINGS or READ_BY_OTHER_MEANS.fullmatch(schema.name))
        if not (schema.has_function or schema.has_context_dependent_function)
    }
    assert names_between("domain runs, except:", "\n\n") == missing | {"SequenceMap"}


def test_the_operators_of_onnx_runtime_s_domain():
    listed = {f"com.microsoft.{name}" for name in names_between("| From its |", "\n\n")}
    assert listed == {name for name in table.LOWERINGS if name.startswith("com.microsoft.")}


def test_every_operator_of_classical_machine_learning_runs():
    schemas = onnx.defs.get_all_schemas_with_history()
    defined = {schema.name for schema in schemas if schema.domain == "ai.onnx.ml"}
    missing = {name for name in defined if f"ai.onnx.ml.{name}" not in table.LOWERINGS}
    assert missing == {"CastMap", "DictVectorizer"}  # which the host does
