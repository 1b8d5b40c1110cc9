"""How many CPUs this process may keep busy."""

import math
import os
from collections.abc import Iterator
from functools import cache

_MEMBERSHIPS = "/proc/self/cgroup"
_CGROUPS = "/sys/fs/cgroup"


def usable_cpus() -> int:
    """The CPUs in the affinity mask, or a container's CPU quota, rounded up, if that is less."""
    has_mask = hasattr(os, "sched_getaffinity")
    allowed = len(os.sched_getaffinity(0)) if has_mask else os.cpu_count() or 1
    return min([allowed, *_quotas(_MEMBERSHIPS, _CGROUPS)])


@cache
def _quotas(memberships: str, cgroups: str) -> tuple[int, ...]:
    """In CPUs, for each control group that limits this process."""
    quotas = []
    for words in _limits(memberships, cgroups):
        # "No limit" is spelt "max" in version 2, and -1 in version 1.
        if len(words) == 2 and all(word.isdecimal() and int(word) for word in words):
            quotas.append(math.ceil(int(words[0]) / int(words[1])))
    return tuple(quotas)


def _limits(memberships: str, cgroups: str) -> Iterator[list[str]]:
    """The quota and the period of the process's groups, and of every group above them.

    A container may be told its group's path on the host, and yet see that group as the root.
    Going up from a path that does not exist still ends there.
    """
    for line in _text(memberships).splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers:
            root, names = cgroups, ["cpu.max"]
        elif "cpu" in controllers.split(","):
            root, names = os.path.join(cgroups, "cpu"), ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        groups = [*filter(None, path.split("/"))]
        for depth in range(len(groups) + 1):
            paths = (os.path.join(root, *groups[:depth], name) for name in names)
            yield " ".join(map(_text, paths)).split()


def _text(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""
