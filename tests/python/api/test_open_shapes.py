"""One compile for every shape, and artifacts that hold ranges."""

import sqlite3
import warnings

import numpy as np
import onnx
import pytest

import veritune
from backends import BACKENDS, on
from models import assert_same, ints, model, node, normal, parsed, run_onnxruntime, typed_model

LAYER = model(
    [node("MatMul", "x,w", "p"), node("Softmax", "p", axis=1)],
    {"x": ["batch", "length", 24]},
    {"w": normal(24, 40) / 8},
)


def assert_right(module, source, *shape):
    feeds = {"x": normal(*shape)}
    assert_same(module.run(feeds), run_onnxruntime(source, feeds))


def variants_of(module, cli):
    module.save("all.vtm")
    return 1 + len(cli("inspect", "all.vtm", "--json").get("others", []))


@on(BACKENDS)
def test_one_compile_serves_every_shape(backend, cli):
    module = veritune.compile(LAYER, strict=True, **backend.options)
    for batch, length in ((2, 9), (1, 1), (3, 130), (1, 17), (5, 2)):
        assert_right(module, LAYER, batch, length, 24)
    assert variants_of(module, cli) == 1


@on(BACKENDS)
def test_an_artifact_takes_its_ranges_and_nothing_else(backend, cli):
    onnx.save(LAYER, "layer.onnx")
    cli("compile", "layer.onnx", "--shape", "x=1..4x2..300x24", "-o", "a.vtm", *backend.words)
    assert "1..4" in cli("inspect", "a.vtm").stdout
    words = ["--device", backend.device] if backend.device else []
    cli("check", "a.vtm", *words)
    loaded = veritune.load("a.vtm", db="new.db", strict=True, device=backend.device)
    for batch, length in ((1, 2), (4, 300), (3, 33)):
        assert_right(loaded, LAYER, batch, length, 24)
    for batch, length in ((5, 2), (1, 1), (1, 301), (0, 9)):
        with pytest.raises(veritune.InputError, match=r"not compiled for .*1\.\.4.*2\.\.300"):
            loaded.run({"x": normal(batch, length, 24)})


def test_python_takes_ranges():
    veritune.compile(LAYER, shapes={"x": (1, range(0, 9), 24)}).save("a.vtm")
    loaded = veritune.load("a.vtm")
    for length in (0, 1, 8):
        assert loaded.run({"x": normal(1, length, 24)})["y"].shape == (1, length, 40)
    with pytest.raises(veritune.InputError, match="not compiled for"):
        loaded.run({"x": normal(1, 9, 24)})


@pytest.mark.parametrize("extent", [range(5, 5), range(1, 9, 2), range(-1, 4), range(1, 2**62)])
def test_python_refuses_a_bad_range(extent):
    with pytest.raises(veritune.InputError, match=r"range|extent"):
        veritune.compile(LAYER, shapes={"x": (1, extent, 24)})


@pytest.mark.parametrize("shape", ["1x9..2x24", "1x..4x24", "1x1..x24", "1x1..2..3x24"])
def test_the_command_refuses_a_bad_range(shape, cli):
    onnx.save(LAYER, "layer.onnx")
    error = cli("compile", "layer.onnx", "--shape", f"x={shape}", "-o", "a.vtm", status=2).stderr
    assert "9..2" in error or shape in error


def test_without_shapes_an_artifact_stays_open(cli):
    onnx.save(LAYER, "layer.onnx")
    cli("compile", "layer.onnx", "-o", "a.vtm")
    assert_right(veritune.load("a.vtm"), LAYER, 3, 1000, 24)


def test_a_range_is_tuned(cli):
    onnx.save(LAYER, "layer.onnx")
    shape = ["--shape", "x=1x1..200x24", "--db", "r.db"]
    cli("tune", "layer.onnx", *shape, "--trials", "4", "-o", "a.vtm")
    with sqlite3.connect("r.db") as store:
        assert store.execute("SELECT count(*) FROM trials").fetchone()[0] >= 4
    for length in (1, 200):
        assert_right(veritune.load("a.vtm"), LAYER, 1, length, 24)


def test_a_count_stays_open(cli):
    nodes = [node("Relu", "x", "r"), node("NonZero", "r", "t"), node("Neg", "t")]
    source = typed_model(nodes, {"x": (np.float32, ["n"])})
    module = veritune.compile(source)
    for size in (20, 9, 50, 33):
        assert_right(module, source, size)
    assert variants_of(module, cli) == 2


def test_the_node_that_fixes_an_extent_is_named():
    largest = node("TopK", "x,k", "y,places", name="best")
    source = model([largest], {"x": ["n"]}, {"k": ints(2)})
    module = veritune.compile(source)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for size in (5, 6, 7):
            assert_right(module, source, size)
    assert ['TopK "best" takes no open extent' in str(it.message) for it in caught] == [True]


@pytest.mark.parametrize(
    "body",
    [
        "p = Greater(x, zero) q = Cast <to = 7> (p) k = ReduceSum(q) y, i = TopK(x, k)",
        "m = ReduceMax(x) k = Cast <to = 7> (m) r = Range(two, k, two) y = Cast <to = 1> (r)",
        "u = Unique <sorted = 0> (x) y = Concat <axis = 0> (u, x)",
        """n = If (yes) <then_branch = a () => (int64[1, A] r) {
            places = NonZero(x) r = Slice(places, first, third, one) },
            else_branch = b () => (int64[1, B] s) { s = NonZero(x) }>
            z = Cast <to = 1> (n) y = Squeeze(z, first)""",
    ],
)
def test_a_node_that_is_imported_again_keeps_the_values_that_it_has_asked_for(body):
    constants = """float zero = {0}, int64 two = {2}, bool yes = {1},
        int64[1] first = {0}, int64[1] one = {1}, int64[1] third = {3}"""
    source = parsed(f"g (float[N] x) => (float[M] y) <{constants}> {{ {body} }}")
    module = veritune.compile(source)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for x in ([3, 1, 3, -2, 5, 0, 1], [9, 0, 0, 4], [7, 1, 2, 2, 5, 6, 1]):
            feeds = {"x": np.float32(x)}
            assert_same(module.run(feeds), run_onnxruntime(source, feeds))


@pytest.mark.parametrize(
    ("body", "ranges", "taken"),
    [
        (
            "c = Concat <axis = 0> (x, z) y = Add(c, w)",
            (range(1, 9), range(1, 9), range(1, 99)),
            (3, 5, 8),
        ),
        (
            "s = Add(x, z) y = Concat <axis = 0> (s, w)",
            (range(1, 21), range(10, 41), 2),
            (15, 15, 2),
        ),
        ("r = Reshape(x, threes) y = Reshape(r, flat)", (range(1, 101), 1, 1), (33, 1, 1)),
    ],
)
def test_ranges_cover_extents_that_depend_on_each_other(body, ranges, taken):
    constants = "int64[2] threes = {-1, 3}, int64[1] flat = {-1}"
    head = "g (float[A] x, float[B] z, float[C] w) => (float[D] y)"
    source = parsed(f"{head} <{constants}> {{ {body} }}")
    shapes = {name: (own,) for name, own in zip("xzw", ranges, strict=True)}
    veritune.compile(source, shapes=shapes).save("a.vtm")
    feeds = {name: normal(size) for name, size in zip("xzw", taken, strict=True)}
    assert_same(veritune.load("a.vtm").run(feeds), run_onnxruntime(source, feeds))


def test_a_refusal_says_which_extents_are_equal(cli):
    onnx.save(model([node("Add", "x,z")], {"x": ["n"], "z": ["n"]}), "add.onnx")
    cli("compile", "add.onnx", "--shape", "x=2..9", "-o", "a.vtm")
    error = cli("check", "a.vtm", "--shape", "x=3", "--shape", "z=5", status=2).stderr
    assert '"x" [n0 = 2..9] and "z" [n0]' in error


@pytest.mark.parametrize(
    ("mode", "transformation"), [("nearest", "tf_half_pixel_for_nn"), ("linear", "half_pixel")]
)
def test_a_resize_leaves_an_open_axis_alone_when_it_has_the_wanted_length(mode, transformation):
    method = {"coordinate_transformation_mode": transformation, "nearest_mode": "round_prefer_ceil"}
    resize = node("Resize", "x,none,none,sizes", mode=mode, **method)
    weights = {"none": np.float32([]), "sizes": ints(1, 6)}
    module = veritune.compile(model([resize], {"x": [1, "n"]}, weights, opset=11))
    module.run({"x": normal(1, 9)})
    x = np.float32([[1, 2, np.inf, 4, 5, 6]])
    np.testing.assert_array_equal(module.run({"x": x})["y"], x)
