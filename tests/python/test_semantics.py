"""One answer on every target, folded or not, and a warning where ONNX has none."""

from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto

import veritune
from models import ints, model, node, normal, typed_model

TARGETS = [{}, {"target": "opencl", "device": "pocl"}]
COUNTS = np.arange(1, 201)
LOWEST = np.iinfo(np.int32).min


def shifts_in_text(values, is_folded):
    constant = "constant hex " + values.tobytes().hex()
    return f"""veritune graph 1
        %x: int32[200] = {constant if is_folded else "input"}
        %counts: int32[200] = constant hex {COUNTS.astype(np.int32).tobytes().hex()}
        %left: int32[200] = shift_left %x, %counts
        %right: int32[200] = shift_right %x, %counts
        output "left" = %left
        output "right" = %right
    """.encode()


@pytest.mark.parametrize("is_folded", [False, True])
@pytest.mark.parametrize("options", TARGETS, ids=["cpu", "opencl"])
def test_shifts_by_1_to_200_agree_everywhere(options, is_folded, drivers):
    signed = np.random.default_rng(0).integers(LOWEST, -LOWEST, 200, np.int32)
    module = veritune.compile(shifts_in_text(signed, is_folded), strict=True, **options)
    outputs = module.run({} if is_folded else {"x": signed})
    pairs = list(zip(signed.tolist(), COUNTS.tolist(), strict=True))
    assert outputs["right"].tolist() == [x >> count for x, count in pairs]
    assert outputs["left"].view(np.uint32).tolist() == [(x << n) % 2**32 for x, n in pairs]

    x = {"x": signed.view(np.uint32)}
    source = typed_model(
        [node("BitShift", "x,counts", direction="LEFT")],
        {} if is_folded else {"x": (np.uint32, [200])},
        {"counts": COUNTS.astype(np.uint32)} | (x if is_folded else {}),
    )
    unsigned = veritune.compile(source, strict=True, **options).run({} if is_folded else x)["y"]
    np.testing.assert_array_equal(unsigned, outputs["left"].view(np.uint32), strict=True)


@pytest.mark.parametrize("is_folded", [False, True])
@pytest.mark.parametrize("options", TARGETS, ids=["cpu", "opencl"])
def test_the_edges_of_arithmetic_are_defined(options, is_folded, drivers):
    given = {
        "a": np.array([7, -7, LOWEST, 5, 2**31 - 1], np.int32),
        "b": np.array([0, 2, -1, -3, 1], np.int32),
        "f": np.array([np.nan, 1e20, -np.inf, -2.9, 2.9], np.float32),
    }
    expected = {
        "quotient": [0, -3, LOWEST, -1, 2**31 - 1],
        "remainder": [0, -1, 0, 2, 0],
        "sum": [7, -5, 2**31 - 1, 2, LOWEST],
        "whole": [0, 2**31 - 1, LOWEST, -2, 2],
        "lost": [True, False, False, False, False],
    }
    nodes = [
        node("Div", "a,b", "quotient"),
        node("Mod", "a,b", "remainder", fmod=1),
        node("Add", "a,b", "sum"),
        node("Cast", "f", "whole", to=TensorProto.INT32),
        node("Relu", "f", "positive"),
        node("IsNaN", "positive", "lost"),
    ]
    inputs = {} if is_folded else {name: (x.dtype, x.shape) for name, x in given.items()}
    source = typed_model(nodes, inputs, given if is_folded else {}, outputs=",".join(expected))
    outputs = veritune.compile(source, strict=True, **options).run({} if is_folded else given)
    assert {name: array.tolist() for name, array in outputs.items()} == expected


@pytest.mark.parametrize("options", TARGETS, ids=["cpu", "opencl"])
def test_an_index_out_of_range_is_reported(options, drivers):
    lookup = node("Gather", "table,i", name="look {} up")
    source = typed_model([lookup], {"i": (np.int64, [3])}, {"table": normal(10, 4)})
    module = veritune.compile(source, strict=True, **options)
    for index in (10, -11, 2**62):
        with pytest.raises(veritune.InputError, match=f'up": index {index} is out of range'):
            module.run({"i": ints(0, index, 1)})
    np.testing.assert_array_equal(module.run({"i": ints(9, -10, 1)})["y"], normal(10, 4)[[9, 0, 1]])


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_an_operator_on_16_bit_floats_rounds_once(dtype):
    x = normal(3, 600).astype(dtype)
    source = typed_model(
        [node("ReduceSumSquare", "x,axes")], {"x": (dtype, x.shape)}, {"axes": ints(1)}
    )
    expected = np.square(x.astype(float)).sum(1, keepdims=True).astype(dtype)
    np.testing.assert_array_equal(
        veritune.compile(source).run({"x": x})["y"], expected, strict=True
    )


def hazards_of(source, feeds, cli):
    onnx.save(source, "model.onnx")
    np.savez("inputs.npz", **feeds)
    return cli("check", "model.onnx", "--inputs", "inputs.npz", "--json")["hazards"]


def test_check_names_the_shift_and_what_it_reaches(cli):
    nodes = [
        node("BitShift", "x,counts", "shifted", direction="LEFT", name="shift"),
        node("Slice", "shifted,zero,ten", "head"),
        node("Add", "shifted,x"),
    ]
    constants = {"counts": COUNTS.astype(np.uint32), "zero": ints(0), "ten": ints(10)}
    source = typed_model(nodes, {"x": (np.uint32, [200])}, constants, outputs="head,y")
    (hazard,) = hazards_of(source, {"x": np.ones(200, np.uint32)}, cli)
    assert "shift" in hazard.pop("what")
    assert hazard == {"node": 'BitShift "shift"', "element": [31], "count": 169, "outputs": ["y"]}
    warning = cli("check", "model.onnx").stderr
    assert 'warning: BitShift "shift"' in warning
    assert "first at element [31]" in warning


HAZARDS = {
    "divided by zero": ([node("Div", "x,w")], ints(4, 5), ints(2, 0)),
    "cannot hold": ([node("Cast", "x", to=TensorProto.UINT8)], np.float32([3, 256]), 0),
    "wraps": ([node("Mul", "x,w")], np.int32([1, 2**20]), np.int32(2**20)),
    "overflows": ([node("Exp", "x")], np.float32([1, 100]), 0),
    "more than once": ([node("ScatterElements", "x,w,x")], np.float32([1, 2]), ints(1, 1)),
    "the other way": (
        [node("Mul", "x,w", "p"), node("Floor", "p")],
        np.float32([1, 10]),
        np.float32(0.7),
    ),
    "absorbs": (
        [node("Add", "x,w", "p"), node("Softmax", "p")],
        np.float32([3, 1]),
        np.float32(-1e9),
    ),
}


@pytest.mark.parametrize("what", HAZARDS)
def test_check_warns_of_each_kind_of_hazard(what, cli):
    nodes, x, w = HAZARDS[what]
    (hazard,) = hazards_of(typed_model(nodes, {"x": (x.dtype, x.shape)}, {"w": w}), {"x": x}, cli)
    assert what in hazard["what"]
    assert (hazard["element"], hazard["outputs"]) == ([1], ["y"])


def test_what_an_operator_keeps_to_itself_is_no_hazard(cli):
    source = model([node("Sigmoid", "x")], {"x": [2]})
    assert hazards_of(source, {"x": np.float32([-200, 1])}, cli) == []


def test_the_operators_page_is_current(cli):
    page = Path(__file__).parents[2] / "docs" / "operators.md"
    assert cli("operators").stdout == page.read_text(), "run `make docs`"
