"""Damage to a compiled file's index, which leaves its frame sound."""

import json

from opdock.formats.compiled.container import framed, unframed
from opdock.ops.catalog import OPERATORS
from support.mutation import changed, with_bytes_changed

STRANGERS = (None, "", "float64", "bool", [], {}, [[]], {"size": 0}, {"size": -1}, 0.5, True)


def _places(value):
    keys = value if isinstance(value, dict) else range(len(value))
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from _places(value[key])


def with_the_index_changed(content, rng):
    model, arrays = unframed(content)
    places = list(_places(model))
    for holder, key in rng.choices(places, k=rng.choice([1, 1, 2])):
        old = holder[key]
        alike = [x[at] for x, at in places if at == key and type(x[at]) is type(old)]
        if key == "op":
            alike += [*OPERATORS, "Expect", "ReadSizes", "Custom"]
        options = [changed(old, rng), rng.choice(alike or [None]), rng.choice(STRANGERS)]
        (new,) = rng.choices(options, [3, 3, 1])
        holder[key] = json.loads(json.dumps(new))
    return b"".join(framed(model, arrays))


def with_an_array_changed(content, rng):
    model, arrays = unframed(content)
    if arrays:
        at = rng.randrange(len(arrays))
        array = arrays[at]
        other_type = rng.choice(["float32", "int8", "int64", "bool"])
        arrays[at] = rng.choice(
            [
                array.T,
                array.ravel(),
                array[None],
                array.ravel()[1:],
                (array > 0).astype(other_type),
                array == 0,
            ]
        )
    return b"".join(framed(model, arrays))


MUTATORS = (
    with_the_index_changed,
    with_the_index_changed,
    with_an_array_changed,
    with_bytes_changed,
)
