"""Matching a command's arguments with a model's inputs."""

# An argument may be a string for the model, which `Path` would change or find too long.
# ruff: noqa: PTH110, PTH111, PTH112

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from opdock.cli.errors import ArgumentError
from opdock.cli.feeds.arrays import (
    NPY_START,
    by_input,
    filled,
    fitted,
    noise,
    parse_number,
    read_arrays,
)
from opdock.cli.feeds.inputs import Inputs, Provenance, Segment, noted
from opdock.cli.feeds.options import InputOptions
from opdock.cli.feeds.picture_files import can_read_pictures, open_picture
from opdock.cli.feeds.pictures import frames_of
from opdock.cli.feeds.shapes import narrowed
from opdock.cli.feeds.sound import open_sound, windows_of
from opdock.cli.feeds.text import TextInputs
from opdock.cli.output import note
from opdock.errors import InputError, ModelError, UnsupportedError, unknown_name
from opdock.formats.magic import ZIP_START
from opdock.formats.metadata import TensorMetadata
from opdock.ir import Array, Operand, TensorSpec
from opdock.runtime.edges import Host, Strings
from opdock.runtime.inputs import checked_inputs
from opdock.runtime.loaded import LoadedModel

_MOST_INPUTS_NAMED = 4


class _Source(NamedTuple):
    origin: str
    segments: Iterator[Segment]


class Feed:
    """The inputs that a command line gives to one model."""

    def __init__(
        self, model: LoadedModel, options: InputOptions, carried: Collection[str] = ()
    ) -> None:
        """The `carried` inputs are only for the first run, and are zeros unless they are named."""
        self._options = options
        self._carried = carried
        self._signature = model.signature
        self._texts = TextInputs(model.signature.edges)
        self._layout = model.source.layout
        self._limits = model.settings.limits
        self.metadata = model.signature.read_metadata()
        specs = narrowed(model.signature, options.shapes)
        self._specs = {spec.name: spec for spec in specs}
        self.shapes = dict(zip(self._specs, model.default_shapes(specs), strict=True))
        """For each input, the shape that it has unless a file gives another."""
        # Named arguments come first, so that the others take the inputs that are left.
        self._arguments = sorted(map(self._split, options.arguments), key=lambda x: x[0] is None)

    @property
    def paths(self) -> list[Path]:
        return [Path(text) for _, text in self._arguments if text]

    @property
    def folder(self) -> Path | None:
        folders = [path for path in self.paths if os.path.isdir(path)]
        if len(folders) > 1:
            raise InputError(f"only one input can be a folder, not {folders[0]} and {folders[1]}")
        return folders[0] if folders else None

    def runs(self, *, random: bool = False, member: Path | None = None) -> Iterator[Inputs]:
        """The inputs of each run: one in all, or one for each window or frame of a file.

        `random` acts as `--random` does, and `member` is the file that stands for the folder.
        Several files with windows or frames advance together, and the other inputs stay the same.
        """
        sources = self._sources(member, random or self._options.random)
        current = {name: next(source.segments) for name, source in sources.items()}
        counts = {name: x.count for name, x in current.items() if x.count > 1}
        if len(set(counts.values())) > 1:
            listed = " and ".join(f"{sources[x].origin} has {n:,}" for x, n in counts.items())
            raise InputError(f"the files must have equally many windows or frames, but {listed}")
        if carried := [name for name in counts if name in self._carried]:
            raise InputError(f"the input {carried[0]!r} is carried, so it takes only one value")
        count = max(counts.values(), default=1)
        for index in range(count):
            if index:
                current |= {name: next(sources[name].segments) for name in counts}
            position: dict[str, float] = {}
            for name in reversed(counts or current):
                position |= current[name].position
            if index == 1:
                current = {name: x for name, x in current.items() if name not in self._carried}
            yield Inputs(
                [current[name].array for name in self._specs if name in current],
                [Provenance(sources[name].origin, name, x) for name, x in current.items()],
                position,
                count,
            )

    def arrays(self, *, random: bool = False) -> list[Array]:
        """For a command that needs only one run: the first, as the graph takes it."""
        inputs = next(noted(self.runs(random=random)))
        if inputs.count > 1:
            note(f"using only the first of the {inputs.count:,} windows or frames")
        if (edges := self._signature.edges) is None:
            return inputs.arrays
        encoded = Host(self._signature, edges).encode(inputs.arrays, Strings(edges))
        return checked_inputs(self._signature.inputs, encoded)

    @contextmanager
    def suggesting_shapes(self) -> Iterator[None]:
        """Around a run: a model seldom takes every size that its file leaves open."""
        try:
            yield
        except ModelError as error:
            names = [repr(name) for name, spec in self._specs.items() if _has_open_sizes(spec)]
            if not names or isinstance(error, UnsupportedError):
                raise
            if len(names) > _MOST_INPUTS_NAMED and self._signature.size_names:
                names = [*map(repr, dict.fromkeys(self._signature.size_names.values()))]
            advice = f"if the size of {' or '.join(names)} is the cause, set it with --shape"
            raise ModelError(f"{error}; {advice}") from error

    def _split(self, argument: str) -> tuple[str | None, str]:
        """The input's name, if the argument has one, and the rest. Either may hold a `=`."""
        name, text = None, argument
        if "=" in argument and not os.path.exists(argument):
            names = [name for name in self._specs if argument.startswith(f"{name}=")]
            if not names:
                raise InputError(unknown_name("input", argument.partition("=")[0], self._specs))
            name = max(names, key=len)
            text = argument.removeprefix(f"{name}=")
        if not text and name not in self._texts:
            raise InputError(f"the argument {argument!r} names no file")
        return name, os.path.expanduser(text) if name else text

    def _sources(self, member: Path | None, random: bool) -> dict[str, _Source]:
        sources: dict[str, _Source] = {}
        for name, text in self._arguments:
            origin = str(member) if member and os.path.isdir(text) else text
            with _reading(origin):
                for filled_name, segments in self._read(origin, self._waiting(name, sources)):
                    sources[filled_name] = _Source(origin, _naming_errors(origin, segments))

        for name in self._carried:
            if name not in sources:
                spec = self._specs[name]
                zeros = Segment(filled(0, spec, self._shape(spec), []), ["then carried"])
                sources[name] = _Source("zeros", iter([zeros]))
        missing = [spec for name, spec in self._specs.items() if name not in sources]
        if missing and not random:
            listed = ", ".join(f"{spec.name!r} {spec}" for spec in missing)
            raise ArgumentError(
                f"nothing was given for the input {listed}; name a file, or pass --random"
            )
        generator = np.random.default_rng(self._options.seed)
        for spec in missing:
            steps = ["--shape sets its open sizes"] if _has_open_sizes(spec) else []
            draw = self._texts.noise if spec.name in self._texts else noise
            segment = Segment(draw(spec, self._shape(spec), generator), steps)
            sources[spec.name] = _Source("noise", iter([segment]))
        return sources

    def _waiting(self, name: str | None, given: Collection[str]) -> list[TensorSpec]:
        """The inputs that an argument may fill."""
        if name in given:
            raise InputError(f"the input {name!r} is given twice")
        if name is not None:
            return [self._specs[name]]
        free = [spec for spec in self._specs.values() if spec.name not in self._carried]
        if waiting := [spec for spec in free if spec.name not in given]:
            return waiting
        raise InputError(
            f"the model has only {len(free)} input(s); to run on many files, name their folder"
        )

    def _read(
        self, origin: str, waiting: list[TensorSpec]
    ) -> Iterator[tuple[str, Iterable[Segment]]]:
        """The name of each input that an argument fills, and what it gets."""
        path, spec = Path(origin), waiting[0]
        steps: list[str] = []
        if spec.name in self._texts and not os.path.exists(origin):
            array = self._texts.filled(origin, spec, self._shape(spec), steps)
            yield spec.name, [Segment(array, steps)]
            return
        if not path.exists() and (number := parse_number(origin)) is not None:
            yield spec.name, [Segment(filled(number, spec, self._shape(spec), steps), steps)]
            return
        content = path.read_bytes()  # once, since it may be a pipe
        if not content:
            raise InputError("the file is empty")
        if not content.startswith((NPY_START, ZIP_START)):
            if spec.name in self._texts:
                yield spec.name, [Segment(self._texts.from_json(content, spec, steps), steps)]
            else:
                yield spec.name, self._media(content, spec)
            return
        arrays = read_arrays(content)
        if not isinstance(arrays, dict):
            arrays = {spec.name: arrays}
        for name, array in by_input(arrays, waiting, list(self._specs.values())).items():
            steps, fit = [], self._texts.fitted if name in self._texts else fitted
            yield name, [Segment(fit(array, self._specs[name], steps), steps)]

    def _media(self, content: bytes, spec: TensorSpec) -> Iterator[Segment]:
        stated = self.metadata.inputs.get(spec.name, TensorMetadata())
        wanted = self._options.over(stated, spec)
        if can_read_pictures() and (picture := open_picture(content)) is not None:
            return frames_of(picture, spec, self._layout, wanted)
        if (sound := open_sound(content)) is not None:
            return windows_of(sound, spec, wanted)
        if not can_read_pictures():
            raise InputError(
                "it is no sound, .npy or .npz file, and pictures need Pillow: "
                "install 'opdock[images]'"
            )
        raise InputError("it is not a picture, a sound, or a .npy or .npz file")

    def _shape(self, spec: TensorSpec) -> tuple[int, ...]:
        operand = Operand(spec.name, self.shapes[spec.name], spec.dtype)
        self._limits.check("tensor_bytes", operand.nbytes, f"the size of the input {spec.name!r}")
        return operand.shape


def _has_open_sizes(spec: TensorSpec) -> bool:
    """Beside the batch."""
    return spec.shape is None or None in spec.shape[1:]


def _naming_errors(origin: str, segments: Iterable[Segment]) -> Iterator[Segment]:
    with _reading(origin):
        yield from segments


@contextmanager
def _reading(origin: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot read {origin}: {error.strerror or error}") from error
    except InputError as error:
        raise InputError(f"{origin}: {error}") from error
