"""A Q4_0 file for llama.cpp with a given model's shape. Its weights are random."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np


def head_size(config: Mapping[str, Any]) -> int:
    """`config` is a Llama model's `config.json`, as Hugging Face has it."""
    return int(config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"])


def _shapes(config: Mapping[str, Any]) -> Iterator[tuple[str, tuple[int, ...]]]:
    width, inner = config["hidden_size"], config["intermediate_size"]
    queries = config["num_attention_heads"] * head_size(config)
    keys = config["num_key_value_heads"] * head_size(config)
    layer = {
        "attn_norm": (width,),
        "attn_q": (queries, width),
        "attn_k": (keys, width),
        "attn_v": (keys, width),
        "attn_output": (width, queries),
        "ffn_norm": (width,),
        "ffn_gate": (inner, width),
        "ffn_up": (inner, width),
        "ffn_down": (width, inner),
    }
    # With no output matrix of its own, a model multiplies by its embeddings.
    yield "token_embd", (config["vocab_size"], width)
    yield "output_norm", (width,)
    for index in range(config["num_hidden_layers"]):
        yield from ((f"blk.{index}.{name}", shape) for name, shape in layer.items())


def write_gguf(config: Mapping[str, Any], path: Path) -> None:
    import gguf

    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_key_length(head_size(config))
    writer.add_value_length(head_size(config))
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])

    random, kind = np.random.default_rng(0), gguf.GGMLQuantizationType.Q4_0
    for name, shape in _shapes(config):
        if len(shape) == 1:
            writer.add_tensor(f"{name}.weight", np.ones(shape, np.float32))
        else:
            values = random.standard_normal(shape, np.float32) / shape[1] ** 0.5
            writer.add_tensor(f"{name}.weight", gguf.quantize(values, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
