"""Talk with SmolLM2-135M-Instruct. Each line of input is a message, and Ctrl-D ends the talk."""

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

import opdock

START, END = "<|im_start|>", "<|im_end|>"
SYSTEM = "You are a helpful assistant."
LONGEST_REPLY = 256


class Chat:
    def __init__(self, folder: Path, model_file: str) -> None:
        config = json.loads((folder / "config.json").read_bytes())
        self._longest_talk = config["max_position_embeddings"]
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json")).compile()
        self._start, self._end = map(self._tokenizer.get_vocab().__getitem__, (START, END))

        model = opdock.load(folder / model_file)
        self._names = {spec.name for spec in model.inputs}
        # The stream keeps the keys and values of the whole talk, and appends to them in place.
        self._stream = model.stream(carry={"present.*": "past_key_values.*"})
        head_size = config["hidden_size"] // config["num_attention_heads"]
        empty = np.zeros((1, config["num_key_value_heads"], 0, head_size), np.float32)
        self._empty_cache = {x: empty for x in self._names if x.startswith("past_key_values.")}
        self._seen = 0
        self._unseen = [self._start, *self._encode(f"system\n{SYSTEM}")]

    def reply(self, message: str) -> Iterator[str]:
        """The pieces of the answer, as they come."""
        for turn in f"user\n{message}", "assistant\n":
            self._unseen += [self._end, *self._encode("\n"), self._start, *self._encode(turn)]
        if self._seen + len(self._unseen) + LONGEST_REPLY > self._longest_talk:
            sys.exit(f"The model holds only {self._longest_talk:,} tokens.")
        decoder = self._tokenizer.decode_stream(skip_special_tokens=True)
        for _ in range(LONGEST_REPLY):
            token = self._next_token()
            if token == self._end:
                return
            self._unseen.append(token)
            yield decoder.step(token) or ""

    def _encode(self, text: str) -> list[int]:
        """As plain text, so that a message cannot end its own turn."""
        return list(self._tokenizer.encode(text, encode_special_tokens=True).ids)

    def _next_token(self) -> int:
        """Show the model the tokens that it has not seen, and take its likeliest next one."""
        total = self._seen + len(self._unseen)
        inputs = {
            "input_ids": np.array([self._unseen], np.int64),
            "attention_mask": np.ones((1, total), np.int64),
        }
        if "position_ids" in self._names:
            inputs["position_ids"] = np.arange(self._seen, total, dtype=np.int64)[None]
        logits = self._stream.run(inputs if self._seen else inputs | self._empty_cache)["logits"]
        self._seen, self._unseen = total, []
        return int(logits[0, -1].argmax())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with config.json and tokenizer.json")
    parser.add_argument("--model", default="model.onnx", help="within the folder")
    arguments = parser.parse_args()
    chat = Chat(arguments.folder, arguments.model)
    print("> ", end="", flush=True)
    for line in sys.stdin:
        for piece in chat.reply(line.strip()):
            print(piece, end="", flush=True)
        print("\n> ", end="", flush=True)
    print()


if __name__ == "__main__":
    main()
