"""Quantised and 16-bit models: their results, their kernels and their size."""

import platform
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnxruntime import quantization

import veritune
from elsewhere import AGENTS, OTHER, OTHER_TRIPLE
from models import model, node, normal, run_onnxruntime, typed_model

U8, S8 = quantization.QuantType.QUInt8, quantization.QuantType.QInt8


def codes(random, dtype, *shape):
    limits = np.iinfo(dtype)
    return random.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def random_layer(seed):
    """Its scales are powers of two, so that floats are exact, and ties are many."""
    random = np.random.default_rng(seed)
    first, second, result = random.choice([np.uint8, np.int8], 3)
    groups, filters = [(1, 19), (1, 32), (3, 12), (6, 6)][seed % 4]
    channels = 6 * random.integers(1, 4) if groups < 6 else 6
    size, count = random.integers(1 + (groups == 6), 4), random.choice([1, filters])
    x = codes(random, first, 2, channels, 9, 8)
    zeros = codes(random, second, count) * second(random.integers(2))
    weights = {
        "w": codes(random, second, filters, channels // groups, size, size),
        "ws": np.exp2(random.integers(-9, -6, count)).astype(np.float32),
        "wz": zeros,
        "b": random.integers(-64, 64, filters).astype(np.float32) / 16,
        "xs": np.float32(1 / 16),
        "xz": codes(random, first) * first(random.integers(2)),
        "ys": np.float32(0.25),
        "yz": codes(random, result),
    }
    window = {
        "pads": random.integers(0, size, 4).tolist(),
        "strides": random.integers(1, 3, 2).tolist(),
        "dilations": random.integers(1, 3, 2).tolist(),
    }
    nodes = [
        node("DequantizeLinear", "x,xs,xz", "a"),
        node("DequantizeLinear", "w,ws,wz", "f", axis=0),
        node("Conv", "a,f,b", "c", group=groups, **window),
        node(random.choice(["Relu", "Identity", "Abs"]), "c", "r"),
        node("QuantizeLinear", "r,ys,yz"),
    ]
    return nodes, {name: np.asarray(it) for name, it in weights.items()}, x


@pytest.mark.parametrize("seed", range(32))
def test_a_convolution_of_codes_is_exact(cli, seed):
    nodes, weights, x = random_layer(seed)
    shape = ["n", x.shape[1], "h", "w"] if seed >= 24 else x.shape
    source = typed_model(nodes, {"x": (x.dtype, shape)}, weights)
    module = veritune.compile(source, strict=True)
    for feeds in [{"x": x}, {"x": x[:1, :, 1:, 2:]}][: 1 + (seed >= 24)]:
        np.testing.assert_array_equal(module.run(feeds)["y"], run_onnxruntime(source, feeds)["y"])
    module.save("a.vtm")
    assert re.search("^int8 ", cli("inspect", "a.vtm").stdout, re.M)


@pytest.mark.parametrize("first", [np.uint8, np.int8])
@pytest.mark.parametrize("second", [np.uint8, np.int8])
@pytest.mark.parametrize("given", ["a", "a,az,bz", "a,az,b,bz"])
def test_zero_points_of_rows_and_columns_may_come_with_a_run(first, second, given):
    random = np.random.default_rng(0)
    tensors = {
        "a": codes(random, first, 5, 37),
        "b": codes(random, second, 37, 21),
        "az": codes(random, first, 5),
        "bz": codes(random, second, 21),
    }
    a, b, az, bz = (it.astype(np.int32) for it in tensors.values())
    feeds = {name: tensors.pop(name) for name in given.split(",")}
    inputs = {name: (it.dtype, it.shape) for name, it in feeds.items()}
    source = typed_model([node("MatMulInteger", "a,b,az,bz")], inputs, tensors)
    actual = veritune.compile(source, strict=True).run(feeds)["y"]
    np.testing.assert_array_equal(actual, (a - az[:, None]) @ (b - bz))


def test_padding_stands_for_zero_whatever_the_runs_zero_point_is():
    random = np.random.default_rng(0)
    feeds = {"x": codes(random, np.uint8, 1, 3, 6, 7), "z": np.array(93, np.uint8)}
    inputs = {name: (it.dtype, it.shape) for name, it in feeds.items()}
    weights = {"w": codes(random, np.uint8, 9, 3, 3, 3)}
    source = typed_model([node("ConvInteger", "x,w,z", pads=[1, 2, 0, 1])], inputs, weights)
    actual = veritune.compile(source, strict=True).run(feeds)["y"]
    np.testing.assert_array_equal(actual, run_onnxruntime(source, feeds)["y"])


def test_codes_are_found_behind_transpositions_and_padding_and_with_a_scale_of_zero(cli):
    random = np.random.default_rng(0)
    weights = {
        "w": codes(random, np.uint8, 24, 40),
        "ws": np.float32([0, *np.exp2(random.integers(-9, -6, 23))]),
        "wz": codes(random, np.uint8, 24),
        "s": np.array(0.5, np.float32),
        "z": np.array(93, np.uint8),
        "pads": np.int64([1, 2, 0, 3]),
    }
    nodes = [
        node("DequantizeLinear", "x,s,z", "a"),
        node("Pad", "a,pads", "padded"),
        node("DequantizeLinear", "w,ws,wz", "b", axis=0),
        node("Transpose", "b", "turned"),
        node("MatMul", "padded,turned"),
    ]
    feeds = {"x": codes(random, np.uint8, 5, 35)}
    source = typed_model(nodes, {"x": (np.uint8, [5, 35])}, weights)
    module = veritune.compile(source, strict=True)
    np.testing.assert_array_equal(module.run(feeds)["y"], run_onnxruntime(source, feeds)["y"])
    module.save("a.vtm")
    assert re.search("^int8 ", cli("inspect", "a.vtm").stdout, re.M)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize(("axis", "shape"), [(0, ()), (0, (300,)), (1, (256,))])
def test_a_quantised_table_stays_in_bytes(cli, dtype, axis, shape):
    random = np.random.default_rng(0)
    weights = {
        "w": codes(random, dtype, 300, 256),
        "s": np.array(random.uniform(0.1, 1, shape), np.float32),
        "z": codes(random, dtype, *shape),
    }
    nodes = [node("DequantizeLinear", "w,s,z", "table", axis=axis), node("Gather", "table,x")]
    source = typed_model(nodes, {"x": (np.int64, [2, "n"])}, weights)
    feeds = {"x": random.integers(-300, 300, (2, 7))}
    module = veritune.compile(source, strict=True)
    np.testing.assert_array_equal(module.run(feeds)["y"], run_onnxruntime(source, feeds)["y"])
    module.save("a.vtm")
    assert cli("inspect", "a.vtm", "--json")["weight_bytes"] < 1.15 * weights["w"].nbytes


def test_a_sum_that_int32_cannot_hold_stays_in_floats():
    terms = 70_000
    weights = {"w": np.full((terms, 2), -128, np.int8), "s": np.array(1, np.float32)}
    nodes = [node("DequantizeLinear", "x,s", "a"), node("DequantizeLinear", "w,s", "b")]
    source = typed_model([*nodes, node("MatMul", "a,b")], {"x": (np.uint8, [1, terms])}, weights)
    actual = veritune.compile(source).run({"x": np.full((1, terms), 255, np.uint8)})["y"]
    np.testing.assert_allclose(actual, -128 * 255 * terms, rtol=1e-6)


def test_nan_is_quantised_to_zero_and_infinities_saturate():
    x = np.float32([np.nan, np.inf, -np.inf, 0.5, 1.5, -2.5, 1e30, 5e6])
    for zero in (np.int8(-3), np.uint8(7), np.int16(1001)):
        weights = {"s": np.array(1, np.float32), "z": np.array(zero), "i": np.zeros(8, np.uint8)}
        nodes = [node("QuantizeLinear", "x,s,z"), node("DequantizeLinear", "i,s", "o")]
        source = typed_model(nodes, {"x": (x.dtype, x.shape)}, weights, 21, "y,o")
        low, high, z = np.iinfo(zero.dtype).min, np.iinfo(zero.dtype).max, int(zero)
        actual = veritune.compile(source, strict=True).run({"x": x})["y"]
        assert actual.tolist() == [0, high, low, z, z + 2, z - 2, high, high]


def network():
    """A stem, a pool, a depthwise block with a residual, two branches and a classifier."""
    shapes = {
        "stem": (32, 3, 3, 3),
        "depthwise": (32, 1, 3, 3),
        "pointwise": (32, 32, 1, 1),
        "branch": (64, 32, 3, 3),
    }
    weights = {
        name: normal(*it) / np.float32(np.prod(it[1:]) ** 0.5) for name, it in shapes.items()
    }
    weights |= {"bias": normal(32) / 4, "dense": normal(96 * 8 * 8, 100) / 64}
    same = {"pads": [1] * 4}
    nodes = [
        node("Conv", "x,stem,bias", "a", **same),
        node("Relu", "a", "b"),
        node("MaxPool", "b", "c", kernel_shape=[3, 3], strides=[2, 2], **same),
        node("Conv", "c,depthwise", "d", group=32, **same),
        node("Conv", "d,pointwise", "e"),
        node("Add", "e,c", "f"),
        node("Conv", "f,branch", "g", **same),
        node("Concat", "g,f", "h", axis=1),
        node("Flatten", "h", "i"),
        node("MatMul", "i,dense"),
    ]
    return model(nodes, {"x": [1, 3, 16, 16]}, weights)


class Samples(quantization.CalibrationDataReader):
    def __init__(self):
        self.left = [{"x": normal(1, 3, 16, 16, seed=seed)} for seed in range(8)]

    def get_next(self):
        return self.left.pop() if self.left else None


def quantised(form, activations=U8):
    if form == "dynamic":
        quantization.quantize_dynamic(network(), "q.onnx", weight_type=S8, per_channel=True)
    else:
        options = {"per_channel": True, "activation_type": activations, "weight_type": S8}
        quantization.quantize_static(
            network(), "q.onnx", Samples(), quantization.QuantFormat[form], **options
        )
    return "q.onnx"


def distance(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


FEEDS = {"x": normal(1, 3, 16, 16)}


@pytest.mark.parametrize(
    ("form", "activations"), [("QDQ", U8), ("QDQ", S8), ("QOperator", U8), ("dynamic", U8)]
)
def test_each_form_becomes_integer_kernels_with_narrow_weights(cli, form, activations):
    path = quantised(form, activations)
    module = veritune.compile(path, strict=True)
    actual = module.run(FEEDS)["y"]
    assert distance(actual, veritune.reference(path, FEEDS)["y"]) < 0.02
    assert distance(actual, run_onnxruntime(network(), FEEDS)["y"]) < 0.06
    report = cli("check", path, "--json")
    products = [
        it["kernel"]
        for it in report["kernels"]
        if "k=" in it["kernel"] or "depthwise" in it["kernel"]
    ]
    assert len(products) == 5
    assert all(name.startswith("int8 ") for name in products)
    if form != "dynamic":
        assert any(
            it["kernel"].startswith("max pool") and it["kernel"].endswith("int8")
            for it in report["kernels"]
        )
    module.save("a.vtm")
    assert cli("inspect", "a.vtm", "--json")["weight_bytes"] < 1.15 * Path(path).stat().st_size


def test_bench_holds_products_of_bytes_against_their_own_peak(cli):
    report = cli("bench", quantised("QDQ"), "--time", "1ms", "--json")
    peaks = {it["kernel"]: it["peak_gflops"] for it in report["kernels"]}
    (of_bytes,) = {peak for name, peak in peaks.items() if name.startswith("int8 ")}
    (of_floats,) = {peak for name, peak in peaks.items() if not name.startswith("int8 ")}
    assert of_floats == report["peak_gflops"] != of_bytes > 0


def test_every_processor_gives_the_same_bits(cli):
    path = quantised("QDQ")
    expected = veritune.compile(path, strict=True).run(FEEDS)["y"]
    agent = f"-L /usr/{OTHER_TRIPLE} {AGENTS}/{OTHER_TRIPLE}/bin/veritune-agent"
    cpus = {"aarch64": ["neon", "neon+dotprod", "neon+i8mm"], "x86_64": ["sse2", "avx2"]}
    for cpu in cpus[OTHER]:
        cli("compile", path, "-o", "a.vtm", "--triple", OTHER_TRIPLE, "--cpu", cpu)
        assert cli("inspect", "a.vtm", "--json")["isa"] == cpu
        module = veritune.load("a.vtm", device=f"exec:qemu-{OTHER} -cpu max {agent}", strict=True)
        np.testing.assert_array_equal(module.run(FEEDS)["y"], expected)
    cli("compile", path, "-o", "a.vtm", "--cpu", cpus[platform.machine()][0])
    np.testing.assert_array_equal(veritune.load("a.vtm", strict=True).run(FEEDS)["y"], expected)


def test_an_extension_is_needed_only_by_code_that_uses_it(cli):
    onnx.save(network(), "float.onnx")
    command = ["-o", "a.vtm", "--triple", "aarch64-linux-gnu", "--cpu", "neoverse-v1"]
    for path, isa in [("float.onnx", "neon"), (quantised("QDQ"), "neon+i8mm")]:
        cli("compile", path, *command)
        assert cli("inspect", "a.vtm", "--json")["isa"] == isa
    if OTHER == "aarch64":
        agent = f"-L /usr/{OTHER_TRIPLE} {AGENTS}/{OTHER_TRIPLE}/bin/veritune-agent"
        with pytest.raises(veritune.UnsupportedError, match=r"i8mm.*which this processor lacks"):
            veritune.load("a.vtm", device=f"exec:qemu-aarch64 -cpu cortex-a72 {agent}")


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("cpu", [None, "sse2" if OTHER == "aarch64" else "neon"])
def test_weights_of_16_bits_stay_so(cli, dtype, cpu):
    filters, dense = normal(48, 32, 3, 3).astype(dtype), normal(6, 200).astype(dtype)
    dense[:, :50] *= dtype(2.0**-16)
    nodes = [
        node("Cast", "filters", "f", to=1),
        node("Cast", "dense", "d", to=1),
        node("Conv", "x,f", "c"),
        node("MatMul", "c,d"),
    ]
    source = model(nodes, {"x": [1, 32, 8, 8]}, {"filters": filters, "dense": dense})
    feeds = {"x": normal(1, 32, 8, 8)}
    veritune.compile(source, strict=True, cpu=cpu).save("a.vtm")
    assert cli("inspect", "a.vtm", "--json")["weight_bytes"] < 1.15 * source.ByteSize()
    actual, expected = (
        veritune.load("a.vtm").run(feeds)["y"],
        veritune.reference(source, feeds)["y"],
    )
    for part in (np.s_[..., :50], np.s_[..., 50:]):
        assert distance(actual[part], expected[part]) < 1e-6


def test_diagnose_names_saturation_and_only_that():
    random = np.random.default_rng(0)
    a, b = codes(random, np.uint8, 16, 64), codes(random, np.int8, 64, 24)
    nodes = [
        node("MatMulInteger", "x,small", "first", name="safe"),
        node("MatMulInteger", "x,b", "second", name="full"),
        node("Add", "first,second"),
    ]
    source = typed_model(nodes, {"x": (a.dtype, a.shape)}, {"small": b // 4, "b": b})
    pairs = (a[:, :, None] * b.astype(np.int32)).reshape(16, 32, 2, 24).sum(2, np.int32)
    safe = a @ (b // 4).astype(np.int32)
    results = {
        str(limit): safe + pairs.clip(-limit, limit - 1).sum(1, np.int32)
        for limit in (2**15, 2**14, 2**20)
    }
    saturated, other, exact = veritune.diagnose(source, {"x": a}, results).values()
    assert (saturated.cause, saturated.tensor) == ("saturation", "second")
    assert '"full"' in saturated.summary
    assert "session.x64quantprecision" in saturated.next_step
    assert (other.verdict, exact.verdict) == ("wrong", "correct")


@pytest.mark.parametrize("padding", [0, 1])
def test_saturation_is_named_whether_or_not_a_runtime_pads_the_channels(padding):
    random = np.random.default_rng(0)
    x, w = codes(random, np.uint8, 1, 3, 8, 8), codes(random, np.int8, 16, 3, 2, 2)
    source = typed_model([node("ConvInteger", "x,w")], {"x": (x.dtype, x.shape)}, {"w": w})
    windows = np.lib.stride_tricks.sliding_window_view(x[0].astype(np.int32), (2, 2), (1, 2))
    terms = np.pad(np.einsum("chwij,fcij->fhwijc", windows, w), [(0, 0)] * 5 + [(0, padding)])
    result = terms.reshape(1, 16, 7, 7, -1, 2).sum(-1).clip(-(2**15), 2**15 - 1).sum(-1, np.int32)
    assert veritune.diagnose(source, {"x": x}, {"peer": result})["peer"].cause == "saturation"
