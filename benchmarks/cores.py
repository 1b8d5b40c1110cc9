"""What more cores could gain at best, by neon's own shares and costs. Nothing is timed."""

from collections import Counter
from statistics import geometric_mean
from typing import Any
from unittest import mock

import click

import opdock
from benchmarks.report import figure, table
from benchmarks.subjects import Subject, default_arguments, subject_of
from opdock_neon import partition
from opdock_neon.program import Program

_THREADS = (4, 8)


@click.command()
@click.argument("models", metavar="[MODEL[@SHAPE]]...", nargs=-1)
def main(models: tuple[str, ...]) -> None:
    """Print each model's ideal gain from more threads, and the kernel that loses the most of it."""
    rows, gains = [], []
    for subject in map(subject_of, models or default_arguments()):
        (alone, _), *shared = (_cycles(subject, threads) for threads in (1, *_THREADS))
        gains.append([alone / cycles for cycles, _ in shared])
        cycles, idle = shared[-1]
        [(name, lost)] = idle.most_common(1)
        rows.append([subject.name, *map(figure, gains[-1]), f"{name}, {lost / cycles:.0%}"])
    rows.append(["Mean", *(figure(geometric_mean(x)) for x in zip(*gains, strict=True)), ""])
    click.echo(table(["Ideal gain", *(f"{n} threads" for n in _THREADS), "Most idle in"], rows))


def _cycles(subject: Subject, threads: int) -> tuple[float, Counter[str]]:
    """The cycles of a run, and those for which the average thread waits in each kind of kernel."""
    total, idle = 0.0, Counter[str]()
    for program in _programs(subject, threads):
        for name, shares in program.sized.launches if program.sized else ():
            total += max(shares)
            idle[name] += round(max(shares) - sum(shares) / threads)
    if not total:
        raise click.ClickException(f"neon runs nothing of {subject.path}")
    return total, idle


def _programs(subject: Subject, threads: int) -> list[Program]:
    programs = []

    def recorded(*arguments: Any) -> Program:
        programs.append(Program(*arguments))
        return programs[-1]

    with (
        mock.patch.object(partition, "Program", recorded),
        opdock.load(subject.path, threads=threads) as model,
    ):
        model.run(*subject.arrays)
    return programs


if __name__ == "__main__":
    main(prog_name="python -m benchmarks.cores")
