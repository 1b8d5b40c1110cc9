"""One conversation with a language model, on each of three runtimes."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

import opdock
from benchmarks.runtimes import onnxruntime_session

Logits: TypeAlias = NDArray[np.float32]

_PAST, _PRESENT = "past_key_values.", "present."


class Decoder(Protocol):
    def reset(self) -> None:
        """Empty the cache."""

    def feed(self, tokens: Sequence[int]) -> Logits:
        """Append `tokens`. The last row of the result is for the token that follows them."""


def _inputs(names: Iterable[str], seen: int, tokens: Sequence[int]) -> dict[str, NDArray[Any]]:
    total = seen + len(tokens)
    offered = {
        "input_ids": np.array([tokens], np.int64),
        "attention_mask": np.ones((1, total), np.int64),
        "position_ids": np.arange(seen, total, dtype=np.int64)[None],
    }
    return {name: offered[name] for name in offered if name in names}


def _empty_caches(inputs: Iterable[Any], head_size: int) -> dict[str, NDArray[Any]]:
    return {
        x.name: np.zeros((1, x.shape[1], 0, head_size), np.float32)
        for x in inputs
        if x.name.startswith(_PAST)
    }


class Opdock:
    def __init__(self, path: Path, head_size: int, threads: int) -> None:
        model = opdock.load(path, threads=threads)
        self._stream = model.stream(carry={f"{_PRESENT}*": f"{_PAST}*"})
        self._names = {x.name for x in model.inputs}
        self._empty = _empty_caches(model.inputs, head_size)
        self._seen = 0

    def reset(self) -> None:
        self._stream.reset()
        self._seen = 0

    def feed(self, tokens: Sequence[int]) -> Logits:
        inputs = _inputs(self._names, self._seen, tokens) | ({} if self._seen else self._empty)
        self._seen += len(tokens)
        return np.asarray(self._stream.run(inputs)["logits"][0])


class OnnxRuntime:
    def __init__(self, path: Path, head_size: int, threads: int) -> None:
        self._session = onnxruntime_session(path, threads)
        self._names = {x.name for x in self._session.get_inputs()}
        self._empty = _empty_caches(self._session.get_inputs(), head_size)
        self._outputs = ["logits", *(x.replace(_PAST, _PRESENT) for x in self._empty)]
        self.reset()

    def reset(self) -> None:
        self._caches, self._seen = self._empty, 0

    def feed(self, tokens: Sequence[int]) -> Logits:
        inputs = _inputs(self._names, self._seen, tokens) | self._caches
        logits, *caches = self._session.run(self._outputs, inputs)
        self._caches = dict(zip(self._empty, caches, strict=True))
        self._seen += len(tokens)
        return np.asarray(logits[0])


class LlamaCpp:
    """Through its C interface, with its defaults: a float16 cache, and only the last logits."""

    def __init__(self, path: Path, context_length: int, threads: int) -> None:
        import llama_cpp as api
        from llama_cpp._logger import set_verbose

        set_verbose(False)
        api.llama_backend_init()
        model = api.llama_model_load_from_file(bytes(path), api.llama_model_default_params())
        if not model:
            raise opdock.OpdockError(f"llama.cpp cannot load {path}")
        options = api.llama_context_default_params()
        options.n_ctx, options.n_threads, options.n_threads_batch = context_length, threads, threads
        self._api, self._context = api, api.llama_init_from_model(model, options)
        self._vocabulary = api.llama_vocab_n_tokens(api.llama_model_get_vocab(model))

    def reset(self) -> None:
        self._api.llama_memory_clear(self._api.llama_get_memory(self._context), False)

    def feed(self, tokens: Sequence[int]) -> Logits:
        api = self._api
        ids = (api.llama_token * len(tokens))(*tokens)
        if status := api.llama_decode(self._context, api.llama_batch_get_one(ids, len(tokens))):
            raise opdock.OpdockError(f"llama.cpp failed to decode, with status {status}")
        logits = api.llama_get_logits_ith(self._context, -1)
        return np.ctypeslib.as_array(logits, (1, self._vocabulary))
