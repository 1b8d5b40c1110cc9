"""What `opdock bench` measures for one list of backends."""

import os
import sys
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from opdock.cli.options import ModelOptions
from opdock.ir import Array
from opdock.runtime.profile import Profile, profile
from opdock.runtime.timing import time_calls


class Measurement:
    def __init__(self, options: ModelOptions, backends: str | None) -> None:
        self._load = partial(options.load, backends)
        self._resident_before = _resident_bytes()
        start = time.perf_counter()
        self.model = self._load()
        self.load_seconds = time.perf_counter() - start
        self.backends = [backend.id for backend in self.model.compiler.backends.preferred]
        self.threads = self.model.settings.thread_count
        self.latencies: list[float] = []
        self.profile: Profile | None = None

    def warm_up(self, arrays: Sequence[Array], runs: int) -> None:
        self._arrays = arrays
        self.first_run_seconds = time_calls(self.run, least=1 + runs)[0]
        self.resident_bytes = max(0, _resident_bytes() - self._resident_before)
        # The first load also imports readers and plugins, which later lists then get for nothing.
        self.reload_seconds = time_calls(lambda: self._load().close(), least=1)[0]

    def run(self) -> None:
        self.model.run(self._arrays)

    def take_profile(self, least: int, seconds: float) -> None:
        self.profile = profile(self.model, self._arrays, least=least, seconds=seconds)


def _resident_bytes() -> int:
    """The memory that the process holds. Outside Linux it is the peak so far, or unknown."""
    if sys.platform == "linux":
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE")
    if sys.platform == "darwin":
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return 0
