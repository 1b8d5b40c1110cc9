"""Each public name of the real runtimes is in the stand-in, or is on the manual's list."""

import json
import os
import re
import subprocess
import sys
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

MODULES = {
    "onnxruntime": ["onnxruntime", "onnxruntime.capi.onnxruntime_pybind11_state"],
    "ai_edge_litert": [
        f"ai_edge_litert.{name}"
        for name in ("interpreter", "compiled_model", "environment", "options", "tensor_buffer")
    ],
}
TAKE_ANY_OPTION = ("GpuOptions.", "EnvironmentOptions.")
LISTER = """
import enum, importlib, inspect, json, sys

def public(holder):
    names = [*dir(holder), *(inspect.get_annotations(holder) if inspect.isclass(holder) else ())]
    return {name for name in names if not name.startswith("_")}

names = []
for module in map(importlib.import_module, sys.argv[1:]):
    for name in public(module):
        value = getattr(module, name)
        is_import = inspect.ismodule(value) or getattr(value, "__module__", "") == "typing"
        is_error = inspect.isclass(value) and issubclass(value, Exception)
        # Of the native module, programs use the exceptions.
        if callable(value) and not is_import and (is_error or "capi" not in module.__name__):
            names.append(f"{module.__name__}:{name}")
            if inspect.isclass(value):
                members = public(value)
                if issubclass(value, enum.Enum):
                    members |= {"name", "value"}
                names += [f"{module.__name__}:{name}.{member}" for member in members]
print(json.dumps(names))
"""


def documented_as_absent():
    page = (Path(__file__).parents[2] / "docs/migrating.md").read_text("utf-8")
    section = page.partition("## Names that are absent")[2].partition("\n## ")[0]
    rows = "".join(line for line in section.splitlines() if line.startswith("|"))
    return re.findall(r"`([\w.*]+)`", rows)


@pytest.mark.parametrize("package", MODULES)
def test_each_name_is_there_or_is_listed(package, tmp_path):
    def names(*launcher):
        words = [sys.executable, *launcher, tmp_path / "lister.py", *MODULES[package]]
        return set(json.loads(subprocess.check_output(words)))

    pytest.importorskip(package)
    (tmp_path / "lister.py").write_text(LISTER)
    real, own = names(), names("-m", "opdock", "exec")
    missing = {name for name in real - own if name.rpartition(".")[0] not in real - own}
    missing = {name for name in missing if not name.partition(":")[2].startswith(TAKE_ANY_OPTION)}
    patterns = documented_as_absent()

    def is_listed(name):
        return any(fnmatchcase(re.split("[:.]", name)[-1], pattern) for pattern in patterns)

    assert len(real & own) > 50
    assert sorted(name for name in missing if not is_listed(name)) == []
