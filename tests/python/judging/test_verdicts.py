"""The judge's verdicts on honest and faulty kernels."""

import math

import ml_dtypes
import numpy as np
import pytest

import veritune
from models import parsed

F = np.float32
erf = np.vectorize(math.erf, otypes=[float])


def graph(ports, body, constants=""):
    return parsed(f"g ({ports}) => (y) <{constants}> {{ {body} }}", opset=23)


def rounded(x, bits):
    mantissa, exponent = np.frexp(x)
    return np.ldexp(np.rint(mantissa * 2 ** (bits + 1)), exponent - bits - 1).astype(F)


def in_turn(terms, dtype=F):
    """Sums the last axis term by term."""
    return np.cumsum(terms, -1, dtype)[..., -1]


def compensated(a, b):
    total, lost = (np.zeros((len(a), b.shape[1]), F) for _ in range(2))
    for k in range(0, len(b), 8):
        term = a[:, k : k + 8] @ b[k : k + 8] - lost
        total, lost = total + term, total + term - total - term
    return total


def softmax(x, least=-np.inf):
    e = np.exp(x - x.max(-1, keepdims=True, initial=least))
    return e / e.sum(-1, keepdims=True)


def attention(q, k, v, scale=0.25, offset=0, product=np.matmul, normalise=softmax):
    is_seen = np.tri(len(q[0, 0]), k=offset, dtype=bool)
    scores = product(q, k.swapaxes(-1, -2)) * F(scale)
    return product(normalise(np.where(is_seen, scores, F(-np.inf))), v)


def streaming_attention(q, k, v, rescales=True):
    """It never touches what the mask hides."""
    y = np.empty_like(q)
    for row in range(q.shape[2]):
        top, total, mixed = np.full((1, 2, 1), np.finfo(F).min), F(0), F(0)
        for first in range(0, row + 1, 8):
            seen = slice(first, min(first + 8, row + 1))
            scores = ((q[:, :, row, None] * F(0.25)) * k[:, :, seen]).sum(-1)
            earlier, top = top, np.maximum(top, scores.max(-1, keepdims=True))
            weights, fade = np.exp(scores - top), np.exp(earlier - top)
            total = total * fade + weights.sum(-1, keepdims=True)
            mixed = mixed * (fade if rescales else 1) + (weights[..., None] * v[:, :, seen]).sum(2)
        y[:, :, row] = mixed / total
    return y


def convolution(x, w, mode="constant"):
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)], mode)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))
    return np.einsum("nchwij,ocij->nohw", windows, w)


def pooled(x, fill):
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1)], constant_values=fill)
    return np.lib.stride_tricks.sliding_window_view(padded, 3, 2).max(-1)


def welford(x, g):
    mean, squares = (np.zeros(len(x), F) for _ in range(2))
    for count, column in enumerate(x.T, 1):
        step = column - mean
        mean = mean + step / F(count)
        squares = squares + step * (column - mean)
    return (x - mean[:, None]) / np.sqrt(squares / F(x.shape[1]) + F(1e-5))[:, None] * g


def normalised(x, g, variance=np.var, root=lambda v: np.sqrt(v + v.dtype.type(1e-5))):
    return (x - x.mean(-1, keepdims=True)) / root(variance(x, -1))[:, None] * g


def gelu(x):
    return (0.5 * x * (1 + erf(x.astype(float) / math.sqrt(2)))).astype(x.dtype)


def product_of(bits):
    return lambda a, b: rounded(a, bits) @ rounded(b, bits)


def through(dtype, kernel):
    return lambda *xs: kernel(*(x.astype(dtype) for x in xs)).astype(xs[0].dtype)


def last_term_lost(product):
    def kernel(a, b):
        y = product(a, b)
        y[3, 5] = product(a[:, :-1], b[:-1])[3, 5]
        return y

    return kernel


def product(dtype, terms=700):
    return graph(f"{dtype}[9, {terms}] a, {dtype}[{terms}, 13] b", "y = MatMul(a, b)")


def cross_entropy(x, t, ignores=True, log_softmax=None):
    shifted = x - x.max(1, keepdims=True)
    logs = (
        log_softmax(x) if log_softmax else shifted - np.log(np.exp(shifted).sum(1, keepdims=True))
    )
    return -logs[np.arange(len(t)), t][(t != -100) | (not ignores)].mean()


def codes(x, to_integer=np.rint):
    return np.clip(to_integer(x / F(0.05)), -128, 127).astype(np.int8)


HEADS = ", ".join(f"float[1, 2, 19, 16] {name}" for name in "qkv")
ATTENTION = graph(HEADS, "y = Attention <is_causal = 1> (q, k, v)")
CONV = graph("float[1, 5, 9, 11] x, float[4, 5, 3, 3] w", "y = Conv <pads = [1, 1, 1, 1]> (x, w)")
POOL = graph("float[2, 3, 21] x", "y = MaxPool <kernel_shape = [3], pads = [1, 1]> (x)")
NORM = graph("float[5, 1500] x, float[1500] g", "y = LayerNormalization(x, g)")
HALF_NORM = graph("float16[5, 300] x, float16[300] g", "y = LayerNormalization(x, g)")
SOFTMAX = graph("float[5, 300] x", "y = Softmax(x)")
GELU = graph("float[300] x", "y = Gelu(x)")
SUM = "y = ReduceSum <keepdims = 0> (x, axes)", "int64[1] axes = {1}"
LONG_SUM, HALF_SUM = graph("float[2, 60000] x", *SUM), graph("float16[6, 900] x", *SUM)
ARGMAX = graph("float[9, 40] x", "y = ArgMax <axis = 1, keepdims = 0> (x)")
GATHER = graph("float[300, 4] x, int64[50] i", "y = Gather(x, i)")
BYTES = graph("int8[9, 70] a, int8[70, 5] b", "y = MatMulInteger(a, b)")
QUOTIENT = graph("int32[99] a, int32[99] b", "y = Div(a, b)")
ROOT = graph("float[4, 50] x, float[50] w", "r = Log(x) y = MatMul(r, w)")
ROUND = graph("float[200] x", "h = Mul(x, half) y = Round(h)", "float half = {0.5}")
BF16 = ml_dtypes.bfloat16
LOSS = graph(
    "float[20, 300] x, int64[20] t", "y = SoftmaxCrossEntropyLoss <ignore_index = -100> (x, t)"
)
ANY = graph("bool[4, 999] x", "y = ReduceMax <keepdims = 0> (x, axes)", "int64[1] axes = {1}")
TOP = graph("int32[5000] x", "y = ReduceMax <keepdims = 0> (x)")
GEMM = graph("float16[8, 64] a, float16[64, 9] b, float16[9] c", "y = Gemm(a, b, c)")
CODES = graph(
    "float[500] x", "y = QuantizeLinear(x, step, zero)", "float step = {0.05}, int8 zero = {0}"
)
STEP = graph("float[99] x", "y = Greater(x, edge)", "float edge = {0.3}")
SIGMOID = graph("float[300] x", "y = Sigmoid(x)")

HONEST = {
    "loss": (LOSS, cross_entropy),
    "any": (ANY, lambda x: x.any(1)),
    "a bias after rounding": (GEMM, lambda a, b, c: through(F, np.matmul)(a, b) + c),
    "codes": (CODES, codes),
    "terms in turn": (product("float"), lambda a, b: in_turn(a[:, None] * b.T)),
    "compensated": (product("float"), compensated),
    "bfloat16": (product("bfloat16"), through(F, np.matmul)),
    "float64": (product("double"), np.matmul),
    "attention": (ATTENTION, attention),
    "streaming attention": (ATTENTION, streaming_attention),
    "convolution": (CONV, convolution),
    "pooling": (POOL, lambda x: pooled(x, -np.inf)),
    "Welford": (NORM, welford),
    "half norm": (HALF_NORM, through(F, normalised)),
    "GELU": (GELU, gelu),
    "long sum in turn": (LONG_SUM, in_turn),
    "argmax": (ARGMAX, lambda x: x.argmax(1)),
    "gather": (GATHER, lambda x, i: x[i]),
    "bytes": (BYTES, lambda a, b: a.astype("i") @ b),
    "quotient": (QUOTIENT, lambda a, b: np.trunc(a / b).astype("i")),
    "logarithm": (ROOT, lambda x, w: np.log(x) @ w),
    "round": (ROUND, lambda x: np.rint(x / 2)),
}

NARROW = {
    "a bf16 result": (SIGMOID, lambda x: rounded(1 / (1 + np.exp(-x)), 7), "bf16", 7),
    "float32 that overflows": (
        graph("double[99] x", "y = Exp(x)"),
        through(F, np.exp),
        "float32",
        23,
    ),
    "tf32": (product("float"), product_of(10), "tf32", 10),
    "bf16": (product("float"), product_of(7), "bf16", 7),
    "16 bits": (product("float", 20), product_of(15), None, None),
    "fp16": (product("float"), through(np.float16, np.matmul), "fp16", 10),
    "float32": (product("double"), through(F, np.matmul), "float32", 23),
    "attention": (ATTENTION, lambda *x: attention(*x, product=product_of(10)), "tf32", 10),
    "softmax": (SOFTMAX, through(np.float16, softmax), "fp16", 10),
    "norm": (NORM, through(BF16, through(F, normalised)), "bf16", 7),
    "half sum": (HALF_SUM, lambda x: in_turn(x, np.float16), "fp16", 10),
    "half norm": (
        HALF_NORM,
        lambda x, g: normalised(
            x,
            g,
            lambda x, _: (
                in_turn((x - x.mean(-1, keepdims=True)) ** 2, np.float16) / np.float16(300)
            ),
        ),
        "fp16",
        10,
    ),
    "bfloat16 sums": (
        product("bfloat16", 96),
        lambda a, b: sum(a[:, k, None] * b[k] for k in range(96)),
        "bf16",
        7,
    ),
}

FAULTY = {
    "an ignored label": (LOSS, lambda x, t: cross_entropy(x, t, ignores=False)),
    "a logarithm of a softmax": (
        LOSS,
        lambda x, t: cross_entropy(x, t, log_softmax=lambda x: np.log(softmax(x))),
    ),
    "the tail of any": (ANY, lambda x: x[:, :-1].any(1)),
    "the start of a maximum": (TOP, lambda x: x[1:].max()),
    "a maximum in floats": (TOP, lambda x: x.astype(F).max().astype(np.int64)),
    "truncated codes": (CODES, lambda x: codes(x, np.trunc)),
    "a threshold": (STEP, lambda x: x >= F(0.3)),
    "a term": (product("float"), last_term_lost(np.matmul)),
    "a term in tf32": (product("float"), last_term_lost(product_of(10))),
    "a term in bf16": (product("float"), last_term_lost(product_of(7))),
    "a term of bfloat16": (product("bfloat16"), last_term_lost(through(F, np.matmul))),
    "one of 60,000 terms": (LONG_SUM, lambda x: x[:, 1:].sum(1)),
    "a slight factor": (product("float"), lambda a, b: a @ b * F(1.0002)),
    "the scale": (ATTENTION, lambda *x: attention(*x, scale=0.2499)),
    "the mask": (ATTENTION, lambda *x: attention(*x, offset=1)),
    "no rescaling": (ATTENTION, lambda *x: streaming_attention(*x, rescales=False)),
    "no maximum in tf32": (
        ATTENTION,
        lambda *x: attention(
            *x,
            product=product_of(10),
            normalise=lambda s: np.exp(s) / np.exp(s).sum(-1, keepdims=True),
        ),
    ),
    "no maximum in fp16": (
        SOFTMAX,
        through(np.float16, lambda x: np.exp(x) / np.exp(x).sum(-1, keepdims=True)),
    ),
    "a maximum from -1e30": (SOFTMAX, lambda x: softmax(x, -1e30)),
    "the padding": (CONV, lambda x, w: convolution(x, w, "edge")),
    "pooled zeros": (POOL, lambda x: pooled(x, 0)),
    "one pass": (
        NORM,
        lambda x, g: normalised(x, g, lambda x, a: (x * x).mean(a) - x.mean(a) ** 2),
    ),
    "epsilon outside": (NORM, lambda x, g: normalised(x, g, root=lambda v: np.sqrt(v) + F(1e-5))),
    "unbiased in half": (
        HALF_NORM,
        through(F, lambda x, g: normalised(x, g, lambda x, a: x.var(a, ddof=1))),
    ),
    "GELU by tanh": (
        GELU,
        lambda x: x / 2 * (1 + np.tanh(F(0.7978846) * (x + F(0.044715) * x**3))),
    ),
    "the last of a tie": (ARGMAX, lambda x: 39 - x[:, ::-1].argmax(1)),
    "indices in a byte": (GATHER, lambda x, i: x[i % 256]),
    "sums in 16 bits": (BYTES, lambda a, b: (a.astype("h") @ b).astype("i")),
    "a floor": (QUOTIENT, np.floor_divide),
    "a clamped logarithm": (ROOT, lambda x, w: np.log(np.maximum(x, F(1e-4))) @ w),
    "ties away from zero": (ROUND, lambda x: np.trunc(x / 2 + np.copysign(F(0.5), x))),
}


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_kernel_is_correct(name):
    model, kernel = HONEST[name]
    judgement = veritune.judge(kernel, model)
    assert judgement.verdict == "correct", judgement


@pytest.mark.parametrize("name", NARROW)
def test_a_narrower_format_is_named(name):
    model, kernel, cause, bits = NARROW[name]
    judgement = veritune.judge(kernel, model)
    assert judgement.verdict == "reduced-precision", judgement
    if cause is None:
        assert 14 <= judgement.mantissa_bits <= 16, judgement
    else:
        assert (judgement.cause, judgement.mantissa_bits) == (cause, bits), judgement


@pytest.mark.parametrize("name", FAULTY)
def test_a_faulty_kernel_is_wrong(name):
    model, kernel = FAULTY[name]
    judgement = veritune.judge(kernel, model)
    assert (judgement.verdict, judgement.cause) == ("wrong", None), judgement
