"""Elementwise, reducing and indexing operators, at extremes that the random graphs do not reach."""

import re

import numpy as np
import pytest
from onnx import helper

import veritune
from models import floats, ints, normal, parsed, single

INF, NAN = np.inf, np.nan
LARGEST, LOWEST = 2**63 - 1, -(2**63)


def run(nodes, **feeds):
    """The results of the nodes, one a line, in order."""
    feeds = {name: np.asarray(value) for name, value in feeds.items()}
    outputs = [line.split()[0] for line in nodes.strip().splitlines()]
    source = parsed(f"g () => () {{{nodes}}}", opset=29, ir_version=10)
    source.graph.output.extend(map(helper.make_empty_tensor_value_info, outputs))
    for name, value in feeds.items():
        code = helper.np_dtype_to_tensor_dtype(value.dtype)
        source.graph.input.append(helper.make_tensor_value_info(name, code, value.shape))
    results = veritune.compile(source).run(feeds)
    return [results[name] for name in outputs]


def exactly(nodes, **feeds):
    return [result.tolist() for result in run(nodes, **feeds)]


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=2e-6, atol=1e-37)


COMPOSED = {
    "Tan": np.tan,
    "Asin": np.arcsin,
    "Acos": np.arccos,
    "Sinh": np.sinh,
    "Cosh": np.cosh,
    "Asinh": np.arcsinh,
    "Acosh": np.arccosh,
    "Atanh": np.arctanh,
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Elu": lambda x: np.where(x < 0, np.expm1(x), x),
}


def test_composed_functions_keep_their_relative_accuracy_everywhere():
    sizes = [*np.logspace(-30, 38, 137), 0, 1 - 2**-24, 1 + 2**-23, 19.9, 20.1, 89.4, INF, NAN]
    x = floats(*sizes, *np.negative(sizes))
    results = run("\n".join(f"y{kind} = {kind} (x)" for kind in COMPOSED), x=x)
    for result, function in zip(results, COMPOSED.values(), strict=True):
        with np.errstate(all="ignore"):
            assert_close(result, function(x.astype(float)).astype(np.float32))


# A whole power lies on a step of the cast, so the check cannot judge it. This test does.
@pytest.mark.filterwarnings("ignore:.*which are not judged")
def test_powers_of_mixed_types_are_exact():
    nodes = "a = Pow (base, real) \n b = Pow (minus_one, huge)"
    feeds = {"base": ints(3, 49, 1000, 2, -1), "real": floats(39, 0.5, 2, -1, 101)}
    results = exactly(nodes, **feeds, minus_one=floats(-1), huge=ints(2**40, 2**40 + 1))
    assert results == [[3**39, 7, 10**6, 0, -1], [1, -1]]


def test_mod_takes_the_sign_of_its_divisor():
    x, y = floats(-1, 1, 6, -1e-30, INF, 1), floats(INF, INF, -3, 1, 2, 0)
    np.testing.assert_equal(run("z = Mod (x, y)", x=x, y=y)[0], [INF, 1, 0, 1, NAN, NAN])


def test_clip_bounds_default_to_the_limits_of_the_dtype():
    assert exactly("y = Clip (x)", x=np.float16([INF, -INF])) == [[65504, -65504]]


def test_norms_neither_overflow_nor_vanish():
    x = floats([3e30, 4e30], [3e-30, -4e-30], [0, 0], [INF, 1])
    nodes = "a = ReduceL2 <keepdims = 0> (x, axes) \n b = LpNormalization (x)"
    norms, units = run(nodes, x=x, axes=ints(1))
    assert_close(norms, [5e30, 5e-30, 0, INF])
    assert_close(units[:3], [[0.6, 0.8], [0.6, -0.8], [0, 0]])


def test_sums_of_exponentials_survive_any_spread():
    x = floats([-INF, -INF, -500, 500, 500], [1, INF, INF, -INF, NAN], [-INF] * 5)
    nodes = "a = LogCumSumExp <axis = 1> (x) \n b = ReduceLogSumExp <keepdims = 0> (x, axes)"
    running, total = run(nodes, x=x, axes=ints(1))
    expected = [[-INF, -INF, -500, 500, 500 + np.log(2)], [1, INF, INF, INF, NAN], [-INF] * 5]
    assert_close(running, expected)
    assert_close(total, [row[-1] for row in expected])


def test_nan_is_the_most_extreme_element():
    nodes = "a = ArgMax (x) \n b = ArgMin <select_last_index = 1> (x)"
    assert exactly(nodes, x=floats(INF, NAN, NAN, -INF)) == [[1], [2]]


def test_means_of_integers_do_not_overflow():
    nodes = """a = ReduceMean <keepdims = 0> (x, axes)
               b = ScatterElements <reduction = "mean"> (first, places, second)"""
    x = ints([LARGEST, LARGEST - 3], [LOWEST, LOWEST + 3], [4, -1], [-4, 1])
    results = exactly(nodes, x=x, axes=ints(1), first=x[:, 0], places=np.arange(4), second=x[:, 1])
    assert results == [[LARGEST - 2, LOWEST + 2, 1, -1], [LARGEST - 2, LOWEST + 1, 1, -2]]


def test_integers_beyond_a_double_stay_exact():
    nodes = """a = Range (start, limit, delta)
               fill = Constant <value_int = 9007199254740993> ()
               b = Pad (a, pads, fill)"""
    results = exactly(nodes, start=LOWEST, limit=LARGEST, delta=LARGEST, pads=ints(-2, 1))
    assert results == [[LOWEST, -1, LARGEST - 1], 2**53 + 1, [LARGEST - 1, 2**53 + 1]]


def test_pads_crop_first_and_may_exceed_the_extent():
    nodes = 'a = Pad <mode = "reflect"> (x, pads) \n b = Pad <mode = "wrap"> (x, pads)'
    results = exactly(nodes, x=ints(0, 1, 2, 3), pads=ints(-1, 5))
    assert results == [[1, 2, 3, 2, 1, 2, 3, 2], [1, 2, 3, 1, 2, 3, 1, 2]]


def test_group_normalization_of_opset_18_scales_whole_groups():
    x, scale, bias = normal(2, 4, 3), floats(2, 3), floats(10, 20)
    source = single("GroupNormalization", x.shape, scale, bias, opset=18, num_groups=2, epsilon=0.0)
    groups = veritune.compile(source).run({"x": x})["y"].reshape(2, 2, 6)
    np.testing.assert_allclose(groups.mean(-1), [bias, bias], rtol=1e-5)
    np.testing.assert_allclose(groups.std(-1), [scale, scale], rtol=1e-5)


BAD_INDICES = {
    "index -4 is out of range for an extent of 3": ("Gather <axis = 1> (x, i)", ints(0, -4)),
    "index 2 is out of range for its axis of [2, 3]": ("GatherND (x, i)", ints([0, 2], [2, 0])),
    "the length 3 is not from 0 to 2": ("ReverseSequence (x, i)", ints(0, 3, 2)),
    "do not fit at index 1 of a cache of 3": ("TensorScatter <axis = 1> (x, x, i)", ints(0, 1)),
}


@pytest.mark.parametrize("message", BAD_INDICES)
def test_a_bad_index_ends_the_run(message):
    call, indices = BAD_INDICES[message]
    with pytest.raises(veritune.InputError, match=re.escape(message)):
        run(f"y = {call}", x=normal(2, 3), i=indices)


INVALID = {
    "index 3 is out of range": single("Gather", (3,), ints(0, 3)),
    "exceed the shape [2, 1] along axis 1": single("GatherElements", (2, 1), ints([0, 0])),
    "do not split an extent of 3": single("Split", (3,), ints(2)),
    "does not broadcast to [3]": single("LayerNormalization", (3,), normal(2, 3)),
    "axis 0 has no element left": single("Pad", (2,), ints(-2, 1), mode="edge"),
    "3 channels do not fill blocks": single("DepthToSpace", (1, 3, 2, 2), blocksize=2),
    '"x" must hold integers': single("BitwiseNot", (3,)),
}


@pytest.mark.parametrize("message", INVALID)
def test_invalid_node(message):
    with pytest.raises(veritune.InputError, match=re.escape(message)):
        veritune.compile(INVALID[message])
