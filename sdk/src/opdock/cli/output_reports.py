"""A run's outputs as text and as JSON."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from opdock.cli.errors import ArgumentError
from opdock.cli.labels import Labels
from opdock.formats.metadata import Metadata
from opdock.ir import Array, TensorSpec
from opdock.records import dataclass
from opdock.text import columns, printable

_MOST_VALUES_SHOWN = 16
_DEFAULT_TOP = 5


@dataclass(frozen=True)
class OutputReport:
    name: str
    stored: Array
    real: Array
    top: list[dict[str, Any]] | None
    """The best classes of each row, if the output was ranked."""
    labels: list[str | None] | None
    """The name of each value, if the values are the numbers of classes."""
    keeps_values: bool
    """Whether JSON holds the values. Only a ranking that was asked for takes their place."""

    @property
    def _type_name(self) -> str:
        return "string" if self.stored.dtype.kind == "U" else str(self.stored.dtype)

    def to_dict(self) -> dict[str, Any]:
        record: dict[str, Any] = {
            "name": self.name,
            "dtype": self._type_name,
            "shape": self.stored.shape,
        }
        if self.keeps_values:
            record["values"] = _plain(self.real)
        if self.top is not None:
            record["top"] = self.top
        if self.labels is not None:
            record["labels"] = np.array(self.labels, object).reshape(self.real.shape).tolist()
        return record

    def lines(self) -> Iterator[str]:
        yield printable(f"{self.name}  {self._type_name}{list(self.stored.shape)}")
        if self.top is None:
            yield f"  {_summary(self.real)}"
            if self.labels:
                yield printable(f"  {_label_summary(self.labels)}")
            return
        has_rows = any(entry["row"] for entry in self.top)
        rows = [
            (
                f"row {entry['row']}" if has_rows else "",
                "nan" if entry["score"] is None else f"{entry['score']:.4f}",
                str(entry["index"]),
                entry["label"] or "",
            )
            for entry in self.top
        ]
        yield from columns(rows, right=(1, 2))


class OutputReporter:
    """Gives outputs their real values and their labels, and ranks those that hold scores."""

    def __init__(
        self,
        specs: Sequence[TensorSpec],
        metadata: Metadata,
        labels: Labels | None,
        top: int | None,
    ) -> None:
        """`labels` are the user's, which take the place of all of the model's own."""
        self._specs = specs
        self._given = labels
        self._top = top
        self._axis_labels = dict.fromkeys((spec.name for spec in specs), labels) if labels else {}
        self._value_labels: dict[str, Labels] = {}
        for name, stated in metadata.outputs.items():
            if stated.axis_labels:
                self._axis_labels[name] = labels or Labels(stated.axis_labels)
            if stated.value_labels:
                self._value_labels[name] = labels or Labels(stated.value_labels)

    def reports(self, outputs: Mapping[str, Array]) -> list[OutputReport]:
        reports = [self._report(spec, outputs[spec.name]) for spec in self._specs]
        if all(report.top is None for report in reports):
            if self._given and not self._value_labels:
                rows = {report.name: _score_rows(report.real) for report in reports}
                raise self._given.misfit({k: x.shape[1] for k, x in rows.items() if x is not None})
            if self._top:
                raise ArgumentError(
                    "--top needs an output that is a list of scores, and there is none"
                )
        return reports

    def _report(self, spec: TensorSpec, stored: Array) -> OutputReport:
        if stored.dtype == object:
            return self._of_objects(spec.name, stored)
        real = stored if spec.quantization is None else spec.quantization.dequantize(stored)
        if value_labels := self._value_labels.get(spec.name):
            names = value_labels.for_values(real.ravel().tolist())
            return OutputReport(spec.name, stored, real, None, names, keeps_values=True)
        ranking = self._ranking(real, self._axis_labels.get(spec.name))
        keeps_values = ranking is None or not (self._given or self._top)
        return OutputReport(spec.name, stored, real, ranking, None, keeps_values)

    def _of_objects(self, name: str, objects: Array) -> OutputReport:
        """Strings as they are. Maps are rows of scores, whose keys label them."""
        if not (objects.size and isinstance(objects.flat[0], dict)):
            strings = objects.astype(str)
            return OutputReport(name, strings, strings, None, None, keeps_values=True)
        scores = np.array([list(entries.values()) for entries in objects], np.float32)
        names = self._given.for_classes(scores.shape[1]) if self._given else None
        ranking = _ranked(scores, names or list(map(str, objects[0])), self._top or _DEFAULT_TOP)
        return OutputReport(
            name, scores, scores, list(ranking), None, not (self._given or self._top)
        )

    def _ranking(self, real: Array, labels: Labels | None) -> list[dict[str, Any]] | None:
        if not (labels or self._top) or (scores := _score_rows(real)) is None:
            return None
        names = labels.for_classes(scores.shape[1]) if labels else None
        if names is None and (self._given or not self._top):
            return None
        return list(_ranked(scores, names, self._top or _DEFAULT_TOP))


def _score_rows(real: Array) -> Array | None:
    """A batch of class scores as a matrix: beside the batch, one axis at most is longer than 1."""
    rows = np.atleast_2d(real)
    if not real.size or real.dtype.kind in "cU" or max(rows.shape[1:]) != rows[0].size:
        return None
    return rows.reshape(len(rows), -1).astype(np.float64)


def _ranked(scores: Array, names: list[str] | None, count: int) -> Iterator[dict[str, Any]]:
    for row, values in enumerate(scores):
        for index in np.argsort(-values, kind="stable")[:count].tolist():
            score = float(values[index])
            yield {
                "row": row,
                "index": index,
                "label": names[index] if names else None,
                "score": score if math.isfinite(score) else None,
            }


def _plain(real: Array) -> Any:
    """Nested lists that strict JSON can hold: null for what is not finite, pairs for complex."""
    if real.dtype.kind == "U":
        return real.tolist()
    if real.dtype.kind == "c":
        real = np.stack([real.real, real.imag], axis=-1)
    values = real.astype(object)
    values[~np.isfinite(real)] = None
    return values.tolist()


def _summary(real: Array) -> str:
    if real.dtype.kind == "U":
        return printable(_label_summary(list(map(repr, real.ravel().tolist())))) or "(empty)"
    if real.size <= _MOST_VALUES_SHOWN:
        shown = (
            f"{value:.6g}" if isinstance(value, float) else str(value)
            for value in real.ravel().tolist()
        )
        return " ".join(shown) or "(empty)"
    with np.errstate(all="ignore"):
        mean = real.mean(dtype=np.result_type(real, np.float64))
    peak = list(map(int, np.unravel_index(real.argmax(), real.shape)))
    return f"min {real.min().item():.6g}, mean {mean:.6g}, max {real.max().item():.6g} at {peak}"


def _label_summary(labels: list[str | None]) -> str:
    """Few labels in their order. Of many, those that occur."""
    names = [label or "?" for label in labels]
    return ", ".join(names if len(names) <= _MOST_VALUES_SHOWN else dict.fromkeys(names))
