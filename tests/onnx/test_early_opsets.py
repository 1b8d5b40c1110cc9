"""The forms that operators had in opsets 7 and 8, and the experimental ones of that time."""

import numpy as np
import pytest

import opdock
from support.arrays import noise
from support.onnx_oracle import assert_agrees, load, model


def of_an_image(call, **constants):
    return model(f"(float[2,3,5,6] x) => (float[] y) {{ y = {call} }}", opset=7, **constants)


@pytest.mark.parametrize(
    "call",
    [
        "Affine<alpha = 2.0, beta = -1.0>(x)",
        "Crop<border = [1, 2, 0, 1]>(x)",
        "Crop<border = [1, 2, 0, 0], scale = [2, 3]>(x)",
        "DynamicSlice(x, one, three, three)",
        "ImageScaler<scale = 0.25, bias = [1.0, 2.0, 3.0]>(x)",
        "MeanVarianceNormalization(x)",
        "MeanVarianceNormalization<across_channels = 1>(x)",
        "MeanVarianceNormalization<normalize_variance = 0>(x)",
        "ParametricSoftplus<alpha = 2.0, beta = 0.5>(x)",
        "Scale<scale = 3.0>(x)",
        "ScaledTanh<alpha = 2.0, beta = 0.5>(x)",
        "ThresholdedRelu<alpha = 0.3>(x)",
        'Upsample<mode = "linear", scales = [1.0, 1.0, 2.0, 1.5]>(x)',
    ],
)
def test_an_operator_on_images(call):
    assert_agrees(of_an_image(call, one=[1], three=[3]))


@pytest.mark.parametrize(
    ("call", "problem"),
    [
        ("Crop<border = [1, 2]>(x)", "describe no crop"),
        ("Crop<border = [1, 2, 0, 0], scale = [4, 1]>(x)", "does not fit"),
        ("ImageScaler<bias = [1.0]>(x)", "do not fit the channels"),
        ("ImageScaler(x, x)", "ImageScaler"),
    ],
)
def test_unsound_attributes(call, problem):
    with pytest.raises(opdock.ModelError, match=problem):
        load(of_an_image(call))


def test_batch_normalization_of_each_element():
    call = "BatchNormalization<spatial = 0>(x, a, a, a, b)"
    assert_agrees(of_an_image(call, a=noise(3, 5, 6), b=abs(noise(3, 5, 6)) + 1))


def test_mxnet_wrote_no_spatial_with_a_value_for_each_channel():
    x, constants = noise(2, 3, 5, 6), {"a": noise(3), "b": abs(noise(3)) + 1}
    odd, usual = (
        load(of_an_image(f"BatchNormalization<spatial = {spatial}>(x, a, a, a, b)", **constants))
        for spatial in (0, 1)
    )
    np.testing.assert_array_equal(odd.run(x)["y"], usual.run(x)["y"])


@pytest.mark.parametrize("lengths", ['""', "lengths"])
@pytest.mark.parametrize("direction", [0, 1])
def test_a_scan_with_a_batch_axis(lengths, direction):
    text = f"""(float[2,3] first, float[2,4,3] xs) => (float[] last, float[] ys) {{
        last, ys = Scan({lengths}, first, xs) <
            num_scan_inputs = 1,
            directions = [{direction}],
            body = step (float[3] total, float[3] x) => (float[3] next, float[3] y) {{
                next = Add(total, x) y = Mul(next, w)
            }}
        >
    }}"""
    assert_agrees(model(text, opset=8, lengths=[4, 2], w=noise(3)))
