"""The law of open sizes: a result never depends on the shapes that came before.

One model meets a series of shapes, and so lowers its graph on expressions. Each result is compared
with that of a model that has met no other shape, and whose sizes are all plain integers.
"""

from dataclasses import replace

import numpy as np

import opdock
from opdock.formats.detect import read_model
from opdock.formats.file import ModelFile
from opdock.runtime.loaded import LoadedModel
from opdock.settings import resolve_settings

SIZES = (0, 1, 1, 2, 3, 3, 5, 8, 17)
MOST_ELEMENTS = 20_000


def variants(arrays, rng, count):
    """Inputs like `arrays` in other shapes. Sizes that are equal in them mostly stay equal."""
    present = sorted({size for array in arrays for size in array.shape})
    for _ in range(count if present else 0):
        changed = rng.choice(present, min(len(present), rng.integers(1, 3)), replace=False)
        common = rng.choice(SIZES)
        new = {n: rng.choice([common, rng.choice(SIZES), n + 1, 2 * n]) for n in changed}
        axis = rng.choice([None, None, 0, 1, -1, -2])
        shapes = [
            tuple(
                int(new.get(n, n)) if axis is None or at == axis % array.ndim else n
                for at, n in enumerate(array.shape)
            )
            for array in arrays
        ]
        if all(np.prod(shape) <= MOST_ELEMENTS for shape in shapes):
            yield [np.resize(array, shape) for array, shape in zip(arrays, shapes, strict=True)]


def with_sizes(source, arrays, *, are_open):
    main = source.main
    specs = tuple(
        replace(spec, shape=(None,) * array.ndim if are_open else array.shape)
        for spec, array in zip(main.inputs, arrays, strict=True)
    )
    return replace(source, main=replace(main, inputs=specs, example_shapes=None))


def outcome(loaded, arrays):
    try:
        loaded.state.reset()
        return loaded.run(arrays)
    except (opdock.InputError, opdock.ModelError) as error:
        return error


def check_size_law(source, arrays, backends, seed=0, count=6):
    """`source` is a file's content or a `SourceModel`. Gives the number of shapes that ran."""
    settings = resolve_settings(backends, 1, {"limits": {"tensor_bytes": 1 << 26}})
    file = ModelFile.open(source) if isinstance(source, bytes) else ModelFile("the graph", b"")
    if isinstance(source, bytes):
        source = read_model(file, settings.limits)
    rng = np.random.default_rng(seed)
    series = [arrays, *variants(arrays, rng, count)]
    series = [series[at] for at in rng.permutation(len(series))]
    ran = 0
    with LoadedModel(file, with_sizes(source, arrays, are_open=True), settings) as veteran:
        for turn, given in enumerate(series):
            with LoadedModel(file, with_sizes(source, given, are_open=False), settings) as fresh:
                expected = outcome(fresh, given)
            story = " then ".join(str([x.shape for x in xs]) for xs in series[: turn + 1])
            assert_alike(outcome(veteran, given), expected, source.main.outputs, story)
            ran += isinstance(expected, list)
    return ran


def assert_alike(got, expected, specs, story):
    if not isinstance(expected, list):
        assert not isinstance(got, list), f"{story}: ran, where a new model says: {expected}"
        return
    assert isinstance(got, list), f"{story}: {got}"
    for actual, wanted, spec in zip(got, expected, specs, strict=True):
        assert (actual.shape, actual.dtype) == (wanted.shape, wanted.dtype), story
        if wanted.dtype.kind in "fc":
            largest = float(np.abs(wanted[np.isfinite(wanted)]).max(initial=1))
            slack = largest * (4e-3 if wanted.dtype == np.float16 else 1e-4)
            np.testing.assert_allclose(actual, wanted, rtol=0, atol=slack, err_msg=story)
        elif spec.quantization is not None:  # another plan may round another way
            assert np.abs(actual.astype(np.int64) - wanted).max(initial=0) <= 1, story
        else:
            np.testing.assert_array_equal(actual, wanted, err_msg=story)
