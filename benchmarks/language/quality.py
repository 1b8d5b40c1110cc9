"""How far a quantized model's predictions are from those of its float original."""

from collections.abc import Mapping, Sequence

import numpy as np

from benchmarks.language.decoders import Decoder, Logits
from benchmarks.report import table

# Prompts and single tokens have different kernels, so the text comes as some of each.
_PIECE_TOKENS = 125
_SINGLE_TOKENS = 25


def _log_probabilities(logits: Logits) -> Logits:
    shifted = logits - logits.max(1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(1, keepdims=True)))


def measure(original: Decoder, decoders: Mapping[str, Decoder], tokens: Sequence[int]) -> str:
    """Every token but the last is fed, as one conversation."""
    count = len(tokens) - 1
    totals = {name: np.zeros(3) for name in ("the float model", *decoders)}
    for first in range(0, count, _PIECE_TOKENS):
        *piece, following = tokens[first : first + _PIECE_TOKENS + 1]
        parts = [piece[:-_SINGLE_TOKENS], *([token] for token in piece[-_SINGLE_TOKENS:])]
        expected = _log_probabilities(original.feed(piece))
        results = [
            _log_probabilities(np.concatenate([decoder.feed(part) for part in parts if part]))
            for decoder in decoders.values()
        ]
        for total, actual in zip(totals.values(), (expected, *results), strict=True):
            divergence = (np.exp(expected) * (expected - actual)).sum(dtype=np.float64)
            surprise = -actual[range(len(piece)), [*piece[1:], following]].sum()
            total += divergence, surprise, (actual.argmax(1) == expected.argmax(1)).sum()
    rows = [
        [name, f"{kl / count:.4f}", f"{np.exp(surprise / count):.2f}", f"{same / count:.1%}"]
        for name, (kl, surprise, same) in totals.items()
    ]
    return table([f"{count:,} tokens", "KL divergence", "Perplexity", "Same first choice"], rows)
