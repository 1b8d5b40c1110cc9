"""Arm's compiler puts as much of an exported model on its NPU as of the original file."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import opdock

pytest.importorskip("ethosu.vela")


def operators_left_to_the_host(path, folder):
    command = [sys.executable, "-m", "ethosu.vela", path, "--output-dir", folder]
    printed = subprocess.check_output(command, text=True)
    counts = dict(re.findall(r"(CPU|NPU) operators = (\d+)", printed))
    assert int(counts["NPU"]) > 0
    return int(counts["CPU"])


@pytest.mark.skipif("OPDOCK_TEST_DATA" not in os.environ, reason="OPDOCK_TEST_DATA is not set")
@pytest.mark.parametrize("name", ["mlperf_vww_int8", "coral_tf2_mobilenet_v2_1.0_224_ptq"])
def test_vela_takes_an_exported_model(name, tmp_path):
    original = Path(os.environ["OPDOCK_TEST_DATA"], "models", f"{name}.tflite")
    exported = tmp_path / "exported.tflite"
    backend = opdock.Backend("ethos")
    backend.accept(*{step.op for step in opdock.load(original, ["cpu"]).plan.steps})

    @backend.partition
    def export(partition, context):
        exported.write_bytes(partition.to_tflite())
        return opdock.Kernel()

    assert len(opdock.load(original, [backend]).plan.partitions) == 1
    left = operators_left_to_the_host(exported, tmp_path)
    assert left <= operators_left_to_the_host(original, tmp_path)
