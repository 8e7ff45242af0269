"""MXNet's operators at inference, in terms of ONNX's. The defaults are those of MXNet 1.9."""

from collections.abc import Callable
from functools import partial

import numpy as np

from veritune._errors import InputError
from veritune._frameworks.mxnet_builder import Builder
from veritune._frameworks.mxnet_symbol import Node

_CHANNELS_FIRST = ["NCW", "NCHW", "NCDHW"]
_ACTIVATIONS = {
    "relu": "Relu",
    "sigmoid": "Sigmoid",
    "softrelu": "Softplus",
    "softsign": "Softsign",
    "tanh": "Tanh",
}


def _window(node: Node) -> tuple[list[int], list[int], list[int]]:
    kernel = node.integers("kernel")
    stride, pad = (
        node.integers("stride", [1] * len(kernel)),
        node.integers("pad", [0] * len(kernel)),
    )
    if not 0 < len(kernel) == len(stride) == len(pad):
        raise InputError(f"{node}: kernel {kernel}, stride {stride} and pad {pad} do not agree")
    return kernel, stride, pad


def _layer(node: Node, build: Builder, rank: int, count: str) -> tuple[str, list[str]]:
    """The data, and the weight with any bias. The attribute `count` gives their first extent."""
    data, *stored = build.operands(node, 2 if node.flag("no_bias", False) else 3)
    for each, its_rank in zip(stored, (rank, 1), strict=False):
        shape = list(build.weight(each, node, its_rank).shape)
        if shape[0] != node.integer(count):
            raise InputError(f'{node}: {count} is {node.integer(count)}, "{each.name}" is {shape}')
    return build.value(data), [build.value(each) for each in stored]


def _convolution(node: Node, build: Builder) -> str:
    node.choice("layout", _CHANNELS_FIRST, "NCHW")
    kernel, stride, pad = _window(node)
    x, stored = _layer(node, build, 2 + len(kernel), "num_filter")
    weight, groups = (
        build.weight(node.inputs[1], node, 2 + len(kernel)),
        node.integer("num_group", 1),
    )
    build.imply(x, [None, weight.shape[1] * groups, *[None] * len(kernel)], weight.dtype)
    return build.add(
        "Conv",
        x,
        *stored,
        kernel_shape=kernel,
        strides=stride,
        pads=pad * 2,
        dilations=node.integers("dilate", [1] * len(kernel)),
        group=groups,
    )


def _fully_connected(node: Node, build: Builder) -> str:
    x, (weight, *bias) = _layer(node, build, 2, "num_hidden")
    build.imply(x, [], build.weight(node.inputs[1], node, 2).dtype)
    if node.flag("flatten", True):
        return build.add("Gemm", build.add("Flatten", x), weight, *bias, transB=1)
    product = build.add("MatMul", x, build.add("Transpose", weight))
    return build.add("Add", product, *bias) if bias else product


def _batch_norm(node: Node, build: Builder) -> str:
    # Inference uses the moving statistics, whatever these say.
    node.skip("momentum", "use_global_stats")
    if node.integer("axis", 1) != 1:
        raise node.refusal("axis")
    if node.flag("output_mean_var", False):
        raise node.refusal("output_mean_var")
    data, gamma, *others = build.operands(node, 5)
    arrays = [build.weight(each, node, 1) for each in (gamma, *others)]
    is_fixed = node.flag("fix_gamma", True)
    return build.map(
        "BatchNormalization",
        build.value(data),
        build.constant(np.ones_like(arrays[0])) if is_fixed else build.value(gamma),
        *map(build.value, others),
        epsilon=node.real("eps", 1e-3),
    )


def _pooling(node: Node, build: Builder) -> str:
    x = build.only_operand(node)
    node.choice("layout", _CHANNELS_FIRST, "NCHW")
    is_max = node.choice("pool_type", ["max", "avg"], "max") == "max"
    kind = "MaxPool" if is_max else "AveragePool"
    counts_padding = node.flag("count_include_pad", True)
    node.skip("p_value")  # only for pool_type=lp
    if node.flag("global_pool", False):
        node.skip("kernel", "stride", "pad", "pooling_convention")
        return build.add("Global" + kind, x)
    kernel, stride, pad = _window(node)
    is_full = node.choice("pooling_convention", ["valid", "full"], "valid") == "full"
    if is_full and any(p + s > k for k, s, p in zip(kernel, stride, pad, strict=True)):
        # The last window may then hold no element. MXNet keeps it, and ONNX drops it.
        raise node.refusal("pooling_convention", " where pad + stride exceeds the kernel")
    return build.add(
        kind,
        x,
        kernel_shape=kernel,
        strides=stride,
        pads=pad * 2,
        ceil_mode=int(is_full),
        count_include_pad=None if is_max else int(counts_padding),
    )


def _activation(node: Node, build: Builder) -> str:
    kind = _ACTIVATIONS[node.choice("act_type", list(_ACTIVATIONS))]
    return build.map(kind, build.only_operand(node))


def _leaky_relu(node: Node, build: Builder) -> str:
    node.skip("lower_bound", "upper_bound")  # only for act_type=rrelu
    kind = "Elu" if node.choice("act_type", ["leaky", "elu"], "leaky") == "elu" else "LeakyRelu"
    return build.map(kind, build.only_operand(node), alpha=node.real("slope", 0.25))


def _clip(node: Node, build: Builder) -> str:
    x = build.only_operand(node)
    return build.map("Clip", x, *(build.scalar(node.real(key), x) for key in ("a_min", "a_max")))


def _dropout(node: Node, build: Builder) -> str:
    node.choice("mode", ["training"], "training")
    node.skip("p", "axes")
    return build.only_operand(node)


def _lrn(node: Node, build: Builder) -> str:
    return build.map(
        "LRN",
        build.only_operand(node),
        size=node.integer("nsize"),
        alpha=node.real("alpha", 1e-4),
        beta=node.real("beta", 0.75),
        bias=node.real("knorm", 2.0),
    )


def _softmax(kind: str, node: Node, build: Builder) -> str:
    x = build.only_operand(node)
    if (temperature := node.real("temperature", 1.0)) != 1:
        x = build.map("Div", x, build.scalar(temperature, x))
    return build.map(kind, x, axis=node.integer("axis", -1))


def _softmax_output(node: Node, build: Builder) -> str:
    # The label and these attributes only shape the gradient.
    node.skip("grad_scale", "ignore_label", "normalization", "out_grad", "smooth_alpha")
    node.skip("use_ignore")
    x = build.value(build.operands(node, 2)[0])
    keeps_shape = node.flag("preserve_shape", False)
    if node.flag("multi_output", False):
        return build.map("Softmax", x, axis=1)
    if keeps_shape:
        return build.map("Softmax", x, axis=-1)
    rows = build.add("Softmax", build.add("Flatten", x), axis=1)
    return build.add("Reshape", rows, build.add("Shape", x))


def _concat(node: Node, build: Builder) -> str:
    parts = build.operands(node, node.integer("num_args", len(node.inputs)))
    return build.add("Concat", *map(build.value, parts), axis=node.integer("dim", 1))


def _transpose(node: Node, build: Builder) -> str:
    axes = node.integers("axes", [])
    order = [axis + len(axes) if axis < 0 else axis for axis in axes]
    return build.add("Transpose", build.only_operand(node), perm=order or None)


def _reshape(node: Node, build: Builder) -> str:
    """Codes walk along the old shape: 0 copies, -2 copies the rest, -3 merges two, -4 splits."""
    x, codes = build.only_operand(node), node.integers("shape", [])
    if not codes:
        raise node.refusal("shape")
    is_reversed = node.flag("reverse", False)

    def oriented(shape: str) -> str:
        backwards = (-1, -(2**62), 0, -1)  # start, end, axis and step
        return build.add("Slice", shape, *map(build.integers, backwards)) if is_reversed else shape

    def extent(axis: int) -> str:
        return build.add("Gather", old, build.integers(axis))

    old = oriented(build.add("Shape", x))
    pending = codes[::-1] if is_reversed else list(codes)
    parts: list[str] = []
    axis, has_split = 0, False
    while pending:
        code = pending.pop(0)
        if code == 0:
            parts.append(extent(axis))
        elif code == -1 and has_split:  # MXNet then infers the wrong axis
            raise node.refusal("shape", ", as -1 follows -4")
        elif code >= -1:
            parts.append(build.integers(code))
        elif code == -2 and all(later > 0 for later in pending):
            parts.append(build.add("Slice", old, build.integers(axis), build.integers(2**62)))
        elif code == -3:
            parts.append(build.add("Mul", extent(axis), extent(axis + 1)))
            axis += 1
        elif code == -4 and len(pending) >= 2 and max(pending[:2]) > 0:
            factors, pending = pending[:2], pending[2:]
            if min(factors) < -1 or 0 in factors:
                raise node.refusal("shape")
            has_split = True
            rest = build.add("Div", extent(axis), build.integers(max(factors)))
            parts += [rest if factor == -1 else build.integers(factor) for factor in factors]
        else:
            raise node.refusal("shape")
        axis += 1
    return build.add("Reshape", x, oriented(build.add("Concat", *parts, axis=0)))


def _flatten(node: Node, build: Builder) -> str:
    return build.add("Flatten", build.only_operand(node))


def _unary(kind: str, node: Node, build: Builder) -> str:
    return build.map(kind, build.only_operand(node))


def _binary(kind: str, node: Node, build: Builder) -> str:
    return build.add(kind, *map(build.value, build.operands(node, 2)))


def _with_scalar(kind: str, node: Node, build: Builder) -> str:
    node.skip("is_int")  # whether Python's number was one; it takes the array's dtype anyway
    x = build.only_operand(node)
    return build.map(kind, x, build.scalar(node.real("scalar"), x))


OPERATORS: dict[str, Callable[[Node, Builder], str]] = {
    "Activation": _activation,
    "BatchNorm": _batch_norm,
    "BlockGrad": partial(_unary, "Identity"),
    "Concat": _concat,
    "Convolution": _convolution,
    "Dropout": _dropout,
    "Flatten": _flatten,
    "FullyConnected": _fully_connected,
    "LRN": _lrn,
    "LeakyReLU": _leaky_relu,
    "Pooling": _pooling,
    "Reshape": _reshape,
    "SoftmaxOutput": _softmax_output,
    "_copy": partial(_unary, "Identity"),
    "_div_scalar": partial(_with_scalar, "Div"),
    "_minus_scalar": partial(_with_scalar, "Sub"),
    "_mul_scalar": partial(_with_scalar, "Mul"),
    "_plus_scalar": partial(_with_scalar, "Add"),
    "broadcast_add": partial(_binary, "Add"),
    "broadcast_div": partial(_binary, "Div"),
    "broadcast_mul": partial(_binary, "Mul"),
    "broadcast_sub": partial(_binary, "Sub"),
    "clip": _clip,
    "elemwise_add": partial(_binary, "Add"),
    "elemwise_div": partial(_binary, "Div"),
    "elemwise_mul": partial(_binary, "Mul"),
    "elemwise_sub": partial(_binary, "Sub"),
    "log_softmax": partial(_softmax, "LogSoftmax"),
    "relu": partial(_unary, "Relu"),
    "sigmoid": partial(_unary, "Sigmoid"),
    "softmax": partial(_softmax, "Softmax"),
    "tanh": partial(_unary, "Tanh"),
    "transpose": _transpose,
}
