"""A compiled file states an operator's attributes itself, so they are checked."""

import math

import pytest

import opdock
from opdock import ops


@pytest.mark.parametrize(
    "scales", [(), (0.5,) * 3, (0.5,) * 5, (0.5, 0.5, 0.5, 0.0), (0.5, 0.5, 0.5, math.nan)]
)
def test_an_lstm_has_a_positive_scale_for_each_gate(scales):
    with pytest.raises(opdock.ModelError, match="four positive scales"):
        ops.Lstm(gate_scales=scales)
