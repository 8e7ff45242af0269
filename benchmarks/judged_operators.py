"""Common operators and fused blocks, each as an ONNX graph and as PyTorch's own kernel."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch.nn import functional


class Operator(NamedTuple):
    inputs: str  # in ONNX's syntax, with T for the float type
    body: str  # that computes y
    in_torch: Callable[..., Any]
    constants: str = ""


X = "T[37, 531] x"
IMAGE = "T[2, 12, 19, 23] x"
QKV = "T[1, 3, 70, 32] q, T[1, 3, 70, 32] k, T[1, 3, 70, 32] v"
LAYER = "T[33, 130] x, T[130, 260] w, T[260] b"
LAST, FIRST = "int64[1] axes = {-1}", "int64[1] axes = {0}"

OPERATORS = {
    "MatMul": Operator("T[65, 517] a, T[517, 47] b", "y = MatMul(a, b)", torch.matmul),
    "batched MatMul": Operator("T[5, 31, 67] a, T[5, 67, 29] b", "y = MatMul(a, b)", torch.bmm),
    "Gemm": Operator(
        "T[33, 130] x, T[70, 130] w, T[70] b", "y = Gemm <transB = 1> (x, w, b)", functional.linear
    ),
    "Conv": Operator(
        f"{IMAGE}, T[10, 12, 3, 3] w, T[10] b",
        "y = Conv <pads = [1, 1, 1, 1]> (x, w, b)",
        lambda x, w, b: functional.conv2d(x, w, b, padding=1),
    ),
    "depthwise Conv": Operator(
        f"{IMAGE}, T[12, 1, 5, 5] w",
        "y = Conv <group = 12, strides = [2, 2], pads = [2, 2, 2, 2]> (x, w)",
        lambda x, w: functional.conv2d(x, w, stride=2, padding=2, groups=12),
    ),
    "ConvTranspose": Operator(
        f"{IMAGE}, T[12, 5, 4, 4] w",
        "y = ConvTranspose <strides = [2, 2]> (x, w)",
        lambda x, w: functional.conv_transpose2d(x, w, stride=2),
    ),
    "MaxPool": Operator(
        IMAGE,
        "y = MaxPool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]> (x)",
        lambda x: functional.max_pool2d(x, 3, 2, 1),
    ),
    "AveragePool": Operator(
        IMAGE,
        "y = AveragePool <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> (x)",
        lambda x: functional.avg_pool2d(x, 3, 1, 1, count_include_pad=False),
    ),
    "GlobalAveragePool": Operator(
        IMAGE, "y = GlobalAveragePool(x)", lambda x: functional.adaptive_avg_pool2d(x, 1)
    ),
    "Resize": Operator(
        IMAGE,
        'y = Resize <mode = "linear"> (x, , , sizes)',
        lambda x: functional.interpolate(x, (38, 51), mode="bilinear"),
        "int64[4] sizes = {2, 12, 38, 51}",
    ),
    "Softmax": Operator(X, "y = Softmax(x)", lambda x: x.softmax(-1)),
    "LogSoftmax": Operator(X, "y = LogSoftmax(x)", lambda x: x.log_softmax(-1)),
    "LayerNormalization": Operator(
        f"{X}, T[531] g, T[531] b",
        "y = LayerNormalization(x, g, b)",
        lambda x, g, b: functional.layer_norm(x, [531], g, b),
    ),
    "RMSNormalization": Operator(
        f"{X}, T[531] g",
        "y = RMSNormalization(x, g)",
        lambda x, g: functional.rms_norm(x, [531], g, 1e-5),
    ),
    "GroupNormalization": Operator(
        f"{IMAGE}, T[12] g, T[12] b",
        "y = GroupNormalization <num_groups = 3> (x, g, b)",
        lambda x, g, b: functional.group_norm(x, 3, g, b),
    ),
    "InstanceNormalization": Operator(
        f"{IMAGE}, T[12] g, T[12] b",
        "y = InstanceNormalization(x, g, b)",
        lambda x, g, b: functional.instance_norm(x, weight=g, bias=b),
    ),
    "BatchNormalization": Operator(
        f"{IMAGE}, T[12] g, T[12] b, T[12] m, T[12] v",
        "y = BatchNormalization(x, g, b, m, v)",
        lambda x, g, b, m, v: functional.batch_norm(x, m, v, g, b),
    ),
    "Relu": Operator(X, "y = Relu(x)", torch.relu),
    "Gelu": Operator(X, "y = Gelu(x)", functional.gelu),
    "Gelu by tanh": Operator(
        X, 'y = Gelu <approximate = "tanh"> (x)', lambda x: functional.gelu(x, approximate="tanh")
    ),
    "Sigmoid": Operator(X, "y = Sigmoid(x)", torch.sigmoid),
    "Tanh": Operator(X, "y = Tanh(x)", torch.tanh),
    "Softplus": Operator(X, "y = Softplus(x)", functional.softplus),
    "Elu": Operator(X, "y = Elu(x)", functional.elu),
    "HardSwish": Operator(X, "y = HardSwish(x)", functional.hardswish),
    "Exp": Operator(X, "y = Exp(x)", torch.exp),
    "Log": Operator(X, "y = Log(x)", torch.log),
    "Div": Operator(f"{X}, T[531] b", "y = Div(x, b)", torch.div),
    "ReduceSum": Operator(
        "T[5, 20011] x", "y = ReduceSum(x, axes)", lambda x: x.sum(-1, True), LAST
    ),
    "ReduceMean": Operator(X, "y = ReduceMean(x, axes)", lambda x: x.mean(0, True), FIRST),
    "ReduceMax": Operator(X, "y = ReduceMax(x, axes)", lambda x: x.amax(-1, True), LAST),
    "ReduceL2": Operator(X, "y = ReduceL2(x, axes)", lambda x: x.norm(2, -1, True), LAST),
    "ReduceLogSumExp": Operator(
        X, "y = ReduceLogSumExp(x, axes)", lambda x: x.logsumexp(-1, True), LAST
    ),
    "CumSum": Operator(X, "y = CumSum(x, axis)", lambda x: x.cumsum(1), "int64 axis = {1}"),
    "ArgMax": Operator(X, "y = ArgMax <axis = 1> (x)", lambda x: x.argmax(1, True)),
    "TopK": Operator(X, "y, i = TopK(x, k)", lambda x: x.topk(5).values, "int64[1] k = {5}"),
    "Gather": Operator("T[100, 35] x, int64[7, 9] i", "y = Gather(x, i)", lambda x, i: x[i]),
    "cross entropy": Operator(
        f"{X}, int64[37] t", "y = SoftmaxCrossEntropyLoss(x, t)", functional.cross_entropy
    ),
    "Attention": Operator(QKV, "y = Attention(q, k, v)", functional.scaled_dot_product_attention),
    "causal Attention": Operator(
        QKV,
        "y = Attention <is_causal = 1> (q, k, v)",
        lambda q, k, v: functional.scaled_dot_product_attention(q, k, v, is_causal=True),
    ),
    "SwiGLU": Operator(
        f"{X}, T[37, 531] u",
        "s = Sigmoid(x) g = Mul(x, s) y = Mul(g, u)",
        lambda x, u: functional.silu(x) * u,
    ),
    "Conv, Add and Relu": Operator(
        f"{IMAGE}, T[12, 12, 3, 3] w",
        "c = Conv <pads = [1, 1, 1, 1]> (x, w) s = Add(c, x) y = Relu(s)",
        lambda x, w: (functional.conv2d(x, w, padding=1) + x).relu(),
    ),
    "Add and LayerNormalization": Operator(
        f"{X}, T[37, 531] r, T[531] g",
        "s = Add(x, r) y = LayerNormalization(s, g)",
        lambda x, r, g: functional.layer_norm(x + r, [531], g),
    ),
    "MLP": Operator(
        f"{LAYER}, T[260, 130] u",
        "p = MatMul(x, w) s = Add(p, b) h = Gelu(s) y = MatMul(h, u)",
        lambda x, w, b, u: functional.gelu(torch.addmm(b, x, w)) @ u,
    ),
    "classifier": Operator(
        LAYER,
        "p = MatMul(x, w) s = Add(p, b) y = Softmax(s)",
        lambda x, w, b: torch.addmm(b, x, w).softmax(-1),
    ),
}
