"""Open shapes, shapes that depend on values, and what is kept of them."""

import re
import sqlite3
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import veritune
from backends import BACKENDS, on
from models import assert_same, ints, model, node, normal, parsed, run_onnxruntime, typed_model

WEIGHT = normal(256, 256)
LAYER = model([node("MatMul", "x,w", "p"), node("Relu", "p")], {"x": ["n", 256]}, {"w": WEIGHT})


def test_an_open_model_is_compiled_on_first_use():
    module = veritune.compile(LAYER)
    assert module.inputs["x"].shape == ("n", 256)
    for rows in (3, 0, 17, 3):
        feeds = {"x": normal(rows, 256)}
        assert_same(module.run(feeds), run_onnxruntime(LAYER, feeds))
    with pytest.raises(veritune.InputError, match=r'takes \["n", 256\]'):
        module.run({"x": normal(3, 255)})


def test_an_artifact_holds_several_shapes_and_each_packing_of_their_weights_once(cli):
    onnx.save(LAYER, "layer.onnx")
    shapes = ["--shape", "x=24x256", "--shape", "x=48x256", "--shape", "x=96x256"]
    assert cli("compile", "layer.onnx", *shapes, "-o", "all.vtm", "--json")["variants"] == 3
    report = cli("inspect", "all.vtm", "--json")
    # A weight is packed in panels as wide as the tile, of which the last is filled up.
    schedules = [part["steps"][0]["schedule"] for part in (report, *report["others"])]
    tiles = [re.search(r"tile \d+x(\d+)x(\d+)", schedule) for schedule in schedules]
    panels = {int(tile[1]) * int(tile[2]) for tile in tiles}
    assert len(panels) < 3
    assert report["weight_bytes"] == sum(-(-256 // panel) * panel * 256 * 4 for panel in panels)
    assert len(cli("check", "all.vtm", "--json")["kernels"]) == 3
    loaded = veritune.load("all.vtm")
    assert loaded.inputs["x"].shape == (None, 256)
    for rows in (48, 24, 96):
        feeds = {"x": normal(rows, 256)}
        assert_same(loaded.run(feeds), run_onnxruntime(LAYER, feeds))
    with pytest.raises(veritune.InputError, match=r"not compiled for .*\[5, 256\].*\[24, 256\]"):
        loaded.run({"x": normal(5, 256)})


def test_nothing_compiled_is_nothing_to_save():
    with pytest.raises(veritune.InputError, match="still open"):
        veritune.compile(LAYER).save("open.vtm")


def test_plans_persist_and_survive_damage_and_other_weights():
    feeds = {"x": normal(5, 256)}
    expected = run_onnxruntime(LAYER, feeds)
    assert_same(veritune.compile(LAYER, db="r.db").run(feeds), expected)
    (plan,) = Path("r-plans").iterdir()
    assert plan.stat().st_size < WEIGHT.nbytes / 4
    written = plan.stat().st_ino
    assert_same(veritune.compile(LAYER, db="r.db").run(feeds), expected)
    assert plan.stat().st_ino == written

    content = bytearray(plan.read_bytes())
    content[len(content) // 2] ^= 1
    plan.write_bytes(content)
    assert_same(veritune.compile(LAYER, db="r.db").run(feeds), expected)
    assert plan.stat().st_ino != written

    other = model(LAYER.graph.node, {"x": ["n", 256]}, {"w": -WEIGHT})
    assert_same(veritune.compile(other, db="r.db").run(feeds), run_onnxruntime(other, feeds))


def test_a_new_length_borrows_the_nearest_tuned_tiles(cli):
    onnx.save(LAYER, "layer.onnx")
    cli("tune", "layer.onnx", "--shape", "x=40x256", "--trials", "0", "--db", "r.db")
    with sqlite3.connect("r.db") as store:
        store.execute("UPDATE trials SET schedule = 'block 8x256; tile 3x1x4 unroll 2'")
    for rows, borrows in ((55, True), (400, False)):
        cli("compile", "layer.onnx", "--shape", f"x={rows}x256", "--db", "r.db", "-o", "a.vtm")
        (step,) = cli("inspect", "a.vtm", "--json")["steps"]
        assert step["schedule"].endswith("tile 3x1x4 unroll 2") == borrows


def test_the_cache_is_bounded_and_frequent_compiling_warns(cli):
    source = typed_model([node("Shape", "x")], {"x": (np.float32, ["n"])})
    module = veritune.compile(source, reproducible=True)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for size in range(70):
            assert module.run({"x": normal(size)})["y"] == [size]
    assert ["pad the inputs" in str(warning.message) for warning in caught] == [True]
    module.save("all.vtm")
    assert 1 + len(cli("inspect", "all.vtm", "--json")["others"]) == 64


def test_reports_name_what_passes_between_parts_by_its_node(cli):
    nodes = [node("Relu", "x", "r"), node("NonZero", "r", "t"), node("Neg", "t")]
    module = veritune.compile(typed_model(nodes, {"x": (np.float32, [12])}))
    module.run({"x": normal(12)})
    module.save("parts.vtm")
    assert cli("inspect", "parts.vtm", "--json")["question"].endswith(" of NonZero 't'")
    for command in ("inspect", "check"):
        assert not re.search(r"%\d", cli(command, "parts.vtm").stdout)


def test_an_input_decides_a_shape():
    source = typed_model(
        [node("Mul", "s,one", "t"), node("Neg", "x", "n"), node("Reshape", "n,t")],
        {"x": (np.float32, [12]), "s": (np.int64, [2])},
        {"one": ints(1)},
    )
    module = veritune.compile(source)
    for shape in ((3, 4), (6, -1), (3, 4)):
        result = module.run({"x": normal(12), "s": ints(*shape)})["y"]
        np.testing.assert_array_equal(result, -normal(12).reshape(shape), strict=True)
    with pytest.raises(veritune.InputError, match="cannot reshape"):
        module.run({"x": normal(12), "s": ints(5, 5)})


FILTER = typed_model(
    [
        node("MatMul", "x,w", "p"),
        node("Greater", "p,zero", "positive"),
        node("NonZero", "positive", "places"),
        node("Transpose", "places", "rows"),
        node("GatherND", "p,rows"),
    ],
    {"x": (np.float32, [2, 256])},
    {"w": WEIGHT, "zero": np.float32(0)},
)


@on(BACKENDS)
def test_what_follows_a_count_is_specialised_on_it(backend):
    module = veritune.compile(FILTER, strict=True, **backend.options)
    for x in (normal(2, 256), np.zeros((2, 256), np.float32)):
        assert_same(module.run({"x": x}), run_onnxruntime(FILTER, {"x": x}))


def test_parts_are_saved_for_the_sample_and_compute_nothing_twice(cli):
    onnx.save(FILTER, "filter.onnx")
    np.save("x.npy", normal(2, 256))
    assert "--inputs" in cli("compile", "filter.onnx", "-o", "a.vtm", status=2).stderr
    cli("compile", "filter.onnx", "--inputs", "x.npy", "-o", "a.vtm")
    timed = cli("bench", "a.vtm", "--inputs", "x.npy", "--time", "1ms", "--json")["kernels"]
    assert sum("matmul" in kernel["kernel"] for kernel in timed) == 1
    loaded = veritune.load("a.vtm")
    assert_same(loaded.run({"x": normal(2, 256)}), run_onnxruntime(FILTER, {"x": normal(2, 256)}))
    with pytest.raises(veritune.InputError, match="not compiled for"):
        loaded.run({"x": 0 * normal(2, 256)})


def test_an_initializer_that_is_an_input_can_be_overridden():
    source = model([node("Add", "x,b")], {"x": [3], "b": [3]}, {"b": normal(3, seed=1)})
    module = veritune.compile(source)
    assert list(module.inputs) == ["x"]
    x = normal(3)
    np.testing.assert_array_equal(module.run({"x": x})["y"], x + normal(3, seed=1))
    np.testing.assert_array_equal(module.run({"x": x, "b": x})["y"], x + x)


def test_sequences_are_lists():
    kind = helper.make_tensor_sequence_value_info
    graph = helper.make_graph(
        [node("SequenceErase", "s")],
        "test",
        [kind("s", TensorProto.FLOAT, None)],
        [kind("y", TensorProto.FLOAT, None)],
    )
    compiled = veritune.compile(helper.make_model(graph))
    for _ in range(2):
        (first,) = compiled.run({"s": [normal(2), normal(3, 1)]})["y"]
        np.testing.assert_array_equal(first, normal(2))
        assert compiled.run({"s": [normal(2)]})["y"] == []
        compiled.save("lists.vtm")
        compiled = veritune.load("lists.vtm")


def test_an_artifact_keeps_an_input_optional():
    module = veritune.compile(model([node("Neg", "b")], {"b": [3]}, {"b": normal(3)}))
    module.run({"b": normal(3, seed=1)})
    module.save("default.vtm")
    np.testing.assert_array_equal(veritune.load("default.vtm").run({})["y"], -normal(3))


def test_a_run_keeps_all_its_parts_however_many():
    text = """g (int64[1] x, int64 limit) => (int64[T] y) <bool t = {1}, int64[1] one = {1}> {
        y = Loop ("", t, x) <body = b (int64 i, bool c, int64[A] s) => (bool d, int64[B] longer) {
            last = ReduceMax (s)
            next = Add (last, one)
            longer = Concat <axis = 0> (s, next)
            d = Less (next, limit) }> }"""
    feeds = {"x": ints(0), "limit": np.array(70)}
    module = veritune.compile(parsed(text))
    module.run(feeds)
    module.save("long.vtm")
    assert veritune.load("long.vtm").run(feeds)["y"].tolist() == list(range(71))
