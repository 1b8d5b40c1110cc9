"""The chat example and the language benchmarks, on a model that always says the next word."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from support.onnx_oracle import model, onnx

pytest.importorskip("tokenizers")
pytest.importorskip("opdock_cpu")
pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
WORDS = ["?", "<|im_start|>", "assistant", "good", "day", "<|im_end|>"]
SIZE = 256
DECODER = f"""(
    int64[1,S] input_ids, int64[1,L] attention_mask, float[1,1,P,{SIZE}] past
) => (float[1,S,{SIZE}] logits, float[1,1,L,{SIZE}] present) {{
    logits = Gather(successors, input_ids)
    new = Unsqueeze(logits, one)
    present = Concat<axis = 2>(past, new)
}}"""


@pytest.fixture
def folder(tmp_path):
    successors = np.roll(np.eye(SIZE, dtype=np.float32), 1, 1) * 20
    proto = model(DECODER, successors=successors, one=np.int64([1]))
    graph = proto.graph
    graph.input[2].name = graph.node[-1].input[0] = "past_key_values.0"
    graph.output[1].name = graph.node[-1].output[0] = "present.0"
    onnx.save(proto, tmp_path / "model.onnx")

    config = dict.fromkeys(["num_attention_heads", "num_key_value_heads"], 1)
    config |= {"hidden_size": SIZE, "max_position_embeddings": 1000}
    (tmp_path / "config.json").write_text(json.dumps(config))
    vocabulary = {word: at for at, word in enumerate(WORDS)}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "?"},
    }
    (tmp_path / "tokenizer.json").write_text(json.dumps(tokenizer))
    return tmp_path


def python(*arguments, stdin=""):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.check_output(command, cwd=ROOT, input=stdin, text=True)


def test_the_chat_answers_each_line(folder):
    assert python("examples/chat/chat.py", folder, stdin="hi\nbye\n") == "> good day\n" * 2 + "> \n"


def test_a_model_does_not_diverge_from_itself(folder):
    pytest.importorskip("onnxruntime")
    (folder / "text").write_text("assistant good day")
    files = [folder / name for name in ("model.onnx", "model.onnx", "text")]
    options = "--config", folder / "config.json", "--tokens", 2
    printed = python("-m", "benchmarks.language", "quality", *files, *options)
    assert re.search(r"opdock +\| +0.0000 \| +1.00 \| +100.0%", printed)
