"""The emulated process. It runs each job once to warm it up, and then once for the recorder.

The jobs come pickled on standard input. It prints the address at which neon's library was loaded.
"""

import os
import pickle
import sys
from pathlib import Path

_MARKER = 0x7ACE7ACE
"""See recorder.c. Any system call will do to pass it."""


def main() -> None:
    for runtime, path, arrays in pickle.load(sys.stdin.buffer):
        run = runtime.load(path, arrays, 1)
        run()
        os.isatty(_MARKER)
        run()
        os.isatty(_MARKER)
    mappings = Path("/proc/self/maps").read_text().splitlines()
    print(next((line.partition("-")[0] for line in mappings if "/_native." in line), 0))


if __name__ == "__main__":
    main()
