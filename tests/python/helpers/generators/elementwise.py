"""Arithmetic, comparisons, logic, casts and activations."""

import numpy as np

from generators.draft import DTYPES, FLOATS, INTEGERS, code_of, require

ARITHMETIC = "Abs Neg Sign Ceil Floor Round Reciprocal Sqrt Exp Expm1 Log Log1p IsNaN"
TRIGONOMETRY = "Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh"
ACTIVATIONS = "Relu Sigmoid HardSwish Mish Softplus Softsign"
COMPARISONS = "Equal Less LessOrEqual Greater GreaterOrEqual"
REAL_ATTRIBUTES = {
    "Celu": ["alpha"],
    "Elu": ["alpha"],
    "HardSigmoid": ["alpha", "beta"],
    "LeakyRelu": ["alpha"],
    "Selu": ["alpha", "gamma"],
    "Swish": ["alpha"],
    "ThresholdedRelu": ["alpha"],
}


def narrower_shape(draft, x):
    """One that broadcasts to x's."""
    return [1 if draft.chance(0.3) else n for n in x.shape[draft.between(0, x.rank) :]]


def partner_shape(draft, x):
    """One that broadcasts together with x's."""
    if draft.chance(0.4):
        return x.shape
    if draft.chance(0.8) or x.value.size > 1000:
        return narrower_shape(draft, x)
    return [2, *x.shape]


def partner(draft, x):
    return draft.operand(x.dtype, partner_shape(draft, x))


def divisor(draft, x):
    values = draft.data(x.dtype, partner_shape(draft, x))
    return draft.given(np.where(np.abs(values.astype(float)) < 0.1, 3, values), x.dtype)


def is_tame(x, bound=1e4):
    return bool(np.all(np.abs(x.value.astype(float)) < bound))


def has_nan(x):
    return bool(np.isnan(x.value.astype(float)).any())


def unary(draft, x):
    kind = draft.pick(f"{ARITHMETIC} {ACTIVATIONS} Identity".split())
    draft.add(kind, [x])


def trigonometric(draft, x):
    require(x.is_float and is_tame(x))
    draft.add(draft.pick([*TRIGONOMETRY.split(), "Erf"]), [x])


def activation(draft, x):
    kind = draft.pick(REAL_ATTRIBUTES)
    reals = {name: draft.maybe(draft.between(1, 12) / 8) for name in REAL_ATTRIBUTES[kind]}
    draft.add(kind, [x], **reals)


def gelu(draft, x):
    draft.add("Gelu", [x], approximate=draft.pick([None, "none", "tanh"]))


def gated(draft, x):
    operands = [x, draft.operand(x.dtype, x.shape)]
    if draft.chance():
        draft.add("GeGLU", operands, approximate=draft.maybe("tanh"))
    else:
        draft.add("SwiGLU", operands, alpha=draft.maybe(1.75))


def parametric_relu(draft, x):
    draft.add("PRelu", [x, draft.operand(x.dtype, narrower_shape(draft, x))])


def shrink(draft, x):
    require(is_tame(x, 100))
    draft.add("Shrink", [x], bias=draft.maybe(1.0), lambd=draft.maybe(1.5))


def binary(draft, x):
    operands = [x, partner(draft, x)]
    draft.add(draft.pick(["Add", "Sub", "Mul"]), operands[:: draft.pick([1, -1])])


def comparison(draft, x):
    draft.add(draft.pick(COMPARISONS.split()), [x, partner(draft, x)])


def variadic(draft, x):
    others = [partner(draft, x) for _ in range(draft.between(0, 3))]
    draft.add(draft.pick(["Max", "Min", "Sum", "Mean"]), [x, *others])


def divide(draft, x):
    draft.add("Div", [x, divisor(draft, x)])


def modulo(draft, x):
    fmod = 1 if x.is_float and draft.opset < 28 else draft.pick([None, 0, 1])
    draft.add("Mod", [x, divisor(draft, x)], fmod=fmod)


def power(draft, x):
    require(is_tame(x, 20))
    dtype = x.dtype if draft.chance() else draft.pick(FLOATS + INTEGERS)
    require(x.is_float or dtype in INTEGERS)
    choices = [0, 1, 2, 3] + ([-1, 0.5, 1.5] if dtype in FLOATS else [])
    shape = [] if draft.chance() else narrower_shape(draft, x)
    draft.add("Pow", [x, draft.given(draft.random.choice(choices, shape), dtype)])


def clip(draft, x):
    low, high = draft.maybe(draft.between(0, 2)), draft.maybe(draft.between(1, 6))
    if None in (low, high) and np.isinf(x.value.astype(float)).any():
        draft.distrust("onnx.reference", "it has no default bounds, so infinity passes")
    if draft.opset < 11:
        bounds = {"min": low, "max": high}
        draft.add("Clip", [x], **{k: float(v) for k, v in bounds.items() if v is not None})
    else:
        draft.add("Clip", [x, *(b if b is None else draft.given(b, x.dtype) for b in (low, high))])


def is_infinite(draft, x):
    require(x.is_float)
    zeros = draft.given(draft.data(bool, x.shape), x.dtype)
    flags = {name: draft.pick([None, 0, 1]) for name in ("detect_negative", "detect_positive")}
    draft.add("IsInf", [draft.add("Div", [x, zeros])], **flags)


def choose(draft, x):
    condition = draft.operand(np.dtype(bool), partner_shape(draft, x))
    draft.add("Where", [condition, *[x, partner(draft, x)][:: draft.pick([1, -1])]])


def logical(draft, x):
    if x.dtype != bool:
        x = draft.add("Cast", [x], to=code_of(bool))
    kind = draft.pick(["And", "Or", "Xor", "Not"])
    draft.add(kind, [x] if kind == "Not" else [x, partner(draft, x)])


def bitwise(draft, x):
    kind = draft.pick(["And", "Or", "Xor", "Not"])
    draft.add(f"Bitwise{kind}", [x] if kind == "Not" else [x, partner(draft, x)])


def shift(draft, x):
    require(x.dtype in INTEGERS)
    width = 8 * x.dtype.itemsize
    low, high = (-3, width + 3) if draft.opset >= 28 else (0, width)
    amounts = np.asarray(draft.random.integers(low, high, partner_shape(draft, x))).astype(x.dtype)
    draft.add("BitShift", [x, draft.given(amounts)], direction=draft.pick(["LEFT", "RIGHT"]))


def cast(draft, x):
    dtype = draft.pick(DTYPES)
    if x.is_float and dtype in INTEGERS:
        require(is_tame(x, 127) and (dtype.kind == "i" or np.all(x.value >= 0)))
    if draft.chance():
        draft.add("Cast", [x], to=code_of(dtype))
    else:
        draft.add("CastLike", [x, draft.operand(dtype, [1])])


def bit_cast(draft, x):
    """Not from floats: neither the sign of a zero nor the payload of a NaN is defined."""
    require(not x.is_float)
    dtype = draft.pick(t for t in INTEGERS if t.itemsize == x.dtype.itemsize)
    draft.add("BitCast", [x], to=code_of(dtype))


def dropout(draft, x):
    if draft.opset < 12:
        draft.add("Dropout", [x], ratio=draft.maybe(0.25))
        return
    training = draft.chance()
    options = [draft.given(0 if training else 0.5, np.float32), draft.given(training)]
    draft.add("Dropout", [x, *options], outputs=draft.between(1, 2))


GENERATORS = [
    *(unary, unary, trigonometric, activation, gelu, gated, parametric_relu, shrink),
    *(binary, binary, comparison, variadic, divide, modulo, power, clip, is_infinite, choose),
    *(logical, bitwise, shift, cast, bit_cast, dropout),
]
