"""One answer on every target, folded or not, and a warning where ONNX has none."""

import re
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto

import veritune
from backends import ACCELERATORS, BACKENDS, on
from elsewhere import ROOT
from models import ints, model, node, normal, parsed, typed_model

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
@on(BACKENDS)
def test_shifts_by_1_to_200_agree_everywhere(backend, is_folded):
    signed = np.random.default_rng(0).integers(LOWEST, -LOWEST, 200, np.int32)
    module = veritune.compile(shifts_in_text(signed, is_folded), strict=True, **backend.options)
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
    unsigned = veritune.compile(source, strict=True, **backend.options).run({} if is_folded else x)[
        "y"
    ]
    np.testing.assert_array_equal(unsigned, outputs["left"].view(np.uint32), strict=True)


@pytest.mark.parametrize("is_folded", [False, True])
@on(BACKENDS)
def test_the_edges_of_arithmetic_are_defined(backend, is_folded):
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
    outputs = veritune.compile(source, strict=True, **backend.options).run(
        {} if is_folded else given
    )
    assert {name: array.tolist() for name, array in outputs.items()} == expected


@on(BACKENDS)
def test_an_index_out_of_range_is_reported(backend):
    lookup = node("Gather", "table,i", name="look {} up")
    source = typed_model([lookup], {"i": (np.int64, [3])}, {"table": normal(10, 4)})
    module = veritune.compile(source, strict=True, **backend.options)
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


@pytest.mark.parametrize(
    ("kind", "x"),
    [
        ("Add", np.int8([1, 64])),
        ("Abs", np.int32([1, LOWEST])),
        ("CumSum", np.int32([2**31 - 1, 1])),
    ],
)
def test_an_overflow_by_one_is_a_hazard(kind, x, cli):
    operands = {"Add": "x,x", "Abs": "x", "CumSum": "x,axis"}[kind]
    source = typed_model([node(kind, operands)], {"x": (x.dtype, [2])}, {"axis": np.int64(0)})
    (hazard,) = hazards_of(source, {"x": x}, cli)
    assert ("wraps" in hazard["what"], hazard["element"]) == (True, [1])


def test_an_overflow_reaches_the_finite_output_that_it_ruins(cli):
    nodes = [node("Mul", "x,x", "a"), node("ReduceSum", "a", "b"), node("Sqrt", "b", "c")]
    source = model([*nodes, node("Div", "x,c")], {"x": [2]})
    (hazard,) = hazards_of(source, {"x": np.float32([3e20, 4e20])}, cli)
    assert hazard["outputs"] == ["y"]


def test_a_box_filter_of_whole_numbers_stays_exact(cli):
    nodes = [
        node("Cast", "x", "f", to=TensorProto.FLOAT),
        node("Conv", "f,ones", "sums"),
        node("Div", "sums,count", "means"),
        node("Cast", "means", to=TensorProto.UINT8),
    ]
    constants = {"ones": np.ones((1, 1, 5, 5), np.float32), "count": np.float32(25)}
    source = typed_model(nodes, {"x": (np.uint8, [256, 1, 5, 5])}, constants)
    flat = {"x": np.arange(256, dtype=np.uint8).repeat(25).reshape(256, 1, 5, 5)}
    assert veritune.compile(source).run(flat)["y"].ravel().tolist() == list(range(256))
    # Each of these lies on a step of the cast, where the check cannot tell right from wrong.
    onnx.save(source, "box.onnx")
    np.savez("flat.npz", **flat)
    verdict = cli("check", "box.onnx", "--inputs", "flat.npz", "--json")["check"]
    assert verdict["status"] == "inconclusive"
    assert "which are not judged" in verdict["detail"]


@pytest.mark.parametrize(
    "ending",
    ["y = Div(x, d)", "y = Pow(d, minus_one)", "size = Abs(d) y = Log(size)"],
)
def test_an_operand_that_cancels_to_a_pole_is_left_out_of_the_check(cli, ending):
    text = f"""g (float[64, 500] x) => (float[64, 500] y) <float minus_one = {{-1}}> {{
        s = Sinh(x) t = Tanh(x) d = Sub(s, t) {ending}
    }}"""
    onnx.save(parsed(text), "cancels.onnx")
    verdict = cli("check", "cancels.onnx", "--json")["check"]
    assert verdict["status"] in ("passed", "inconclusive")
    assert int(re.search(r"rounding decides (\d+) of", verdict["detail"])[1]) < 320


def test_a_pole_before_a_sum_does_not_excuse_the_whole_output(cli):
    text = """g (float[512, 512] a, float[512, 512] b) => (float y) {
        product = MatMul(a, b) size = Abs(product) l = Log(size) y = ReduceMean <keepdims = 0> (l)
    }"""
    onnx.save(parsed(text), "mean.onnx")
    assert cli("check", "mean.onnx", "--json")["check"]["status"] == "passed"


def test_a_loop_that_only_exact_arithmetic_ends_keeps_no_command_waiting(cli):
    text = """g (float x) => (float y) <bool t = {1}, float one = {1}, float ten = {10}> {
        y = Loop ("", t, x) <body = b (int64 i, bool c, float s) => (bool d, float next) {
            next = Add (s, one)
            done = Equal (next, ten)
            d = Not (done) }> }"""
    assert hazards_of(parsed(text), {"x": np.float32(3)}, cli) == []
    assert "give it --inputs" in cli("bench", "model.onnx", status=2).stderr


def test_the_check_says_which_branches_it_missed(cli):
    text = """g (float[4] x, bool c) => (float[4] y) { y = If (c) <
        then_branch = t () => (float[4] a) { a = Exp (x) },
        else_branch = e () => (float[4] b) { b = Sin (x) }> }"""
    onnx.save(parsed(text), "if.onnx")
    assert "leave out 1 of its branches" in cli("check", "if.onnx", "--json")["check"]["detail"]


@on(ACCELERATORS)
def test_names_never_reach_generated_source(cli, backend):
    names = ['in/"put":0 */ #error', "вы\\ход\n;} 出力"]
    source = model([node("Relu", *names, name="*/ #error")], {names[0]: [3]}, outputs=names[1])
    outputs = veritune.compile(source, **backend.options).run({names[0]: np.float32([-1, 0, 2])})
    assert outputs[names[1]].tolist() == [0, 0, 2]
    onnx.save(source, "odd.onnx")
    cli("compile", "odd.onnx", *backend.words, "--dump-ir=ir", "-o", "a.vtm")
    sources = [path.read_text() for path in Path("ir").glob("kernel-*")]
    assert sources
    assert not any("error" in text or "出力" in text for text in sources)


def test_the_operators_page_is_current(cli):
    page = ROOT / "docs" / "operators.md"
    assert cli("operators").stdout == page.read_text(), "run `make docs`"
