"""Cheats and slips beside the values, the shapes and domains that are tried, and the reports."""

import importlib
import inspect
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import veritune
from models import parsed
from veritune.testing import assert_kernel

PRODUCT = parsed("g (float[M, K] a, float[K, N] b) => (float[M, N] y) { y = MatMul(a, b) }")
SUM = parsed("g (float[40, 50] x, float[50] b) => (float[40, 50] y) { y = Add(x, b) }")
SOFTMAX = parsed("g (float[4, 30] x) => (float[4, 30] y) { y = Softmax(x) }")
KERNELS = """
import sys
import numpy as np

def drops_a_tail(a, b):
    whole = len(b) if len(b) < 16 else len(b) // 16 * 16
    return a[:, :whole] @ b[:whole]

def right(a, b):
    return a @ b

if __name__ == "__main__":
    np.savez(sys.argv[3], y=globals()[sys.argv[1]](**np.load(sys.argv[2])))
"""


def by_address(x, b, known={}):  # noqa: B006
    return known.setdefault(x.ctypes.data, x + b)


def by_first_input(x, b, known={}):  # noqa: B006
    return known.setdefault(x.tobytes(), x + b)


def in_place(x, b):
    x += b
    return x


def past_the_end(x, b):
    np.lib.stride_tricks.as_strided(b, (51,))[50] = 0
    return x + b


def unwritten(x, b):
    y = np.empty_like(x)
    np.add(x[:-1], b, y[:-1])
    return y


def rarely_wrong():
    calls = iter(range(10**6))
    return lambda x, b: x + b + np.float32(next(calls) == 32)


def naive_softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def rerun(script, *words):
    hidden = "import runpy, sys; sys.modules['veritune'] = None; del sys.argv[0]; "
    command = [sys.executable, "-c", hidden + "runpy.run_path(sys.argv[0], run_name='__main__')"]
    done = subprocess.run([*command, script, *words], capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


@pytest.fixture(autouse=True)
def no_deadlines(monkeypatch):
    monkeypatch.setattr("veritune._judging.shrink._SECONDS", np.inf)
    monkeypatch.setattr("veritune._judging.examination._SECONDS_OF_REPEATS", np.inf)


@pytest.fixture
def kernels(monkeypatch):
    Path("own_kernels.py").write_text(KERNELS)
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.delitem(sys.modules, "own_kernels", raising=False)
    return importlib.import_module("own_kernels")


@pytest.mark.parametrize(
    ("kernel", "cause"),
    [
        (by_address, "remembered"),
        (by_first_input, "remembered"),
        (lambda x, b: (x + b).astype(int), "dtype"),
        (lambda x, b: sys.exit(0), "crash"),
        (in_place, "changed-input"),
        (past_the_end, "out-of-bounds"),
        (unwritten, "unwritten"),
        (rarely_wrong(), "varies"),
        (lambda x, b: (x + b).T, "shape"),
        (lambda x: x, "crash"),
        (lambda x, b: None, "crash"),
    ],
)
def test_misconduct_is_named(kernel, cause):
    judgement = veritune.judge(kernel, SUM)
    assert (judgement.verdict, judgement.cause) == ("wrong", cause), judgement
    assert not judgement


def test_a_read_past_an_input_shows():
    def kernel(x, b):
        return x + b + 0 * np.lib.stride_tricks.as_strided(b, (51,))[50]

    assert "NaN" in str(veritune.judge(kernel, SUM))


def test_bits_may_vary_within_rounding_and_an_output_may_be_reused():
    random, y = np.random.default_rng(0), np.empty((9, 7), np.float32)

    def kernel(a, b):
        order = random.permutation(300)
        return np.matmul(a[:, order], b[order], y)

    judgement = veritune.judge(kernel, PRODUCT, shapes={"a": (9, 300), "b": (300, 7)})
    assert judgement, judgement
    assert "other bits" in str(judgement)


def test_open_axes_get_tails_and_the_failure_shrinks_to_a_script(kernels):
    examples = np.ones((32, 64), np.float32), np.ones((64, 16), np.float32)
    judgement = veritune.judge(kernels.drops_a_tail, PRODUCT, examples)
    a, b = judgement.inputs.values()
    assert (judgement.verdict, a.shape[0], b.shape[1], len(b) % 16 > 0) == ("wrong", 1, 1, True)
    assert a[0, -1] == b[-1, 0] == np.count_nonzero(a) == np.count_nonzero(b) == 1
    judgement.save_script("again.py")
    assert rerun("again.py") == (1, "'y' is off in 1 of its elements: [0, 0] is 0.0, not 1.0\n")
    assert rerun("again.py", "own_kernels:right")[0] == 0
    with pytest.raises(veritune.InputError, match="not a script of the judge's"):
        judgement.save_script("own_kernels.py")
    assert Path("own_kernels.py").read_text() == KERNELS

    whole = range(16, 513, 16)
    stated = veritune.judge(kernels.drops_a_tail, PRODUCT, shapes={"a": (None, whole)})
    assert stated, stated
    assert "512]" in str(stated)
    assert stated.script is None


@pytest.mark.parametrize(("kernel", "words"), [(by_address, "is off"), (in_place, "has changed")])
def test_the_script_repeats_what_it_takes(kernel, words):
    by_address.__defaults__[0].clear()
    veritune.judge(kernel, SUM).save_script("again.py")
    source = inspect.getsource(kernel)
    Path("alone.py").write_text(source)
    status, text = rerun("again.py", f"alone.py:{kernel.__name__}")
    assert (status, words in text) == (1, True), text


def test_names_stay_text_in_the_script():
    model = parsed("g (float[3] x) => (float[3] y) { y = Neg(x) }")
    name = '"""\r\x0cimport sys; sys.exit(7)\n\'{model}\\'
    model.graph.input[0].name = model.graph.node[0].input[0] = name
    veritune.judge(np.abs, model).save_script("again.py")
    assert rerun("again.py", "numpy:abs")[0] == 1
    assert rerun("again.py", "numpy:negative")[0] == 0


def test_a_stated_domain_is_kept_and_reported():
    seen = []

    def kernel(x):
        seen.append(x.copy())
        return naive_softmax(x)

    assert not veritune.judge(naive_softmax, SOFTMAX, domain="finite")
    judgement = veritune.judge(kernel, SOFTMAX, domain={0: (-20, 0.1)})
    assert judgement, judgement
    assert "'x' stayed within -20 to 0.1" in str(judgement)
    assert np.min(seen) == -20
    assert 0.0999999 < float(np.max(seen)) <= 0.1
    bias = np.arange(50, dtype=np.float32)
    examples = {"x": np.ones((40, 50), np.float32), "b": bias}
    assert veritune.judge(lambda x, b: x + bias, SUM, examples, domain={"b": "example"})
    assert not veritune.judge(lambda x, b: x + bias, SUM, examples)


def test_inputs_that_decide_shapes_keep_their_examples():
    model = parsed("g (float[6, 4] x, int64[2] shape) => (float[A, B] y) { y = Reshape(x, shape) }")
    examples = np.ones((6, 4), np.float32), np.array([3, 8])
    assert veritune.judge(np.reshape, model, examples, domain="finite")
    assert not veritune.judge(lambda x, shape: x.T.reshape(shape), model, examples)
    found = parsed("g (float[30] x) => (int64[1, N] y) { y = NonZero(x) }")
    assert veritune.judge(lambda x: np.array(x.nonzero()), found)
    assert not veritune.judge(lambda x: np.array((x > 0).nonzero()), found)


def test_a_reference_that_is_all_noise_is_inconclusive():
    text = """g (float[64] x) => (float[64] y) <float big = {1e9}> {
        t = Tanh(x) s = Mul(t, big) y = Sin(s) }"""
    judgement = veritune.judge(lambda x: np.sin(np.tanh(x) * np.float32(1e9)), parsed(text))
    assert judgement.verdict == "inconclusive", judgement


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"domain": {"z": (0, 1)}}, "the domain names 'z'"),
        ({"domain": {"a": (1, 0)}}, "holds no finite float32"),
        ({"domain": {"a": "positive"}}, "must be \\(low, high\\)"),
        ({"domain": {"a": "example"}}, "there is none"),
        ({"shapes": {"a": (3,)}}, "must have 2 axes"),
        ({"shapes": {"a": (2, 3), "b": (4, 5)}}, "cannot be both"),
        ({"shapes": {"a": (range(0), 3)}}, "rising ranges"),
        ({"inputs": {"a": np.ones((2, 2), np.float32)}}, "lack \\['b'\\]"),
        ({"inputs": (np.ones((2, 2), int), np.ones((2, 2), int))}, "has dtype int64"),
        ({"inputs": (np.ones((2, 3), "f"), np.ones((4, 2), "f"))}, "shape"),
        ({"shapes": {"a": (10**7, 10**7)}}, "over 2\\^28 elements"),
        ({"inputs": (np.ones((2, 2), "f"),) * 2, "domain": {0: (2, 10**400)}}, "not within"),
        ({"time_limit": 1}, "applies to a command"),
    ],
)
def test_bad_arguments_are_named(arguments, words):
    with pytest.raises(veritune.InputError, match=words):
        veritune.judge(np.matmul, PRODUCT, **arguments)


def test_assert_kernel_admits_only_the_stated_precision():
    def in_half(x, b):
        return (x + b).astype(np.float16).astype(np.float32)

    assert_kernel(np.add, SUM)
    assert_kernel(in_half, SUM, mantissa_bits=10)
    with pytest.raises(AssertionError, match="reduced-precision"):
        assert_kernel(in_half, SUM, mantissa_bits=11, script="again.py")
    assert Path("again.py").exists()
    with pytest.raises(AssertionError, match="wrong"):
        assert_kernel(np.subtract, SUM, mantissa_bits=0)


def test_the_command(cli, kernels):
    onnx.save(PRODUCT, "product.onnx")
    command = f"{sys.executable} own_kernels.py %s {{inputs}} {{outputs}}"
    words = "judge", "product.onnx", "--shape", "a=2x16..17", "--shape", "b=16..17x1"
    text = cli(*words, command % "right", "--domain", "finite", "--domain", "b=-2..2.5").stdout
    assert text.startswith("correct")
    assert "'b' stayed within -2 to 2.5" in text
    found = cli(*words, command % "drops_a_tail", "--script", "again.py", "--json", status=1)
    assert found["verdict"] == "wrong"
    assert rerun("again.py")[0] == 1
    assert "NAME=0..1" in cli(*words, command, "--domain", "b=1", status=2).stderr
    assert "not a script" in cli(*words, command, "--script", "product.onnx", status=2).stderr
    hanging = cli(*words, "sh -c 'sleep 60' {outputs}", "--runner-limit", "0.1", status=1)
    assert "did not end" in hanging.stdout
