"""The operators are listed by name, so that none is imported before a model needs it."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

from opdock import ops
from opdock.ir import Operator
from opdock.ops.catalog import OPERATORS


def test_type_checkers_see_the_same_names_in_the_same_files():
    stub = ast.parse(Path(ops.__file__).with_suffix(".pyi").read_text())
    imports = [line for line in stub.body if isinstance(line, ast.ImportFrom)]
    modules = {alias.name: line.module for line in imports for alias in line.names}
    assert modules == {name: getattr(ops, name).__module__ for name in ops.__all__}
    assert ast.literal_eval(stub.body[-1].value) == ops.__all__


def test_the_catalog_has_each_operator_that_a_kernel_can_name():
    classes = {x for name in ops.__all__ if isinstance(x := getattr(ops, name), type)}
    operators = {x for x in classes if issubclass(x, Operator)} - {ops.Custom, ops.Permute}
    assert dict(OPERATORS) == {x.__name__: x for x in operators}
    assert OPERATORS.get("Activation") is None


def test_an_unknown_name_is_no_attribute():
    with pytest.raises(AttributeError, match="no attribute 'Relu7'"):
        _ = ops.Relu7


def test_each_family_can_be_the_first_to_be_imported():
    code = """if True:
        import sys
        from opdock import ops
        for name in {getattr(ops, x).__module__: x for x in ops.__all__}.values():
            for module in [x for x in sys.modules if x.startswith("opdock.ops")]:
                del sys.modules[module]
            assert getattr(__import__("opdock.ops", fromlist=[name]), name).__name__ == name
    """
    subprocess.run([sys.executable, "-c", code], check=True)
