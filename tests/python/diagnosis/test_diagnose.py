"""Each verdict, on results whose cause is known."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, numpy_helper

import veritune
from elsewhere import ROOT
from mobilenet import mobilenet
from models import ints, model, node, normal, parsed, run_onnxruntime, single, typed_model
from planted import distorted, narrowed, run
from veritune.testing import assert_correct

REGRESSIONS = sorted((ROOT / "tests/data/regressions").iterdir())
NET = mobilenet(size=32, width=0.25, classes=200, blocks=4)
FEEDS = {"data": normal(1, 3, 32, 32)}


def judged(source, feeds, result):
    return veritune.diagnose(source, feeds, {"it": result})["it"]


def words_of(judgement):
    return " ".join([judgement.summary, *judgement.evidence, judgement.next_step or ""])


def in_float16(source):
    source = onnx.ModelProto.FromString(source.SerializeToString())
    for weight in source.graph.initializer:
        half = numpy_helper.to_array(weight).astype(np.float16)
        weight.CopyFrom(numpy_helper.from_array(half, weight.name))
    for port in [*source.graph.input, *source.graph.output]:
        port.type.tensor_type.elem_type = TensorProto.FLOAT16
    return source


def test_the_baseline_is_the_one_in_tf32(cli):
    onnx.save(NET, "net.onnx")
    np.savez("in.npz", **FEEDS)
    np.savez("baseline.npz", **run(narrowed(NET, 10), FEEDS))
    np.savez("compiled.npz", **veritune.compile(NET).run(FEEDS))
    words = ["diagnose", "net.onnx", "--inputs", "in.npz"]
    words += ["--result", "baseline=baseline.npz", "--result", "compiled=compiled.npz"]
    results = cli(*words, "--json", status=1)["results"]
    assert results["compiled"]["verdict"] == "correct"
    baseline = results["baseline"]
    assert (baseline["verdict"], baseline["mantissa_bits"]) == ("reduced-precision", 10)
    assert "TF32" in baseline["summary"]
    assert "allow_tf32" in baseline["next_step"]
    assert "use_tf32" in baseline["next_step"]
    assert cli(*words, status=1).stdout.startswith("baseline: reduced-precision\n")


@pytest.mark.parametrize("everything", [False, True])
@pytest.mark.parametrize("kinds", [("Conv", "Gemm"), ("Conv",), ("Gemm",)])
@pytest.mark.parametrize("bits", [10, 7])
def test_the_mantissa_is_named(bits, kinds, everything):
    found = judged(NET, FEEDS, run(narrowed(NET, bits, kinds), FEEDS, everything=everything))
    assert (found.verdict, found.mantissa_bits) == ("reduced-precision", bits)


@pytest.mark.parametrize("tensor", ["conv0", "conv6", "relu14", "conv24"])
def test_a_fault_as_small_as_tf32_is_still_a_fault(tensor):
    tf32 = judged(NET, FEEDS, run(narrowed(NET, 10), FEEDS)).outputs[0].error
    shape = run(NET, FEEDS, everything=True)[tensor].shape
    column = np.arange(shape[-1]) == shape[-1] - 1
    large = judged(NET, FEEDS, run(distorted(NET, tensor, times=1 + column / 10), FEEDS))
    times = 1 + column / 10 * tf32 / large.outputs[0].error
    found = judged(NET, FEEDS, run(distorted(NET, tensor, times=times), FEEDS))
    assert found.outputs[0].error == pytest.approx(tf32, rel=0.3)
    assert (found.verdict, found.tensor) == ("wrong", None)


def test_a_model_that_funnels_all_errors_one_way_excuses_no_fault():
    """Here one fault in eight has a cosine above 0.55 with some precision's error."""
    source = mobilenet(size=32, width=0.25, classes=1000, blocks=2)
    tensors = run(source, FEEDS, everything=True)
    random = np.random.default_rng(0)
    results = {}
    for name in list(tensors)[1:]:
        channels = tensors[name].shape[1:2] + (1,) * (tensors[name].ndim - 2)
        for size in (3e-4, 1e-3, 5e-3):
            times = 1 + size * random.standard_normal(channels)
            results[f"{name} {size}"] = run(distorted(source, name, times=times), FEEDS)
    verdicts = [it.verdict for it in veritune.diagnose(source, FEEDS, results).values()]
    assert set(verdicts) <= {"wrong", "inconclusive"}
    assert verdicts.count("wrong") >= 0.75 * len(verdicts)


def test_every_faulty_node_is_listed_and_no_other():
    faulty = distorted(distorted(NET, "conv6", times=1.001), "relu20", plus=0.5)
    found = judged(NET, FEEDS, run(faulty, FEEDS, everything=True))
    assert (found.verdict, found.tensor) == ("wrong", "conv6")
    assert found.faulty_nodes == ['Conv "conv6"', 'Relu "relu20"']
    assert len(found.layers) == len(NET.graph.node)


def test_a_few_intermediates_narrow_it_down():
    result = run(distorted(NET, "conv6", times=1.1), FEEDS, everything=True)
    found = judged(NET, FEEDS, {name: result[name] for name in ("relu5", "relu8", "probabilities")})
    assert found.tensor == "relu8"
    assert found.faulty_nodes == [
        'Conv "conv6" + BatchNormalization "batchnormalization7" + Relu "relu8"'
    ]


def damaged(where, change):
    def damage(y):
        y[where] = change(y[where])

    return damage


def damage_border(y):
    inside = y[..., 1:-1, 1:-1].copy()
    y *= 0.5
    y[..., 1:-1, 1:-1] = inside


PATTERNS = {
    "in one channel, 5": damaged(np.s_[:, 5], lambda y: y * y),
    "on the border of the last two axes, 1 deep": damage_border,
    "in the tail of a row, its last 3 of 19": damaged(np.s_[..., 16:], lambda y: y + normal(3)),
    "a constant offset of 0.25": damaged(..., lambda y: y + 0.25),
    "1.5 times the right value": damaged(..., lambda y: y * 1.5),
    "the right values in the wrong places": damaged(np.s_[:, 2:4], lambda y: y[:, ::-1].copy()),
    "1 NaN": damaged((0, 1, 2, 3), lambda y: np.nan),
    "[0, 1, 2, 3] is": damaged((0, 1, 2, 3), lambda y: y + 1e-3),
}


@pytest.mark.parametrize("pattern", PATTERNS)
def test_the_pattern_is_described(pattern):
    source = single("Conv", [1, 4, 12, 19], normal(8, 4, 3, 3), pads=[1] * 4)
    feeds = {"x": normal(1, 4, 12, 19)}
    result = run_onnxruntime(source, feeds)
    PATTERNS[pattern](result["y"])
    found = judged(source, feeds, result)
    assert (found.verdict, found.faulty_nodes) == ("wrong", ['Conv "it"'])
    assert pattern in found.outputs[0].pattern


MISTAKES = {
    "zeros": np.zeros_like,
    "bgr": lambda x: x[:, ::-1].copy(),
    "channels-last": lambda x: np.moveaxis(x, 1, -1).reshape(x.shape),
    "scaled-by-255": lambda x: x / 255,
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_the_right_answer_to_another_input(mistake):
    found = judged(NET, FEEDS, run(NET, {"data": MISTAKES[mistake](FEEDS["data"])}))
    assert (found.verdict, found.cause) == ("different-input", mistake)


def test_an_input_that_no_mistake_gives_is_wrong():
    assert judged(NET, FEEDS, run(NET, {"data": normal(1, 3, 32, 32, seed=1)})).verdict == "wrong"


def test_undefined_elements_are_named_and_excuse_no_others():
    source = parsed("""shifts (uint32[200] x, uint32[200] count) => (uint32[200] y) {
        shifted = BitShift<direction = "LEFT">(x, count)
        y = Add(shifted, x) }""")
    feeds = {"x": np.full(200, 3, np.uint32), "count": np.arange(1, 201, dtype=np.uint32)}
    masked = (feeds["x"] << (feeds["count"] % 32)) + feeds["x"]
    found = judged(source, feeds, masked)
    assert (found.verdict, found.tensor) == ("undefined-behavior", "shifted")
    found = judged(source, feeds, np.where(feeds["count"] < 32, masked, feeds["x"]))
    assert found.verdict == "correct"
    assert "Another runtime may differ" in words_of(found)
    masked[4] += 1
    found = judged(source, feeds, masked)
    assert found.verdict == "wrong"
    assert "1 of 200 elements is off; [4] is 100, not 99" in found.outputs[0].pattern


def test_only_a_near_tie_may_flip():
    weights = normal(64, 5)
    weights[:, 0] = normal(64)
    weights[:, 1] = normal(64)[::-1]
    x = np.stack([normal(64) + normal(64)[::-1], normal(64)])
    nodes = [node("MatMul", "x,w", "scores"), node("ArgMax", "scores", axis=1, keepdims=0)]
    source = typed_model(nodes, {"x": (np.float32, [2, 64])}, {"w": weights})
    verdicts = {
        (a, b): judged(source, {"x": x}, np.int64([a, b])) for a in range(3) for b in (0, 1)
    }
    assert {verdicts[0, 0].verdict, verdicts[1, 0].verdict} == {"correct", "unstable"}
    assert {verdicts[2, 0].verdict, verdicts[2, 1].verdict} == {"wrong"}
    assert {verdicts[0, 1].verdict, verdicts[1, 1].verdict} <= {"wrong", "inconclusive"}
    assert "ArgMax" in verdicts[0, 0].summary + verdicts[1, 0].summary


def test_an_overflow_of_float16_names_its_first_tensor():
    nodes = [
        node("Mul", "x,k", "large"),
        node("Mul", "large,large", "square"),
        node("Sqrt", "square"),
    ]
    source = model(nodes, {"x": [500]}, {"k": np.float32(200)})
    large = normal(500).astype(np.float16) * np.float16(200)
    with np.errstate(over="ignore"):
        found = judged(source, {"x": normal(500)}, np.sqrt(large * large).astype(np.float32))
    assert (found.verdict, found.cause) == ("reduced-precision", "fp16-overflow")
    assert found.tensor == "square"


def test_flushed_subnormals_are_a_remark_or_a_verdict():
    x = {"x": normal(300)}
    tiny = x["x"] * np.float32(2e-38)
    flushed = np.where(np.abs(tiny) < np.finfo(np.float32).tiny, np.float32(0), tiny)
    nodes = [node("Mul", "x,down", "tiny"), node("Mul", "tiny,up")]
    source = model(nodes, {"x": [300]}, {"down": np.float32(2e-38), "up": np.float32(1e38)})
    found = judged(source, x, flushed * np.float32(1e38))
    assert (found.verdict, found.cause) == ("reduced-precision", "flushed-subnormals")
    assert judged(source, x, tiny * np.float32(1e38)).verdict == "correct"

    found = judged(single("Exp", [2]), {"x": np.float32([0, -95])}, np.float32([1, 0]))
    assert found.verdict == "correct"
    assert "flushes subnormals" in words_of(found)


def test_a_cast_that_is_left_out_is_no_precision():
    nodes = [
        node("Cast", "x", "half", to=TensorProto.FLOAT16),
        node("Cast", "half", to=TensorProto.FLOAT),
    ]
    source, x = model(nodes, {"x": [300]}), normal(300)
    assert judged(source, {"x": x}, x.astype("f2").astype("f4")).verdict == "correct"
    assert judged(source, {"x": x}, x).verdict == "wrong"


def test_the_first_nan_is_named():
    nan = np.where(np.arange(16) == 3, np.nan, 0)
    found = judged(NET, FEEDS, run(distorted(NET, "conv6", plus=nan), FEEDS, everything=True))
    assert (found.verdict, found.tensor) == ("wrong", "conv6")
    assert 'first NaN is at [0, 0, 0, 3] of "conv6"' in words_of(found)

    source = model([node("Log", "x", "log"), node("Neg", "log")], {"x": [2]})
    found = judged(source, {"x": np.float32([1, -1])}, np.float32([0, np.nan]))
    assert found.verdict == "correct"
    assert 'model itself has NaN on these inputs, first at [1] of "log"' in words_of(found)


def test_one_scalar_is_too_little_to_name_a_cause():
    source = single("MatMul", [300], normal(300, seed=1))
    feeds = {"x": normal(300)}
    right = run_onnxruntime(source, feeds)["y"]
    tf32 = run(narrowed(source, 10), feeds)["y"]
    assert judged(source, feeds, right).verdict == "correct"
    for result in (tf32, 2 * right - tf32):
        found = judged(source, feeds, result)
        assert found.verdict == "inconclusive"
        assert "too thin" in found.summary
    assert judged(source, feeds, right + 30).verdict == "wrong"


def test_a_float16_model_has_float16s_noise():
    source, feeds = in_float16(NET), {"data": FEEDS["data"].astype(np.float16)}
    results = {"peer": run(source, feeds), "own": "cpu"}
    results["layers"] = run(source, feeds, everything=True)
    results["fault"] = run(distorted(NET, "conv6", times=1.3), FEEDS)["probabilities"].astype("f2")
    found = veritune.diagnose(source, feeds, results)
    assert [it.verdict for it in found.values()] == ["correct"] * 3 + ["wrong"], found
    assert found["peer"].outputs[0].noise > 1e-4


def test_a_large_element_hides_no_fault_in_a_small_one():
    source = single("Add", [64], np.where(np.arange(64) < 32, -1e9, 0).astype(np.float32))
    feeds = {"x": normal(64)}
    result = run_onnxruntime(source, feeds)
    assert judged(source, feeds, result).verdict == "correct"
    result["y"][40] += 0.1
    assert judged(source, feeds, result).verdict == "wrong"


def test_a_fully_masked_row_excuses_no_other():
    mask = np.zeros((16, 16), np.float32)
    mask[:, 12:] = mask[15] = -1e4
    source = model(
        [node("Add", "x,m", "sum"), node("Softmax", "sum")], {"x": [16, 16]}, {"m": mask}
    )
    feeds = {"x": normal(16, 16)}
    result = run_onnxruntime(source, feeds)
    assert judged(source, feeds, result).verdict == "correct"
    result["y"][:8] *= 1.002
    assert judged(source, feeds, result).verdict == "wrong"


@pytest.mark.parametrize("mode", ["linear", "cubic", "nearest"])
def test_a_resize_may_round_its_coordinates(mode):
    source = single("Resize", [1, 1, 300, 500], None, None, ints(1, 1, 224, 224), mode=mode)
    feeds = {"x": normal(1, 1, 300, 500)}
    result = run_onnxruntime(source, feeds)["y"]
    assert judged(source, feeds, result).verdict in ("correct", "unstable")
    assert judged(source, feeds, result * np.float32(1.01)).verdict == "wrong"


def test_a_gelu_may_cancel_far_below_zero():
    source, feeds = single("Gelu", [2000], approximate="tanh"), {"x": normal(2000) - 7}
    assert judged(source, feeds, run_onnxruntime(source, feeds)).verdict == "correct"


def test_many_near_ties_excuse_no_regular_fault():
    nodes = [
        node("Mul", "x,k", "scaled"),
        node("Cast", "scaled", "bytes", to=TensorProto.UINT8),
        node("Cast", "bytes", "pixels", to=TensorProto.FLOAT),
        node("Conv", "pixels,w"),
    ]
    source = model(nodes, {"x": [1, 3, 32, 32]}, {"k": np.float32(255), "w": normal(8, 3, 3, 3)})
    feeds = {"x": (np.random.default_rng(0).integers(0, 256, (1, 3, 32, 32)) / 255).astype("f4")}
    right = run_onnxruntime(source, feeds)["y"]
    row = right.copy()
    row[0, 3, -1] += 8
    found = veritune.diagnose(source, feeds, {"right": right, "row": row, "all": right + 2})
    assert [it.verdict for it in found.values()] == ["correct", "wrong", "wrong"]


def test_values_that_all_fit_16_bits_name_their_precision():
    source, feeds = single("MatMul", [8, 300], normal(300, 20)), {"x": normal(8, 300)}
    half = run_onnxruntime(source, feeds)["y"].astype(np.float16)
    found = judged(source, feeds, half.astype(np.float32))
    assert (found.verdict, found.cause) == ("reduced-precision", "fp16")
    assert judged(source, feeds, half * np.float16(1.05)).verdict == "wrong"


def test_integers_are_exact_beyond_float64():
    source = typed_model([node("Neg", "x")], {"x": (np.int64, [2])})
    feeds = {"x": np.int64([2**60 + 1, 5])}
    assert judged(source, feeds, -feeds["x"]).verdict == "correct"
    assert judged(source, feeds, np.int64([-(2**60), -5])).verdict == "wrong"


def test_another_shape_is_wrong():
    found = judged(single("Relu", [2, 3]), {"x": normal(2, 3)}, normal(3, 2))
    assert found.verdict == "wrong"
    assert "its shape is [3, 2], not [2, 3]" in words_of(found)


@pytest.mark.parametrize("case", REGRESSIONS, ids=lambda case: case.name)
def test_onnxruntime_is_accused_exactly_where_it_is_wrong(case):
    about = json.loads((case / "case.json").read_text())
    feeds, expected = dict(np.load(case / "inputs.npz")), dict(np.load(case / "expected.npz"))
    assert judged(case / "model.onnx", feeds, expected).verdict == "correct"

    def optimized(inputs):
        session = onnxruntime.InferenceSession(case / "model.onnx")
        return dict(zip(expected, session.run(list(expected), inputs), strict=True))

    found = judged(case / "model.onnx", feeds, optimized)
    if found.verdict == "crash":
        assert "not supported" in words_of(found)
        return
    outputs = optimized(feeds)

    def agrees(actual, right):
        if actual.shape != right.shape or right.dtype.kind != "f":
            return np.array_equal(actual, right)
        return np.allclose(actual, right, about["rtol"], about["atol"], equal_nan=True)

    is_right = all(agrees(outputs[name], right) for name, right in expected.items())
    assert (found.verdict == "correct") == is_right, found


def test_assert_correct_fails_with_the_diagnosis():
    assert_correct(NET, FEEDS, actual=run(NET, FEEDS))
    with pytest.raises(AssertionError, match=r"actual: reduced-precision\n.*7-bit mantissa"):
        assert_correct(NET, FEEDS, actual=run(narrowed(NET, 7), FEEDS))
    with pytest.raises(TypeError):
        assert_correct(NET, FEEDS, run(NET, FEEDS))


def test_bad_results_are_refused_by_name(cli):
    onnx.save(single("Relu", [3]), "net.onnx")
    np.savez("in.npz", x=normal(3))
    np.savez("typo.npz", z=normal(3))
    np.save("right.npy", np.maximum(normal(3), 0))
    Path("text.npz").write_text("no arrays")
    words = ["diagnose", "net.onnx", "--inputs", "in.npz"]
    assert cli(*words, "--result", "right.npy").stdout.startswith("right: correct")
    for more, message in [
        ([], "nothing to judge"),
        (["--result", "a=typo.npz"], 'lacks the model\'s output "y"; the model has no "z"'),
        (["--result", "a=text.npz"], "text.npz"),
        (["--result", "a=absent.npz"], "absent.npz"),
        (["--result", "a=right.npy", "--result", "a=right.npy"], 'two results are labelled "a"'),
        (["--result", "right.npy", "--report", "in.npz"], "in.npz"),
    ]:
        assert message in cli(*words, *more, status=2).stderr
    assert list(np.load("in.npz")) == ["x"]
