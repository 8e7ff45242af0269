"""Random operators: their distributions, and when their numbers change and when they repeat."""

import math

import numpy as np
import onnx
import onnx.parser
import pytest

import veritune
from backends import BACKENDS, on

COUNT = 200_000
NOISE = "(float[4, 50] x) => (float[4, 50] y) { n = RandomNormalLike(x) y = Add(x, n) }"
X = {"x": np.zeros((4, 50), np.float32)}


def parsed(text):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 22]> graph {text}')


def drawn(text, **inputs):
    module = veritune.compile(parsed(text), strict=True)
    module.seed(1)
    return list(module.run(inputs).values())


def assert_distributed(numbers, cumulative):
    """Kolmogorov and Smirnov's test, at a level of about one in a million."""
    ordered = np.sort(numbers.astype(float).ravel())
    gaps = cumulative(ordered) - (np.arange(ordered.size) + 0.5) / ordered.size
    assert np.abs(gaps).max() < 2.7 / math.sqrt(ordered.size)


def assert_unrelated(first, second):
    correlation = np.corrcoef(first.ravel(), second.ravel())[0, 1]
    assert abs(correlation) < 5 / math.sqrt(first.size)


@pytest.mark.parametrize(("name", "code"), [("float", 1), ("double", 11)])
def test_uniform_and_normal(name, code):
    attributes = f"shape = [400, 500], dtype = {code}"
    uniform, normal = drawn(f"""() => ({name}[400, 500] u, {name}[400, 500] n) {{
        u = RandomUniform<{attributes}, low = -2.0, high = 6.0>()
        n = RandomNormal<{attributes}, mean = 3.0, scale = 2.0>() }}""")
    assert_distributed(uniform, lambda x: (x + 2) / 8)
    assert_distributed(normal, lambda x: (1 + np.vectorize(math.erf)((x - 3) / 8**0.5)) / 2)
    assert_unrelated(uniform, normal)
    for numbers in (uniform, normal):
        assert_unrelated(numbers[1:], numbers[:-1])
        assert_unrelated(numbers[:, 1:], numbers[:, :-1])


def test_a_uniform_number_stays_within_its_bounds():
    narrow, wide = drawn(f"""() => (float16[{COUNT}] h, float[{COUNT}] w) {{
        h = RandomUniform<shape = [{COUNT}], dtype = 10>()
        w = RandomUniform<shape = [{COUNT}], low = -3e38, high = 3e38>() }}""")
    assert narrow.dtype == np.float16 and narrow.min() >= 0 and narrow.max() < 1
    assert_distributed(wide, lambda x: (x + 3e38) / 6e38)


def test_bernoulli():
    chances = np.float32([0, 0.1, 0.5, 1])
    text = f"(float[{COUNT}, 4] p) => (bool[{COUNT}, 4] y) {{ y = Bernoulli<dtype = 9>(p) }}"
    (y,) = drawn(text, p=np.tile(chances, (COUNT, 1)))
    np.testing.assert_allclose(y.mean(0), chances, rtol=0, atol=0.006)
    assert not y[:, 0].any() and y[:, 3].all()


def test_multinomial():
    chances = np.array([[0, 0.2, 0, 0.8, 0], [0.25, 0.25, 0.25, 0.125, 0.125]])
    with np.errstate(divide="ignore"):
        logits = (np.log(chances) + np.array([[500], [-500]])).astype(np.float32)
    body = f"y = Multinomial<sample_size = {COUNT}>(x)"
    (y,) = drawn(f"(float[2, 5] x) => (int32[2, {COUNT}] y) {{ {body} }}", x=logits)
    shares = np.array([np.bincount(row, minlength=5) for row in y]) / COUNT
    np.testing.assert_allclose(shares, chances, rtol=0, atol=0.006)
    assert not shares[chances == 0].any()


@pytest.mark.parametrize("row", [[0, np.inf], [0, np.nan], [-np.inf, -np.inf]])
def test_multinomial_refuses_a_row_that_is_no_distribution(row):
    with pytest.raises(veritune.InputError, match="in row 1 is not finite"):
        drawn(
            "(float[2, 2] x) => (int32[2, 1] y) { y = Multinomial(x) }", x=np.float32([[0, 0], row])
        )


def test_a_node_with_a_seed_and_no_input_is_checked_conclusively():
    (y,) = drawn("() => (float[300] y) { y = RandomNormal<shape = [300], seed = 1.0>() }")
    assert 0.7 < y.std() < 1.3


def test_the_name_of_the_seed_is_reserved():
    source = parsed("(float[2] x) => (float[2] y) { y = Neg(x) }")
    source.graph.node[0].output[0] = source.graph.output[0].name = "veritune.seed"
    with pytest.raises(veritune.UnsupportedError, match="is reserved"):
        veritune.compile(source)


@pytest.mark.filterwarnings("ignore:.*takes none of the generated inputs.*the ratio must be")
def test_dropout_in_training():
    module = veritune.compile(
        parsed(f"""(float[{COUNT}] x, float r, bool t) => (float[{COUNT}] y, bool[{COUNT}] m) {{
            y, m = Dropout(x, r, t) }}""")
    )
    x = np.arange(COUNT, dtype=np.float32)

    def run(ratio, trains):
        return module.run({"x": x, "r": np.array(ratio, np.float32), "t": np.array(trains)})

    module.seed(1)
    y, mask = run(0.75, True).values()
    assert abs(mask.mean() - 0.25) < 0.006
    np.testing.assert_array_equal(y, 4 * x * mask)
    for ratio, trains in ((0.75, False), (0, True)):
        y, mask = run(ratio, trains).values()
        assert mask.all() and np.array_equal(y, x)
    with pytest.raises(veritune.InputError, match=r"Dropout .*less than 1"):
        run(1, True)


@on(BACKENDS)
def test_each_run_draws_anew_and_a_seed_repeats_the_references_numbers(backend):
    module = veritune.compile(parsed(NOISE), strict=True, **backend.options)
    assert list(module.inputs) == ["x"]
    runs = [module.run(X)["y"] for _ in range(2)]
    for seed in (7, 7, 8):
        module.seed(seed)
        runs += [module.run(X)["y"] for _ in range(2)]
    assert len({run.tobytes() for run in runs}) == 6
    np.testing.assert_array_equal(runs[2:4], runs[4:6])
    expected = veritune.reference(parsed(NOISE), X, seed=7)["y"]
    np.testing.assert_allclose(runs[2], expected, rtol=0, atol=1e-5)


def test_modules_differ_unless_the_node_has_a_seed():
    for attribute, distinct in (("", 4), ("<seed = 3.0>", 2)):
        source = parsed(NOISE.replace("Like", "Like" + attribute))
        modules = [veritune.compile(source) for _ in range(2)]
        assert len({it.run(X)["y"].tobytes() for it in modules * 2}) == distinct


@pytest.mark.parametrize("trips", [3, 300], ids=["few", "many"])
def test_each_trip_of_a_loop_draws_anew(trips):
    (y,) = drawn(f"""() => (float[{trips}, 8] y) <int64 n = {{{trips}}}, bool c = {{1}}> {{
        y = Loop(n, c) <body = g (int64 i, bool go) => (bool on, float[8] row) {{
            on = Identity(go) row = RandomUniform<shape = [8]>() }}> }}""")
    assert len({row.tobytes() for row in y}) == trips


def test_the_parts_of_a_run_share_its_numbers():
    source = parsed("""(float[40] p) => (int64[1, ?] where, float[40] b) {
        b = Bernoulli(p) where = NonZero(b) }""")
    module, inputs = veritune.compile(source), {"p": np.full(40, 0.5, np.float32)}
    module.seed(5)
    where, b = module.run(inputs).values()
    np.testing.assert_array_equal(where, np.nonzero(b))
    np.testing.assert_array_equal(where, veritune.reference(source, inputs, seed=5)["where"])


def test_a_random_number_can_decide_a_shape_after_a_value_has():
    source = parsed("""(float[3] x) => (int64[1, ?] where, float[?] y) {
        where = NonZero(x) u = RandomUniform<shape = [1], high = 9.0>()
        n = Cast<to = 7>(u) y = ConstantOfShape(n) }""")
    module, inputs = veritune.compile(source), {"x": np.float32([1, 0, 2])}
    for seed in range(3):
        module.seed(seed)
        assert (
            module.run(inputs)["y"].shape
            == veritune.reference(source, inputs, seed=seed)["y"].shape
        )


def test_an_artifact_hides_its_seed_and_the_command_sets_it(cli):
    onnx.save(parsed(NOISE), "noise.onnx")
    np.savez("in.npz", **X)
    cli("compile", "noise.onnx", "-o", "noise.vtm")
    assert list(cli("inspect", "noise.vtm", "--json")["inputs"]) == ["x"]
    assert cli("check", "noise.onnx", "--inputs", "in.npz", "--json")["check"]["status"] == "passed"
    cli("bench", "noise.vtm", "--time", "0.01s")
    cli("run", "noise.vtm", "--inputs", "in.npz", "--seed", 7, "-o", "out.npz")
    module = veritune.load("noise.vtm")
    module.seed(7)
    np.testing.assert_array_equal(np.load("out.npz")["y"], module.run(X)["y"])


def test_no_runtime_is_blamed_for_its_own_random_numbers():
    with pytest.raises(veritune.UnsupportedError, match='RandomNormalLike "n": it draws random'):
        veritune.diagnose(parsed(NOISE), X, {"given": {"y": X["x"]}})
