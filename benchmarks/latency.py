"""Whole models, from arrays in to arrays out."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import geometric_mean
from typing import TypeAlias

from benchmarks.chart import ratio_chart
from benchmarks.report import MILLI, Section, figure, ratio, table
from benchmarks.runtimes import OPDOCK
from benchmarks.subjects import Subject
from benchmarks.workload import Workload

_Ratios: TypeAlias = dict[int, list[float]]
"""opdock's time over the peer's, by the number of threads, for each subject in order."""


def measure(workload: Workload) -> Section:
    subjects = workload.subjects
    times = {n: [_times(workload, subject, n) for subject in subjects] for n in workload.threads}
    ratios = {n: [ours / theirs for ours, theirs in pairs] for n, pairs in times.items()}

    first = workload.threads[0]
    rows = [
        (
            subject.name,
            subject.kind,
            subject.peer.name,
            *(figure(seconds * MILLI) for seconds in times[first][position]),
            *(ratio(column[position]) for column in ratios.values()),
        )
        for position, subject in enumerate(subjects)
    ]
    header = ["Model", "Type", "Peer", "opdock, ms", "Peer, ms"]
    header += [f"Ratio, {_named(threads)}" for threads in ratios]
    tables = _summary(subjects, ratios), table(header, rows, text_columns=3)
    bars = [(subject.name, x) for subject, x in zip(subjects, ratios[first], strict=True)]
    chart = ratio_chart(f"opdock's time over the peer's, {_named(first)}; shorter is faster", bars)
    return Section("\n\n".join(tables), chart)


def _named(threads: int) -> str:
    return "1 thread" if threads == 1 else f"{threads} threads"


def _times(workload: Workload, subject: Subject, threads: int) -> list[float]:
    runs = [x.load(subject.path, subject.arrays, threads) for x in (OPDOCK, subject.peer)]
    return workload.medians(*runs, threads=threads)


def _summary(subjects: list[Subject], ratios: _Ratios) -> str:
    groups = dict(_groups(subjects))
    rows = []
    for threads, own in ratios.items():
        members = ([own[position] for position in group] for group in groups.values())
        cells = (f"{ratio(geometric_mean(x))} ({ratio(max(x))})" for x in members)
        rows.append((_named(threads), *cells))
    return table(("Mean ratio (worst)", *groups), rows)


def _groups(subjects: list[Subject]) -> Iterator[tuple[str, list[int]]]:
    """The positions of each peer's models, and of each type among those."""
    by_peer: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for position, subject in enumerate(subjects):
        by_peer[subject.peer.name][subject.kind].append(position)
    for peer, by_kind in by_peer.items():
        everything = [position for group in by_kind.values() for position in group]
        yield f"{peer}, all {len(everything)}", everything
        if len(by_kind) > 1:
            yield from ((f"{peer}, {len(x)} {kind}", x) for kind, x in by_kind.items())
