"""Measurements as JSON records, and those as tables."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from opdock.cli.measurement import Measurement
from opdock.cli.output import print_line, print_table
from opdock.compiler.step import Step
from opdock.ops.cost import multiply_adds
from opdock.runtime.plan import PlanStep
from opdock.runtime.profile import StepTime

Report: TypeAlias = dict[str, Any]

_PERCENTILES = {"min": 0, "p50": 50, "p90": 90, "p99": 99, "max": 100}
_MILLI, _GIGA, _MEBI = 1e3, 1e9, 1 << 20


def report_of(measurement: Measurement, *, with_profile: bool) -> Report:
    latencies = np.array(measurement.latencies) * _MILLI
    percentiles = np.percentile(latencies, list(_PERCENTILES.values())).tolist()
    steps, plan = measurement.model.latest_steps(), measurement.model.latest_plan()
    report = {
        "backends": measurement.backends,
        "devices": plan.backends,
        "threads": measurement.threads,
        "runs": len(latencies),
        "latency_ms": dict(zip(_PERCENTILES, percentiles, strict=True), mean=latencies.mean()),
        "load_ms": measurement.load_seconds * _MILLI,
        "reload_ms": measurement.reload_seconds * _MILLI,
        "first_run_ms": measurement.first_run_seconds * _MILLI,
        "multiply_adds": sum(multiply_adds(step.node) for step in steps),
        "arena_bytes": sum(plan.arena_bytes.values()),
        "resident_bytes": measurement.resident_bytes,
    }
    if with_profile and measurement.profile:
        report["profile"] = list(map(_step_record, measurement.profile.steps))
    return report


def step_identity(step: Step) -> Report:
    described = PlanStep.of(step)
    keys = ("index", "name", "op", "backend", "layout", "type", "bytes")
    return {key: getattr(described, key) for key in keys}


def _step_record(timed: StepTime) -> Report:
    return step_identity(timed.step) | {
        "calls": timed.calls,
        "ms": timed.seconds * _MILLI,
        "multiply_adds": timed.multiply_adds,
        "multiply_adds_per_second": timed.multiply_adds / timed.seconds if timed.seconds else 0,
    }


def print_summary(reports: Sequence[Report]) -> None:
    """A column for each list of backends."""

    def row(label: str, cell: Callable[[Report], str]) -> list[str]:
        return [label, *map(cell, reports)]

    def median(report: Report) -> float:
        return float(report["latency_ms"]["p50"])

    rows = [
        row("backends", lambda report: ",".join(report["backends"])),
        row("threads", lambda report: str(report["threads"])),
        row("runs", lambda report: f"{report['runs']:,}"),
        *(
            [f"{key} (ms)", *(f"{report['latency_ms'][key]:.3f}" for report in reports)]
            for key in reports[0]["latency_ms"]
        ),
        row("G multiply-adds/s", lambda report: _rate(report["multiply_adds"], median(report))),
        row("load with imports (ms)", lambda report: f"{report['load_ms']:.1f}"),
        row("load again (ms)", lambda report: f"{report['reload_ms']:.1f}"),
        row("first run (ms)", lambda report: f"{report['first_run_ms']:.1f}"),
        row("arena (MiB)", lambda report: f"{report['arena_bytes'] / _MEBI:.2f}"),
        row("memory added (MiB)", lambda report: f"{report['resident_bytes'] / _MEBI:.1f}"),
    ]
    if len(reports) > 1:
        rows.append(row("p50 over the first's", lambda x: f"{median(x) / median(reports[0]):.2f}"))
    print_table(rows, right=range(1, 1 + len(reports)))
    devices = {name: device for report in reports for name, device in report["devices"].items()}
    for name, device in devices.items():
        print_line(f"{name}: {device}")


def print_profile(report: Report) -> None:
    """Each step in running order, and then each operator by its share."""
    steps = report["profile"]
    total = _total_ms(steps)
    print_line(f"Profile on {','.join(report['backends'])}, each step unfused: {total:.3f} ms")

    rows: list[Sequence[str]] = [("#", "op", "backend", "ms", "share", "GMAC/s", "output", "name")]
    by_kind: dict[tuple[str, str], list[Report]] = {}
    for step in steps:
        index = "" if step["index"] is None else str(step["index"])
        kind = (step["op"], step["backend"])
        rows.append((index, *kind, *_cost([step], total), step["type"], step["name"]))
        by_kind.setdefault(kind, []).append(step)
    print_table(rows, right=(0, 3, 4, 5))
    print_line()

    rows = [("op", "backend", "steps", "ms", "share", "GMAC/s")]
    for kind in sorted(by_kind, key=lambda kind: -_total_ms(by_kind[kind])):
        rows.append((*kind, str(len(by_kind[kind])), *_cost(by_kind[kind], total)))
    print_table(rows, right=(2, 3, 4, 5))
    print_line()


def _total_ms(steps: Sequence[Report]) -> float:
    return float(sum(step["ms"] for step in steps))


def _cost(steps: Sequence[Report], run_ms: float) -> tuple[str, str, str]:
    """The cells for their time, their share of the run, and their rate."""
    ms, work = _total_ms(steps), sum(step["multiply_adds"] for step in steps)
    return f"{ms:.4f}", f"{ms / (run_ms or 1):.1%}", _rate(work, ms)


def _rate(work: int, ms: float) -> str:
    return f"{work / ms * _MILLI / _GIGA:.1f}" if work and ms else "-"
