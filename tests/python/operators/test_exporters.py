"""What exporters write although the specification forbids it or leaves it open."""

import numpy as np
import pytest
from onnx import helper

import veritune
from models import (
    assert_same,
    ints,
    model,
    node,
    normal,
    parsed,
    run_onnxruntime,
    single,
    typed_model,
)


def with_two_opsets():
    source = single("Softmax", (1, 2, 2), opset=11)
    source.opset_import.append(helper.make_opsetid("", 13))
    return source


def with_initializers_as_inputs_of_branches():
    source = parsed(
        """g (float[2] x, bool c) => (float[2] y) { y = If (c) <
            then_branch = t () => (float[2] a) <float[2] k = {1, 2}> { a = Add (x, k) },
            else_branch = e () => (float[2] b) <float[2] k = {1, 2}> { b = Mul (x, k) }> }""",
        opset=8,
        ir_version=3,
    )
    for branch in source.graph.node[0].attribute:
        branch.g.input.append(helper.make_tensor_value_info("k", 1, [2]))
    return source


NO_TRIP = """g (float[N] x, int64 n) => (float y) <float z = {0}, bool t = {1}, int64 k = {0}> {
    y = Loop (n, t, z) <body = b (int64 i, bool c, float s) => (bool d, float sum) {
        v = Gather (x, k)
        sum = Add (s, v)
        d = Identity (c) }> }"""

CASES = {
    "the highest of two opsets": (with_two_opsets(), {"x": normal(1, 2, 2)}),
    "an old opset": (single("Tanh", (3,), opset=6), {"x": normal(3)}),
    "a signal with no last axis": (
        single("STFT", (2, 64), np.int64(8), None, np.int64(16)),
        {"x": normal(2, 64)},
    ),
    "the size of one example": (
        parsed("g (float[4] x) => (int64[1, 2] y) { y = NonZero (x) }"),
        {"x": np.float32([1, 0, 2, 3])},
    ),
    "a withdrawn coordinate mode": (
        single(
            "Resize",
            (1, 1, 3, 3),
            None,
            np.float32([1, 1, 2, 2]),
            opset=13,
            coordinate_transformation_mode="tf_half_pixel_for_nn",
            nearest_mode="floor",
        ),
        {"x": normal(1, 1, 3, 3)},
    ),
    "a body that cannot run, and does not": (parsed(NO_TRIP), {"x": normal(0), "n": np.array(0)}),
    "an empty accumulator": (
        model([node("Concat", "e,x", axis=0)], {"e": ["a", "b"], "x": [2, 3]}),
        {"e": normal(0, 0), "x": normal(2, 3)},
    ),
    "IR version 3": (
        with_initializers_as_inputs_of_branches(),
        {"x": normal(2), "c": np.array(True)},
    ),
    "an output twice": (model([node("Neg", "x")], {"x": [2]}, outputs="y,y"), {"x": normal(2)}),
    "an empty split": (
        typed_model(
            [node("Split", "x,s", "y,z")], {"x": ("f", [4]), "s": ("i8", ["n"])}, {}, 13, "y,z"
        ),
        {"x": normal(4), "s": ints()},
    ),
    "tiles of rank 7": (single("Tile", (2,) * 7, ints(*[2] * 7)), {"x": normal(*[2] * 7)}),
}


@pytest.mark.parametrize("case", CASES)
def test_it_means_what_it_does_to_onnxruntime(case):
    source, feeds = CASES[case]
    assert_same(veritune.compile(source, strict=True).run(feeds), run_onnxruntime(source, feeds))


def test_a_body_that_cannot_run_is_reported_once_it_does():
    with pytest.raises(veritune.InputError, match="index 0 is out of range"):
        veritune.compile(parsed(NO_TRIP)).run({"x": normal(0), "n": np.array(1)})


def test_lengths_with_one_maximum_share_their_parts():
    source = parsed(
        """g (int64[2] lengths) => (int64[N] y) <int64 zero = {0}, int64 one = {1}> {
            longest = ReduceMax <keepdims = 0> (lengths)
            y = Range (zero, longest, one) }"""
    )
    module = veritune.compile(source)
    module.run({"lengths": ints(3, 1)})
    module.save("mask.vtm")
    assert veritune.load("mask.vtm").run({"lengths": ints(2, 3)})["y"].tolist() == [0, 1, 2]
