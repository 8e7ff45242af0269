"""Control flow, functions and selection, where the random graphs do not reach."""

import numpy as np
import pytest

import veritune
from models import assert_same, floats, ints, normal, parsed, run_onnxruntime, single

HEADER = {"opset": 20, "ir_version": 10, "domains": ["local"]}
LOCAL = '<domain: "local", opset_import: ["": 20, "local": 1]>'


def run(text, **feeds):
    feeds = {name: np.asarray(value) for name, value in feeds.items()}
    return veritune.compile(parsed(text, **HEADER)).run(feeds)


def test_functions_take_attributes_defaults_and_overloads():
    text = f"""g (float[2] x) => (float[2] a, float[2] b, float[2] c, float[2] d) {{
        a = local.Leak <slope = 0.5> (x)
        b = local.Leak (x)
        c = local.Leak:twice <outer = 0.5> (x)
        d = local.Leak:twice (x)
    }}
    {LOCAL} Leak <slope: float = 0.25> (a) => (x) {{ x = LeakyRelu <alpha: float = @slope> (a) }}
    <domain: "local", overload: "twice", opset_import: ["local": 1]> Leak <outer> (x) => (y) {{
        a = local.Leak <slope: float = @outer> (x)
        y = local.Leak <slope: float = @outer> (a)
    }}"""
    results = run(text, x=floats(-16, 1))
    assert [results[name][0] for name in "abcd"] == [-8, -4, -4, -1]


def test_nested_loops_and_branches_see_outer_names():
    text = """g (float[3] x, int64 n) => (float[3] y, float[?, 3] rows) <float[3] w = {1, 2, 3}> {
        y, rows = Loop (n, , x) <body = outer (int64 i, bool c, float[3] s)
                                     => (bool c2, float[3] t, float[3] row) {
            t = Loop (i, c, s) <body = inner (int64 j, bool d, float[3] u) => (bool e, float[3] v) {
                e = Identity (d)
                one = Constant <value_int = 1> ()
                first = Less (j, one)
                v = If (first) <then_branch = a () => (float[3] p) { p = Mul (u, w) },
                                else_branch = b () => (float[3] q) { q = Add (u, x) }>
            }>
            c2 = Identity (c)
            row = Sub (t, w)
        }>
    }"""
    feeds = {"x": floats(1, -2, 0.5), "n": np.array(4)}
    assert_same(run(text, **feeds), run_onnxruntime(parsed(text, **HEADER), feeds))


def test_a_loop_may_compute_a_shape():
    text = """g (int64[1] x) => (float[?] y, float[?] z) <int64 n = {3}, int64[1] one = {1}> {
        a, b = Loop (n, , one, x) <body = b (int64 i, bool c, int64[1] s, int64[1] t)
                                       => (bool c, int64[1] s2, int64[1] t2) {
            s2 = Add (s, s)
            t2 = Add (t, s)
        }>
        y = ConstantOfShape (a)
        z = ConstantOfShape (b)
    }"""
    assert [array.size for array in run(text, x=ints(2)).values()] == [8, 9]


def test_a_loop_fills_a_sequence_until_its_data_says_stop():
    text = """g (float x) => (float[?] y) <bool yes = {1}, float limit = {20}> {
        none = SequenceEmpty ()
        last, all = Loop ("", yes, x, none) <body = b (int64 i, bool c, float s, seq(float) items)
                                                => (bool more, float t, seq(float) longer) {
            t = Add (s, s)
            longer = SequenceInsert (items, t)
            more = Less (t, limit)
        }>
        y = ConcatFromSequence <axis = 0, new_axis = 1> (all)
    }"""
    assert run(text, x=np.float32(3))["y"].tolist() == [6, 12, 24]


def test_a_loop_without_a_condition_ignores_its_bodys():
    text = """g (float x) => (float y) <int64 n = {3}> {
        y = Loop (n, , x) <body = b (int64 i, bool c, float s) => (bool stop, float t) {
            stop = Not (c)
            t = Add (s, s)
        }>
    }"""
    assert run(text, x=np.float32(1))["y"] == 8


@pytest.mark.parametrize(
    ("side", "message"),
    [("Gather (x, i)", "index 7 is out of range"), ("Add (x, three)", "do not broadcast")],
)
def test_only_the_branch_that_is_taken_can_fail(side, message):
    text = f"""g (bool c, float[2] x, int64[2] i) => (float[2] y) <float[3] three = {{1, 2, 3}}> {{
        y = If (c) <then_branch = a () => (float[2] p) {{ p = {side} }},
                    else_branch = b () => (float[2] q) {{ q = Neg (x) }}>
    }}"""
    feeds = {"x": floats(1, 2), "i": ints(0, 7)}
    assert run(text, c=False, **feeds)["y"].tolist() == [-1, -2]
    with pytest.raises(veritune.InputError, match=message):
        run(text, c=True, **feeds)


def test_branches_nest_deeper_than_compiled_loops_may():
    inner = "y20 = Neg (x)"
    for depth in reversed(range(20)):
        inner = f"""y{depth} = If (c) <then_branch = a () => (float y{depth + 1}) {{ {inner} }},
                                       else_branch = b () => (float z) {{ z = Identity (x) }}>"""
    text = f"g (bool c, float x) => (float y0) {{ {inner} }}"
    assert run(text, c=True, x=np.float32(2))["y0"] == -2


def test_nan_is_the_largest_and_equal_to_itself():
    text = """g (float[5] x) => (int64[3] top, int64[?] counts) <int64[1] k = {3}> {
        values, top = TopK (x, k)
        y, first, inverse, counts = Unique (x)
    }"""
    results = run(text, x=floats(0, np.nan, np.inf, -0.0, -np.nan))
    assert [array.tolist() for array in results.values()] == [[1, 4, 2], [2, 1, 2]]


def test_a_long_transform_is_split_and_stays_accurate():
    x = normal(1, 48000, 1)
    y = veritune.compile(single("DFT", x.shape, onesided=1)).run({"x": x})["y"]
    spectrum = np.fft.rfft(x.astype(float), axis=1)
    assert_same({"y": y}, {"y": np.concatenate([spectrum.real, spectrum.imag], 2, dtype="f")})


def test_lstm_clips_the_argument_of_every_activation():
    weights = np.ones((1, 4, 1), np.float32)
    source = single(
        "LSTM", (1, 1, 1), weights, weights, None, None, None, weights[:, :1] * 9, clip=0.5
    )
    y = veritune.compile(source).run({"x": floats(5).reshape(1, 1, 1)})["y"]
    assert y.item() == pytest.approx(np.tanh(0.5) / (1 + np.exp(-0.5)))


REFUSED = {
    "calls itself": f"""g (float x) => (float y) {{ y = local.A (x) }}
        {LOCAL} A (x) => (y) {{ y = local.B (x) }}
        {LOCAL} B (x) => (y) {{ y = local.A (x) }}""",
    "used before it is defined": f"""g (float x) => (float y) {{ y = local.A (x) }}
        {LOCAL} A (a) => (b) {{ b = Add (a, x) }}""",
    "over 200000 nodes": "g (float x) => (float y) { y = local.F40 (x) }"
    + f"{LOCAL} F0 (x) => (y) {{ y = Identity (x) }}"
    + "".join(
        f"{LOCAL} F{n + 1} (x) => (y) {{ a = local.F{n} (x) y = local.F{n} (a) }}"
        for n in range(40)
    ),
    "never ends": """g (float x) => (float y) {
        y = Loop ("", "", x) <body = b (int64 i, bool c, float s) => (bool c, float s) {}>
    }""",
    "over 4096 trips": """g (float x) => (seq(float) y) {
        none = SequenceEmpty ()
        y = Loop ("", "", none)
            <body = b (int64 i, bool c, seq(float) s) => (bool c, seq(float) s) {}>
    }""",
    "position 1 is out of range": """g (float x) => (float y) <int64 one = {1}> {
        items = SequenceConstruct (x)
        y = SequenceAt (items, one)
    }""",
}


@pytest.mark.parametrize("message", REFUSED)
def test_bad_control_flow_is_refused(message):
    with pytest.raises((veritune.InputError, veritune.UnsupportedError), match=message):
        run(REFUSED[message], x=np.float32(1))


@pytest.mark.filterwarnings("ignore:.*the model takes none of the generated inputs")
def test_a_sequence_longer_than_the_input_is_reported():
    weights = np.ones((1, 1, 1), np.float32)
    source = single("RNN", (2, 1, 1), weights, weights, None, np.array([3], np.int32))
    with pytest.raises(veritune.InputError, match="length is 3, but must be from 0 to 2"):
        veritune.compile(source).run({"x": normal(2, 1, 1)})


def test_a_module_lists_a_sequence_under_the_name_that_a_run_gives():
    module = veritune.compile(
        parsed("g (float x) => (seq(float) y) { y = SequenceConstruct (x, x) }")
    )
    assert list(module.outputs) == list(module.run({"x": np.float32(1)})) == ["y"]
