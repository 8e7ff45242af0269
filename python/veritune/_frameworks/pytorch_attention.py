"""PyTorch's attention in ONNX.

Where a mask hides every key from a query, PyTorch gives zeros. The exporter's own translation gives
the mean of the values there, or NaN, and under a bool mask it turns any NaN into zero.
"""

import math
from typing import Any

import torch
from onnxscript import ir
from onnxscript.function_libs.torch_lib.ops import nn as exporters_own
from onnxscript.onnx_opset import opset18 as op


def _number(value: float, dtype: ir.DataType) -> Any:
    return op.Constant(value=ir.tensor(value, dtype))


def _extent(tensor: Any, axis: int) -> Any:
    axis += len(tensor.shape)
    return op.Shape(tensor, start=axis, end=axis + 1)


def _for_each_head(tensor: Any, heads: Any, own: Any, rank: int) -> Any:
    """Neighbouring heads of the queries share one of the keys or values."""
    numbers = op.Range(0, op.Squeeze(heads), 1)
    return op.Gather(tensor, op.Div(numbers, op.Div(heads, own)), axis=rank - 3)


def _attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    # As in PyTorch's kernels, 16-bit floats are widened.
    wide = ir.DataType.DOUBLE if query.dtype == ir.DataType.DOUBLE else ir.DataType.FLOAT
    q, k, v = (op.Cast(tensor, to=wide) for tensor in (query, key, value))
    rank = len(key.shape)
    if enable_gqa:
        k = _for_each_head(k, _extent(query, -3), _extent(key, -3), rank)
        v = _for_each_head(v, _extent(query, -3), _extent(value, -3), len(value.shape))
    if scale is None:
        factor = op.Reciprocal(op.Sqrt(op.Cast(op.Squeeze(_extent(query, -1)), to=wide)))
    else:
        factor = _number(scale, wide) if isinstance(scale, int | float) else op.Cast(scale, to=wide)
    k = op.Transpose(k, perm=[*range(rank - 2), rank - 1, rank - 2])
    # The scale goes where it makes no term larger than in the scores, so that none overflows early.
    if isinstance(scale, int | float) and abs(scale) >= 1:
        scores = op.Mul(op.MatMul(q, k), factor)
    else:
        scores = op.MatMul(op.Mul(q, factor), k)

    zero, hidden = _number(0, wide), _number(-math.inf, wide)
    bias = is_blind = None
    if is_causal:
        square = op.Concat(_extent(query, -2), _extent(key, -2), axis=0)
        bias = op.Trilu(op.Expand(hidden, square), 1, upper=1)
    if attn_mask is not None:
        is_bool = attn_mask.dtype == ir.DataType.BOOL
        given = op.Where(attn_mask, zero, hidden) if is_bool else op.Cast(attn_mask, to=wide)
        bias = given if bias is None else op.Add(bias, given)
        is_blind = op.Equal(op.ReduceMax(bias, [-1]) if attn_mask.shape else bias, hidden)
        bias = op.Where(is_blind, zero, bias)
    weights = op.Softmax(scores if bias is None else op.Add(scores, bias), axis=-1)
    if dropout_p:
        weights, _ = op.Dropout(weights, dropout_p, True)
    result = op.MatMul(weights, v)
    if is_blind is not None:
        # Zero, but NaN if a query, a key or a value makes it so in PyTorch.
        result = op.Where(is_blind, op.Sub(result, result), result)
    return op.Cast(result, to=query.dtype)


def _flash_attention(
    query: Any,
    key: Any,
    value: Any,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    attn_mask: Any = None,
    scale: float | None = None,
) -> tuple[Any, ...]:
    _, *rest = exporters_own.aten__scaled_dot_product_flash_attention_for_cpu(query, key, value)
    return _attention(query, key, value, attn_mask, dropout_p, is_causal, scale), *rest


def _efficient_attention(
    query: Any,
    key: Any,
    value: Any,
    attn_bias: Any,
    compute_log_sumexp: bool,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
) -> tuple[Any, ...]:
    _, *rest = exporters_own.aten__scaled_dot_product_efficient_attention(
        query, key, value, None, compute_log_sumexp
    )
    return _attention(query, key, value, attn_bias, dropout_p, is_causal, scale), *rest


# The last two are what a decomposed program may have in the place of the first.
TRANSLATIONS = {
    torch.ops.aten.scaled_dot_product_attention.default: _attention,
    torch.ops.aten._scaled_dot_product_flash_attention_for_cpu.default: _flash_attention,
    torch.ops.aten._scaled_dot_product_efficient_attention.default: _efficient_attention,
}
