"""Small, recurrent and streaming models, where loops and the call itself are the cost."""

import os
from dataclasses import replace

from benchmarks import latency
from benchmarks.report import Section
from benchmarks.subjects import default_arguments
from benchmarks.workload import Workload


def measure(workload: Workload) -> Section:
    if "OPDOCK_TEST_DATA" not in os.environ or workload.models != default_arguments():
        return Section("These models were not measured.")
    return Section(
        latency.measure(replace(workload, models=default_arguments("small.txt"))).markdown
    )
