"""Each output element keeps to the bounds of docs/semantics.md, on any input.

VERITUNE_TEST_SCALE multiplies the number of random graphs.
"""

import os

import numpy as np
import onnx
import pytest

import veritune
from backends import ACCELERATORS, BACKENDS, CPU, on
from contract import Bounded
from models import floats, ints, model, node, normal, parsed, single, typed_model

SCALE = float(os.environ.get("VERITUNE_TEST_SCALE", "1"))


@pytest.fixture(autouse=True)
def quiet_overflows():
    with np.errstate(all="ignore"):
        yield


def hostile(random, shape):
    """Ordinary values, and then up to two kinds of trouble."""
    x = random.standard_normal(shape)
    x = [x, np.abs(x), np.maximum(x, 0), np.full(shape, 0.1), 200 + x][random.integers(5)]
    for _ in range(random.integers(3)):
        box = tuple(slice(random.integers(n), None) for n in shape[-2:])
        spot = tuple(random.integers(n) for n in shape)
        match random.integers(6):
            case 0:
                x = x * (random.random(shape) < random.choice([0.002, 0.02, 0.2]))
            case 1:
                x[..., box[0], box[1]] *= random.choice([0, 1e-20, 1e-4, 0.03, 30, 1e4])
            case 2:
                x[spot] = random.choice([1e2, 1e3, 1e6, 1e20, 3e38])
            case 3:
                x[spot] = random.choice([np.nan, np.inf, -np.inf])
            case 4:
                x = x * random.choice([1e-36, 1e-20, 1e15, 1e34])
            case 5:
                x = x * 10 ** random.uniform(-6, 6, (*shape[:2], *[1] * (len(shape) - 2)))
    return x.astype(np.float32)


def filters(random, shape):
    w = random.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))
    match random.integers(8):
        case 0:
            w = np.abs(w)
        case 1:
            w[:, :, -1, 1:] = 0
        case 2:
            w *= random.random(shape) < 0.9
        case 3:
            w *= 10 ** random.uniform(-3, 3, (1, shape[1], 1, 1))
        case 4:
            w[0, 1:] = 0
    return w.astype(np.float32)


def random_scale(random, graph, shape):
    if random.random() < 0.5:
        size = random.choice([1e-6, 0.5, 3, 1e6])
        graph.scale((size * random.uniform(-1, 1, shape)).astype(np.float32))


def image_graph(seed):
    """The weights depend on the seed alone; each call of the result draws another input."""

    def draw(inputs):
        random = np.random.default_rng(seed)
        graph = Bounded(hostile(inputs, (1, 64, *random.integers(16, 27, 2))))
        # The first layer puts the channels last, which Winograd needs, and mixes nothing.
        graph.convolve(np.eye(64, dtype=np.float32)[..., None, None], [0] * 4)
        graph.error[np.isfinite(graph.error)] = 0
        size = random.choice([3, 3, 3, 5])
        graph.convolve(filters(random, (64, 64, size, size)), [int(random.integers(2))] * 4)
        random_scale(random, graph, (64, 1, 1))
        if random.random() < 0.5:
            graph.relu()
        return graph

    return draw


def long_graph(seed):
    def draw(inputs):
        random = np.random.default_rng(seed)
        shape = [int(random.integers(1, 6)), int(random.integers(3, 12)), 3_000]
        shape[2] += int(random.integers(9_000))
        kind = random.integers(4)
        graph = Bounded(hostile(inputs, shape if kind == 0 else list(random.permutation(shape))))
        longest = int(np.argmax(graph.shape))
        if kind == 0:
            weights = [normal(shape[2], 5), np.full((shape[2], 5), 0.3, np.float32)]
            graph.multiply_by_matrix(weights[random.integers(2)])
        elif kind == 1:
            graph.cumulate(longest)
        else:
            graph.sum(sorted({longest, int(random.integers(3))}))
        random_scale(random, graph, ())
        return graph

    return draw


def hold_to_contract(draw, seed, backend):
    inputs = np.random.default_rng([seed, 1])
    module = veritune.compile(draw(inputs).model(), threads=2, strict=True, **backend.options)
    judged = []
    for turn in range(12):
        graph = draw(inputs)
        violations = graph.violations(module.run({"x": graph.x})["y"])
        assert len(violations) == 0, (turn, violations[0])
        judged.append(np.isfinite(graph.error).mean())
    assert np.mean(judged) > 0.5


@pytest.mark.parametrize("seed", range(round(10 * SCALE)))
@pytest.mark.parametrize("family", [image_graph, long_graph])
def test_random_graphs_on_hostile_inputs(family, seed):
    hold_to_contract(family(seed), seed, CPU)


@on(ACCELERATORS)
@pytest.mark.parametrize("seed", range(100, 100 + round(2 * SCALE)))
def test_long_sums_on_an_accelerator(seed, backend):
    hold_to_contract(long_graph(seed), seed, backend)


def with_and_without_winograd(weights, shape):
    def graph_of(x):
        graph = Bounded(x.astype(np.float32))
        graph.convolve(np.eye(64, dtype=np.float32)[..., None, None], [0] * 4)
        graph.error[:] = 0
        graph.convolve(weights.astype(np.float32), [weights.shape[2] // 2] * 4)
        return graph

    source = graph_of(np.zeros(shape)).model()
    modules = [veritune.compile(source, threads=2, winograd=flag) for flag in (True, False)]

    def run(x):
        graph = graph_of(x)
        return graph, *(module.run({"x": graph.x})["y"] for module in modules)

    return run


@pytest.mark.parametrize(("outer_taps", "factor"), [(1, 1), (0.004, 4096)], ids=["even", "peaked"])
def test_winograd_on_both_sides_of_its_guard(outer_taps, factor):
    random = np.random.default_rng(0)
    shape = (1, 64, 24, 24)
    weights = random.choice([-1, 1], (64, 64, 3, 3)) * random.uniform(0.9, 1.1, (64, 64, 3, 3))
    weights[..., np.arange(9).reshape(3, 3) != 4] *= outer_taps
    run = with_and_without_winograd(weights, shape)
    was_direct = []
    for contrast in np.geomspace(1, 1e4, 16):
        for bright in (np.s_[..., ::3, ::3], np.s_[..., 9:, :], np.s_[..., 10, 10]):
            x = random.standard_normal(shape)
            x[bright] *= contrast
            graph, y, direct = run(x)
            graph.error *= factor
            assert len(graph.violations(y)) == 0, contrast
            was_direct.append(np.array_equal(y, direct))
    assert 0.2 < np.mean(was_direct) < 0.8


def test_a_masked_pixel_changes_nothing():
    weights = normal(64, 64, 5, 5)
    weights[..., 2, 2] = 0
    x = normal(1, 64, 24, 24)
    run = with_and_without_winograd(weights, x.shape)
    before = run(x)[1]
    x[..., 10, 10] *= 2
    np.testing.assert_array_equal(run(x)[1][..., 10, 10], before[..., 10, 10])


def test_winograd_keeps_zeros_and_nan_to_their_windows(cli):
    layers = [node("Conv", "x,v", "a"), node("Conv", "a,w", pads=[1] * 4)]
    weights = {"v": normal(64, 64, 1, 1), "w": normal(64, 64, 3, 3)}
    onnx.save(model(layers, {"x": [1, 64, 32, 32]}, weights), "net.onnx")
    for words, has_winograd in [([], True), (["--no-winograd"], False)]:
        cli("compile", "net.onnx", "-o", "net.vtm", *words)
        assert ("winograd" in cli("inspect", "net.vtm").stdout) == has_winograd
        module = veritune.load("net.vtm")
        x = normal(1, 64, 32, 32)
        x[0, 5, 13, 13] = np.nan
        reached = np.zeros(x.shape, bool)
        reached[..., 12:15, 12:15] = True
        np.testing.assert_array_equal(np.isnan(module.run({"x": x})["y"]), reached)
        x[..., 13:, :] = 0
        assert not module.run({"x": x})["y"][..., 14:, :].any()


def test_a_norm_after_a_convolution_of_a_large_flat_picture():
    x = (0.8 + 0.01 * normal(1, 3, 360, 640)).astype(np.float32)
    ones = np.ones(8, np.float32)
    weights = {"w": normal(8, 3, 1, 1), "g": ones, "b": 0 * ones}
    nodes = [node("Conv", "x,w", "c"), node("InstanceNormalization", "c,g,b")]
    y = veritune.compile(model(nodes, {"x": x.shape}, weights), strict=True).run({"x": x})["y"]
    c = np.einsum("kc,nchw->nkhw", weights["w"][..., 0, 0].astype(float), x)
    exact = (c - c.mean((2, 3), keepdims=True)) / np.sqrt(c.var((2, 3), keepdims=True) + 1e-5)
    np.testing.assert_allclose(y, exact, rtol=0, atol=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_mean_of_many_rows(dtype):
    x = np.full((500_000, 2), 0.1, dtype)
    source = typed_model([node("ReduceMean", "x,a")], {"x": (dtype, x.shape)}, {"a": ints(0)})
    for outputs in (veritune.compile(source).run({"x": x}), veritune.reference(source, {"x": x})):
        np.testing.assert_allclose(outputs["y"], x[:1], rtol=5 * np.finfo(dtype).eps)


def test_a_running_sum_never_falls_and_keeps_an_infinity():
    x = (np.abs(normal(20_000)) * (normal(20_000, seed=1) > 0)).astype(np.float32)
    x[-9] = np.inf
    y = veritune.compile(single("CumSum", x.shape, np.int64(0))).run({"x": x})["y"]
    assert (y[1:] >= y[:-1]).all()
    np.testing.assert_allclose(y, x.cumsum(dtype=float), rtol=2e-7)


@on(BACKENDS)
def test_many_updates_of_one_element(backend):
    x = np.full(30_000, 0.1, np.float32)
    weights = {"bins": np.zeros(3, np.float32), "places": np.arange(x.size) % 2}
    nodes = [node("ScatterElements", "bins,places,x", reduction="add")]
    module = veritune.compile(model(nodes, {"x": x.shape}, weights), strict=True, **backend.options)
    np.testing.assert_allclose(module.run({"x": x})["y"], [1500, 1500, 0], rtol=2e-7)


def test_a_gain_after_a_product_does_not_make_its_terms_overflow():
    weights = {"w": floats(1.1, -1.1, 0.3).reshape(3, 1), "gain": np.float32(1e6)}
    nodes = [node("MatMul", "x,w", "p"), node("Mul", "p,gain")]
    module = veritune.compile(model(nodes, {"x": [1, 3]}, weights))
    assert np.isfinite(module.run({"x": floats(2**113, 2**113, 1)[None]})["y"]).all()


def test_a_small_scale_does_not_make_terms_underflow():
    weights = {"w": np.full((4096, 1), 1.1, np.float32), "gain": np.float32(1e-4)}
    nodes = [node("MatMul", "x,w", "p"), node("Mul", "p,gain")]
    module = veritune.compile(model(nodes, {"x": [1, 4096]}, weights))
    y = module.run({"x": np.full((1, 4096), 5e-38, np.float32)})["y"]
    np.testing.assert_allclose(y, [[4096 * 1.1 * 5e-42]], rtol=321 * 2**-24)


def test_a_scale_stays_on_its_own_factor():
    nodes = [node("Mul", "k,s", "small"), node("MatMul", "q,small")]
    module = veritune.compile(model(nodes, {"q": [1, 1], "k": [1, 1]}, {"s": np.float32(1 / 32)}))
    y = module.run({"q": floats(2**-149)[None], "k": floats(2**126)[None]})["y"]
    assert y == 2**-28


@pytest.mark.parametrize(
    "body",
    [
        """q = Mul(x, s) k = Mul(x, s) t = Transpose<perm = [0, 1, 3, 2]>(k)
           scores = MatMul(q, t) p = Softmax(scores) y = MatMul(p, x)""",
        "y = Attention(x, x, x)",
    ],
    ids=["spelt out", "operator"],
)
def test_scaled_factors_do_not_overflow_their_product(body):
    text = f"g (float[1, 2, 16, 64] x) => (float[1, 2, 16, 64] y) <float s = {{0.35}}> {{ {body} }}"
    x = np.full((1, 2, 16, 64), 4e18, np.float32)
    y = veritune.compile(parsed(text, opset=23, ir_version=11)).run({"x": x})["y"]
    np.testing.assert_allclose(y, x, rtol=1e-6)


ODD = "Asin Asinh Atan Atanh Ceil Erf Floor Round Sin Sinh Softsign Sqrt Tan Tanh Expm1 Log1p"


@on(BACKENDS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.filterwarnings('ignore:the check of the whole.*change "y11", "y24" by little')
def test_a_zero_keeps_its_sign(dtype, backend):
    constants = {"three": dtype(3), "half": dtype(0.5), "whole": np.int64(5), "less": dtype(-3)}
    kept = [(kind, "x") for kind in ODD.split()]
    kept += [("Div", "x,three"), ("Mul", "x,three"), ("Pow", "x,three"), ("Pow", "x,whole")]
    cases = [(*case, [0.0, -0.0]) for case in [*kept, ("Elu", "x")]]
    cases += [("Neg", "x", [-0.0, 0.0]), ("Div", "x,less", [-0.0, 0.0])]
    cases += [("Abs", "x", [0.0, 0.0]), ("Pow", "x,half", [0.0, 0.0])]
    names = [f"y{i}" for i in range(len(cases))]
    nodes = [node(*case[:2], name) for case, name in zip(cases, names, strict=True)]
    source = typed_model(nodes, {"x": (dtype, [2])}, constants, 29, ",".join(names))
    feeds = {"x": np.array([0.0, -0.0], dtype)}
    module = veritune.compile(source, strict=True, **backend.options)
    for outputs in (module.run(feeds), veritune.reference(source, feeds)):
        wrong = [
            (kind, operands)
            for (kind, operands, zeros), name in zip(cases, names, strict=True)
            if outputs[name].tobytes() != np.array(zeros, dtype).tobytes()
        ]
        assert wrong == []


def test_a_negative_scale_gives_a_product_of_zeros_its_sign():
    nodes = [node("MatMul", "x,w", "p"), node("Div", "p,by")]
    source = model(nodes, {"x": [1, 3]}, {"w": normal(3, 4), "by": np.float32(-3)})
    assert np.signbit(veritune.compile(source).run({"x": np.zeros((1, 3), np.float32)})["y"]).all()
