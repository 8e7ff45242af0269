"""Layers on the values that random graphs do not reach, or on which the peers are wrong."""

import re

import numpy as np
import pytest
from onnx import helper

import veritune
from models import ints, normal, single

f32 = np.float32
inf, nan = np.inf, np.nan
ROW = (1, 1, -1)


def run(kind, x, *weights, outputs="y", **attributes):
    """The last output of one node."""
    source = single(kind, x.shape, *weights, **attributes)
    source.graph.input[0].type.tensor_type.elem_type = helper.np_dtype_to_tensor_dtype(x.dtype)
    source.graph.node[0].output[:] = outputs.split(",")
    source.graph.output[0].ClearField("type")
    return veritune.compile(source).run({"x": x})["y"]


def row(*values):
    return f32(values).reshape(ROW)


VALUES = {
    "resize counts in float32": (
        lambda: run("Resize", np.arange(10, dtype=f32), None, f32([0.7])),
        [0, 2, 3, 4, 6, 7, 9],
    ),
    "resize spreads no infinity through a zero weight": (
        lambda: run(
            "Resize",
            f32([1, inf, 3]),
            None,
            None,
            ints(5),
            mode="linear",
            coordinate_transformation_mode="align_corners",
        ),
        [1, inf, inf, inf, 3],
    ),
    "resize rounds and saturates integers": (
        lambda: run("Resize", np.uint8([0, 255]), None, f32([2]), mode="cubic"),
        [0, 58, 197, 255],
    ),
    "resize rounds float16 once": (
        lambda: run("Resize", np.float16([2047, 1]), None, f32([2]), mode="linear"),
        [2047, 1536, 512.5, 1],
    ),
    "resize scales a cropped region": (
        lambda: run(
            "Resize",
            f32([0, 3, 6, 9]),
            f32([0, 0.5]),
            f32([2]),
            mode="linear",
            coordinate_transformation_mode="tf_crop_and_resize",
        ),
        [0, 1.5, 3, 4.5],
    ),
    "conv transpose keeps a NaN to its own block": (
        lambda: run("ConvTranspose", row(1, nan, 2), row(1, 2, 3), strides=[2]),
        [1, 2, nan, nan, nan, 4, 6],
    ),
    "conv transpose multiplies no padding": (
        lambda: run("ConvTranspose", row(1, 2), row(inf, 1)),
        [inf, inf, 2],
    ),
    "average pool counts pads but not the overhang": (
        lambda: run(
            "AveragePool",
            row(3, 6, 9, 12),
            kernel_shape=[3],
            strides=[3],
            pads=[1, 0],
            ceil_mode=1,
            count_include_pad=1,
        ),
        [3, 10.5],
    ),
    "max pool finds the first of equals, a NaN, and no padding": (
        lambda: run(
            "MaxPool",
            row(-inf, 5, 5, 7, nan),
            outputs="largest,y",
            kernel_shape=[2],
            strides=[2],
            pads=[1, 0],
        ),
        [0, 1, 4],
    ),
    "lp pool neither overflows nor vanishes": (
        lambda: run("LpPool", row(3e30, 4e30, 3e-30, 4e-30), kernel_shape=[2], strides=[2]),
        [5e30, 5e-30],
    ),
    "det swaps rows, and is 0 if singular": (
        lambda: run("Det", f32([[[0, 2], [3, 1]], [[0, 1], [0, 2]]])),
        [-6, 0],
    ),
    "quantize saturates infinities and rounds ties to even": (
        lambda: run("QuantizeLinear", f32([-inf, 0.5, 1.5, 3e9, inf]), f32(1), np.int8(1)),
        [-128, 1, 3, 127, 127],
    ),
    "grid sample reads zeros however far outside": (
        lambda: run("GridSample", row(inf, 2), f32([[[-inf], [0.5], [1e30]]])),
        [0, 2, 0],
    ),
}


@pytest.mark.parametrize("case", VALUES)
def test_values(case):
    compute, expected = VALUES[case]
    np.testing.assert_allclose(compute().ravel(), expected, rtol=1e-6)


def test_integer_products_are_exact():
    large = 2**53 + 1
    assert run("Gemm", ints(large)[None], ints(3)[None], alpha=-2.0).item() == -6 * large


IMAGE = normal(1, 2, 4, 4)
HEADS = normal(1, 3, 2, 4)

INVALID = {
    "weight has 3 input channels": lambda: run("ConvTranspose", IMAGE, normal(3, 1, 2, 2)),
    "both scales and sizes": lambda: run("Resize", f32([1]), None, f32([2]), ints(2)),
    "is not from 0 to": lambda: run("Resize", f32([1]), None, f32([1e30])),
    "do not fit": lambda: run("Attention", HEADS, IMAGE, IMAGE, opset=23),
    "differs from another with its label": lambda: run("Einsum", normal(2, 3), equation="ii"),
    "index 9 is out of range": lambda: run(
        "MaxUnpool", row(1), ints(9).reshape(ROW), kernel_shape=[2]
    ),
    "a code is 4, but must be at most 3": lambda: run("Pack", np.uint8([1, 4]), bits=2, opset=29),
    "a bin needs": lambda: run("RoiAlign", IMAGE, f32([[0, 0, 1e9, 1e9]]), ints(0)),
}

UNSUPPORTED = {
    "bools cannot be interpolated": lambda: run(
        "Resize", np.array([False, True]), None, f32([2]), mode="linear"
    ),
    "mode max": lambda: run("RoiAlign", IMAGE, f32([[0, 0, 2, 2]]), ints(0), mode="max"),
    "integers cannot be scaled by 0.5": lambda: run(
        "Gemm", ints(1)[None], ints(1)[None], alpha=0.5
    ),
}


@pytest.mark.filterwarnings("ignore:.*the model takes none of the generated inputs")
@pytest.mark.parametrize("cause", INVALID)
def test_invalid_model(cause):
    with pytest.raises(veritune.InputError, match=re.escape(cause)):
        INVALID[cause]()


@pytest.mark.parametrize("cause", UNSUPPORTED)
def test_unsupported_model(cause):
    with pytest.raises(veritune.UnsupportedError, match=re.escape(cause)):
        UNSUPPORTED[cause]()
