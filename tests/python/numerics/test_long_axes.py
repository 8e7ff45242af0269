"""What the compiler does only where an axis is long, or a weight is large."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest

import veritune
from models import assert_same, normal, parsed, run_onnxruntime
from veritune.testing import assert_correct


def with_weights(text, **weights):
    model = parsed(text)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(w, n) for n, w in weights.items())
    return model


@pytest.mark.parametrize(
    ("dtype", "name", "shape", "axis", "count", "largest"),
    [
        ("f", "float", (3, 9001), 1, 7, 1),
        ("f", "float", (1031, 2), 0, 1, 0),
        ("q", "int64", (2, 700, 3), 1, 20, 0),
        ("B", "uint8", (1001,), 0, 60, 1),
    ],
)
def test_top_k_of_a_long_line_breaks_ties_by_position(dtype, name, shape, axis, count, largest):
    text = f"""g ({name}{list(shape)} x) => (y, i) <int64[1] k = {{{count}}}> {{
        y, i = TopK <axis = {axis}, largest = {largest}> (x, k) }}"""
    module, random = veritune.compile(parsed(text), strict=True), np.random.default_rng(0)
    ends = (-np.inf, np.inf, np.nan) if dtype == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    lines = [random.integers(0, most, shape).astype(dtype) for most in (3, 250)]
    lines += [np.full(shape, end, dtype) for end in ends]
    lines += [
        np.where(random.random(shape) < 0.004, np.array(end, dtype), lines[1]) for end in ends
    ]
    lines.append(np.sort(lines[1], axis))
    for x in lines:
        ranks = np.unique(x, return_inverse=True)[1].reshape(shape)
        order = np.argsort(-ranks if largest else ranks, axis, kind="stable")
        positions = order.take(range(count), axis)
        outputs = module.run({"x": x})
        np.testing.assert_array_equal(outputs["i"], positions)
        np.testing.assert_array_equal(outputs["y"], np.take_along_axis(x, positions, axis))


@pytest.mark.parametrize("length", [1, 2, 15, 16, 17, 32, 33, 100])
def test_a_sort_is_stable_within_its_first_runs_and_between_them(length):
    text = f"""g (int32[{length}, 9] x) => (y, i) <int64[1] k = {{{length}}}> {{
        y, i = TopK <axis = 0, largest = 0> (x, k) }}"""
    x = np.random.default_rng(length).integers(-3, 4, (length, 9), np.int32)
    positions = veritune.compile(parsed(text), strict=True).run({"x": x})["i"]
    np.testing.assert_array_equal(positions, np.argsort(x, 0, kind="stable"))


@pytest.mark.parametrize("length", [150, "N"])
def test_the_values_of_each_head_are_packed(cli, length):
    ports = ", ".join(f"float[1, {length}, 3, 16] {name}" for name in "qkv")
    model = parsed(f"""g ({ports}) => (y) {{
        a = Transpose <perm = [0, 2, 1, 3]> (q)
        b = Transpose <perm = [0, 2, 3, 1]> (k)
        c = Transpose <perm = [0, 2, 1, 3]> (v)
        s = MatMul(a, b) p = Softmax(s) y = MatMul(p, c) }}""")
    module = veritune.compile(model, strict=True)
    feeds = {name: normal(1, 150, 3, 16, seed=seed) for seed, name in enumerate("qkv")}
    assert_same(module.run(feeds), run_onnxruntime(model, feeds))
    if length == 150:
        module.save("a.vtm")
        assert "copy -> 3x150x16" in cli("inspect", "a.vtm").stdout


def test_one_copy_gathers_and_spreads_a_factor_whose_margin_no_product_reads(cli):
    model = parsed("""g (float[130, 9] a, float[9, 200] b) => (y) {
        starts = Constant <value_ints = [0, 3]> ()
        ends = Constant <value_ints = [9, 131]> ()
        axes = Constant <value_ints = [0, 1]> ()
        steps = Constant <value_ints = [1, 2]> ()
        part = Slice(b, starts, ends, axes, steps)
        y = MatMul(a, part) }""")
    module = veritune.compile(model, strict=True)
    feeds = {"a": normal(130, 9), "b": normal(9, 200, seed=1)}
    feeds["b"][:, 131:] = np.nan
    assert_same(module.run(feeds), run_onnxruntime(model, feeds))
    module.save("a.vtm")
    copies = [it for it in cli("inspect", "a.vtm").stdout.splitlines() if "copy" in it]
    assert len(copies) == 1
    assert "9x80" in copies[0]


@pytest.mark.parametrize("length", [40, "N"])
def test_a_long_window_reads_padding_from_memory(cli, length):
    text = f"""g (float[2, 8, {length}] x) => (y) {{
        y = Conv <group = 2, pads = [16, 9], strides = [2]> (x, w) }}"""
    model = with_weights(text, w=normal(16, 4, 32))
    module = veritune.compile(model, strict=True)
    for size in (40,) if length == 40 else (7, 8, 101):
        feeds = {"x": normal(2, 8, size)}
        assert_same(module.run(feeds), run_onnxruntime(model, feeds))
    if length == 40:
        module.save("a.vtm")
        assert "64" in "".join(
            it for it in cli("inspect", "a.vtm").stdout.splitlines() if "copy" in it
        )


def test_a_file_holds_a_filter_once_though_winograd_transforms_it(cli):
    text = """g (float[1, 4, 28, 28] x) => (y) {
        h = Conv(x, first) y = Conv <pads = [1, 1, 1, 1]> (h, w) }"""
    weights, feeds = normal(500, 256, 3, 3), {"x": normal(1, 4, 28, 28)}
    model = with_weights(text, first=normal(256, 4, 1, 1), w=weights)
    module = veritune.compile(model, strict=True)
    module.save("a.vtm")
    veritune.load("a.vtm").save("b.vtm")
    held = re.search(r"(\d+) bytes of weights", cli("inspect", "a.vtm").stdout)
    assert int(held[1]) > 2.5 * weights.nbytes
    for name in ("a.vtm", "b.vtm"):
        assert Path(name).stat().st_size < 1.5 * weights.nbytes
        np.testing.assert_array_equal(veritune.load(name).run(feeds)["y"], module.run(feeds)["y"])
    assert_correct(model, feeds, actual=module.run(feeds))
