"""The time of a prompt and of a token. The runtimes take turns, and each figure is a median."""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from statistics import mean, median

import numpy as np

from benchmarks.language.decoders import Decoder
from benchmarks.report import MILLI, figure, ratio, table

PROMPT_TOKENS = 128
SHORT_CACHE = 200
TOKENS_AT_LONG_CACHE = 16

_FIRST_TOKENS = 8
_PAUSE = 0.1  # for the last runtime's threads to stop spinning


def _seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _tokens(count: int) -> list[int]:
    return [1 + at * 37 % 251 for at in range(count)]


def _prompt(decoder: Decoder) -> float:
    return _seconds(partial(decoder.feed, _tokens(PROMPT_TOKENS)))


def _token(cached: int, count: int, decoder: Decoder) -> float:
    """The mean of `count` single tokens that follow `cached` others."""
    for first in range(0, cached, PROMPT_TOKENS):
        decoder.feed(_tokens(min(cached - first, PROMPT_TOKENS)))
    return mean(_seconds(partial(decoder.feed, [token])) for token in _tokens(count))


def plain_read(nbytes: int) -> float:
    """The time that one thread takes to read so much memory once."""
    return median(map(_seconds, [np.ones(nbytes // 4, np.int32).max] * 15))


def measure(decoders: Mapping[str, Decoder], rounds: int, long_cache: int) -> str:
    """The first decoder is compared with each of the others."""
    short = partial(_token, _FIRST_TOKENS, SHORT_CACHE - _FIRST_TOKENS)
    jobs: list[tuple[str, Callable[[Decoder], float], int]] = [
        (f"a prompt of {PROMPT_TOKENS} tokens", _prompt, rounds),
        (f"a token, with up to {SHORT_CACHE} in the cache", short, rounds),
    ]
    if long_cache:
        long = partial(_token, long_cache, TOKENS_AT_LONG_CACHE)
        jobs.append((f"a token, with {long_cache:,} in the cache", long, 1))
    for decoder in decoders.values():
        _token(_FIRST_TOKENS, _FIRST_TOKENS, decoder)

    rows = []
    for label, job, count in jobs:
        times = defaultdict[str, list[float]](list)
        for name, decoder in [*decoders.items()] * count:
            decoder.reset()
            time.sleep(_PAUSE)
            times[name].append(job(decoder))
        own, *peers = map(median, times.values())
        cells = [cell for peer in peers for cell in (figure(peer * MILLI), ratio(own, peer))]
        rows.append([label, figure(own * MILLI), *cells])
    first, *others = decoders
    return table(["ms", first, *(cell for name in others for cell in (name, "Ratio"))], rows)
