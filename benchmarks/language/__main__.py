"""The command."""

import json
import tempfile
from importlib.util import find_spec
from pathlib import Path

import click

from benchmarks.language import quality, speed
from benchmarks.language.decoders import Decoder, LlamaCpp, OnnxRuntime, Opdock
from benchmarks.language.gguf_file import head_size, write_gguf
from benchmarks.report import MEBI, MILLI, figure
from opdock import usable_cpus

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_CONFIG = click.option(
    "--config", type=_FILE, required=True, help="The config.json of the model on Hugging Face."
)
_THREADS = click.option("--threads", type=click.IntRange(min=1), default=usable_cpus)


def _both(model: Path, size: int, threads: int) -> dict[str, Decoder]:
    return {
        "opdock": Opdock(model, size, threads),
        "ONNX Runtime": OnnxRuntime(model, size, threads),
    }


@click.group()
def main() -> None:
    """Measure a Llama model in ONNX, whose caches go from present.* to past_key_values.*."""


@main.command("speed")
@click.argument("model", type=_FILE)
@_CONFIG
@_THREADS
@click.option("--rounds", type=click.IntRange(min=1), default=3, show_default=True)
@click.option(
    "--long-cache",
    type=click.IntRange(min=0),
    default=4000,
    show_default=True,
    help="Also time a token after so many, unless this is 0.",
)
def time_tokens(model: Path, config: Path, threads: int, rounds: int, long_cache: int) -> None:
    """Time prompts and tokens beside ONNX Runtime, and beside llama.cpp on the same shape."""
    shape = json.loads(config.read_bytes())
    decoders = _both(model, head_size(shape), threads)
    if find_spec("llama_cpp") is None or find_spec("gguf") is None:
        click.echo("llama.cpp is left out: pip install gguf llama-cpp-python", err=True)
    else:
        with tempfile.TemporaryDirectory() as folder:
            write_gguf(shape, path := Path(folder, "model.gguf"))
            context_length = max(long_cache + speed.TOKENS_AT_LONG_CACHE, speed.SHORT_CACHE)
            decoders["llama.cpp"] = LlamaCpp(path, context_length, threads)
            size = path.stat().st_size
        read = figure(speed.plain_read(size) * MILLI)
        click.echo(f"One thread reads the {size / MEBI:.0f} MiB of Q4_0 weights in {read} ms.\n")
    click.echo(speed.measure(decoders, rounds, long_cache))


@main.command("quality")
@click.argument("model", type=_FILE)
@click.argument("original", type=_FILE)
@click.argument("text", type=_FILE)
@_CONFIG
@_THREADS
@click.option("--tokens", type=click.IntRange(min=1), default=2000, show_default=True)
def compare_predictions(
    model: Path, original: Path, text: Path, config: Path, threads: int, tokens: int
) -> None:
    """Compare MODEL's predictions of TEXT with those of ORIGINAL, which ONNX Runtime runs.

    The tokenizer.json is the one beside the config.
    """
    from tokenizers import Tokenizer

    size = head_size(json.loads(config.read_bytes()))
    tokenizer = Tokenizer.from_file(str(config.with_name("tokenizer.json"))).compile()
    ids = tokenizer.encode(text.read_text(encoding="utf-8")).ids[: tokens + 1]
    if len(ids) <= tokens:
        raise click.ClickException(f"{text} has only {len(ids):,} tokens")
    decoders = _both(model, size, threads)
    click.echo(quality.measure(OnnxRuntime(original, size, threads), decoders, ids))


if __name__ == "__main__":
    main(prog_name="python -m benchmarks.language")
