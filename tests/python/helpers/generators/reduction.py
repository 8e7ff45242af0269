"""Reductions, running totals and normalisations."""

import math

import numpy as np

from generators.draft import require
from generators.elementwise import has_nan, is_tame, narrower_shape

REDUCTIONS = "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare"


def flag(draft):
    return draft.pick([None, 0, 1])


def some_axes(draft, rank, least=0):
    """Distinct, in any order, and negative at times."""
    require(rank >= least)
    axes = draft.random.permutation(rank)[: draft.between(least, rank)]
    return [int(a) - rank if draft.opset >= 11 and draft.chance(0.3) else int(a) for a in axes]


def require_samples(x, rank=1):
    require(x.is_float and x.rank >= rank and x.value.size > 0 and is_tame(x))


def reduce(draft, x):
    kind = draft.pick(REDUCTIONS.split())
    require(x.is_float or not kind.startswith("Log"))
    require(x.value.size > 0 or kind != "Mean")
    require(x.value.size <= 12 or kind != "Prod")
    require(kind in ("Max", "Min") or is_tame(x, 100))
    if kind == "LogSum":
        x = draft.add("Abs", [x])  # The logarithm of a sum that cancels has no right digit.
    if has_nan(x):
        draft.distrust("onnxruntime", "its maximum and minimum may skip NaN")
    if kind == "SumSquare" and not x.is_float and x.dtype.itemsize < 8:
        draft.distrust("onnx.reference", "it widens the result to 64 bits")
    if x.dtype.name == "bfloat16" and x.value.size > 16:
        draft.distrust("onnx.reference", "it rounds each partial sum to bfloat16")
    axes = some_axes(draft, x.rank)
    if draft.opset < (13 if kind == "Sum" else 18):
        draft.add(f"Reduce{kind}", [x], axes=axes or None, keepdims=flag(draft))
    else:
        operands = [x, draft.given(axes, np.int64) if axes or draft.chance() else None]
        draft.add(f"Reduce{kind}", operands, keepdims=flag(draft), noop_with_empty_axes=flag(draft))


def arg_extreme(draft, x):
    axis = draft.axis(x)
    require(x.shape[axis] > 0 and not has_nan(x))
    kind = draft.pick(["ArgMax", "ArgMin"])
    draft.add(kind, [x], axis=axis, keepdims=flag(draft), select_last_index=flag(draft))


def softmax(draft, x):
    require(x.is_float and is_tame(x))
    axis = draft.axis(x) if x.rank < 2 else draft.maybe(draft.axis(x))
    if draft.opset < 13:
        draft.distrust("onnx.reference", "it gives old opsets the meaning of opset 13")
    draft.add(draft.pick(["Softmax", "LogSoftmax", "Hardmax"]), [x], axis=axis)


def cumulative(draft, x):
    axis = draft.axis(x)
    kind = draft.pick(["CumSum", "CumProd"]) if x.shape[axis] <= 6 else "CumSum"
    operands = [x, draft.given(axis, draft.pick([np.int32, np.int64]))]
    draft.add(kind, operands, exclusive=flag(draft), reverse=flag(draft))


def log_cumulative_sum_exp(draft, x):
    draft.add("LogCumSumExp", [x], axis=draft.maybe(draft.axis(x)))


def global_pool(draft, x):
    require_samples(x, 3)
    kind = draft.pick(["Average", "Max", "Lp"])
    draft.add(f"Global{kind}Pool", [x], p=draft.pick([None, 1, 3]) if kind == "Lp" else None)


def epsilon_for(draft, x, rows):
    """A large one if a row is nearly constant, where the default would magnify rounding."""
    values = x.value.astype(float).reshape(rows, -1)
    is_spread = values.std(1).min() > 0.02 * np.abs(values).max()
    return draft.maybe(0.125) if is_spread else 0.125


def layer_normalization(draft, x):
    require_samples(x)
    axis = draft.maybe(draft.axis(x))
    normalized = x.shape[-1 if axis is None else axis :]
    shape = normalized if draft.chance() else narrower_shape(draft, x)
    operands = [x, draft.operand(x.dtype, shape)]
    attributes = {
        "axis": axis,
        "epsilon": epsilon_for(draft, x, x.value.size // math.prod(normalized)),
    }
    if draft.opset >= 23 and draft.chance():
        draft.add("RMSNormalization", operands, **attributes)
    else:
        operands.append(draft.maybe(draft.operand(x.dtype, shape)))
        draft.add("LayerNormalization", operands, draft.pick([1, 1, 3]), **attributes)


def channel_normalization(draft, x):
    require_samples(x, 3)
    operands = [x, *(draft.operand(x.dtype, x.shape[1:2]) for _ in range(2))]
    if draft.chance():
        draft.add(
            "InstanceNormalization", operands, epsilon=epsilon_for(draft, x, math.prod(x.shape[:2]))
        )
    else:
        groups = draft.pick(n for n in range(1, 9) if x.shape[1] % n == 0)
        epsilon = epsilon_for(draft, x, x.shape[0] * groups)
        draft.add("GroupNormalization", operands, num_groups=groups, epsilon=epsilon)


def mean_variance_normalization(draft, x):
    require_samples(x)
    axes = None if x.rank == 4 and draft.chance() else some_axes(draft, x.rank, 1)
    require(x.value.astype(float).std(tuple(axes or (0, 2, 3))).min() > 0.3)
    draft.add("MeanVarianceNormalization", [x], axes=axes, epsilon=draft.maybe(0.125))


def lp_normalization(draft, x):
    require_samples(x)
    draft.add("LpNormalization", [x], axis=draft.maybe(draft.axis(x)), p=draft.pick([None, 1, 2]))


def local_response_normalization(draft, x):
    require_samples(x, 3)
    reals = {name: draft.maybe(draft.between(1, 12) / 8) for name in ("alpha", "beta", "bias")}
    draft.add("LRN", [x], size=draft.between(1, 7), **reals)


GENERATORS = [
    *(reduce, reduce, reduce, arg_extreme, softmax, cumulative, log_cumulative_sum_exp),
    *(global_pool, layer_normalization, channel_normalization, mean_variance_normalization),
    *(lp_normalization, local_response_normalization),
]
