"""Unscheduled TIR for the tests of `veritune.tvm`."""

from tvm import relax, te, tirx, topi


def function(operator, *operands):
    """The TIR of an operator. An operand is a shape, or a shape and a dtype."""
    inputs = [te.placeholder(*it if isinstance(it[0], tuple) else [it]) for it in operands]
    outputs = operator(*inputs)
    return te.create_prim_func(
        [*inputs, *([outputs] if isinstance(outputs, te.Tensor) else outputs)]
    )


def fused_model():
    shapes = {"x": (1, 3, 8, 8), "w": (4, 3, 3, 3), "b": (4, 1, 1), "d": (5, 16)}
    x, w, b, d = (
        relax.Var(name, relax.TensorType(shape, "float32")) for name, shape in shapes.items()
    )
    builder, op = relax.BlockBuilder(), relax.op
    with builder.function("main", [x, w, b, d]):
        with builder.dataflow():
            y = op.nn.max_pool2d(op.nn.relu(op.nn.conv2d(x, w, padding=1) + b), 2, 2)
            y = op.nn.gelu(op.matmul(op.reshape(y, (4, 16)), op.permute_dims(d)))
            y = builder.emit_output(op.nn.softmax(y))
        builder.emit_func_output(y)
    return relax.get_pipeline("zero")(builder.get())


def each(formula):
    return lambda *tensors: te.compute(
        tensors[0].shape, lambda *i: formula(*(it[i] for it in tensors))
    )


def pool(kind, **options):
    return lambda x: topi.nn.pool2d(x, (3, 3), (2, 2), (1, 1), (1, 1, 1, 1), kind, **options)


def byte_product(a, b):
    k = te.reduce_axis((0, 9))
    return te.compute(
        (3, 4), lambda i, j: te.sum(a[i, k].astype("int32") * b[k, j].astype("int32"), k)
    )


def offset_sum(x):
    k = te.reduce_axis((2, 7))
    return te.compute((4,), lambda i: te.sum(x[3 - i, k] * k.astype("float32"), k))


def moments(x):
    both = te.comm_reducer(
        lambda a, b: (a[0] + b[0], a[1] + b[1]), lambda s, t: (tirx.const(0, s), tirx.const(0, t))
    )
    k = te.reduce_axis((0, 8))
    return te.compute((4,), lambda i: both((x[i, k], x[i, k] * x[i, k]), k))


IMAGE = (2, 4, 9, 7)
WORKLOADS = {
    "matmul": (topi.nn.matmul, (5, 7), (7, 3)),
    "batch matmul": (topi.nn.batch_matmul, (2, 5, 7), (2, 3, 7)),
    "conv": (lambda x, w: topi.nn.conv2d_nchw(x, w, 2, 1, 2), IMAGE, (6, 4, 3, 3)),
    "grouped conv": (lambda x, w: topi.nn.group_conv2d_nchw(x, w, 1, 1, 1, 2), IMAGE, (6, 2, 3, 3)),
    "depthwise": (lambda x, w: topi.nn.depthwise_conv2d_nchw(x, w, 1, 1, 1), IMAGE, (4, 2, 3, 3)),
    "transposed conv": (
        lambda x, w: topi.nn.conv2d_transpose_nchw(x, w, (2, 2), 1, "float32", (1, 1)),
        IMAGE,
        (4, 3, 3, 3),
    ),
    "max pool": (pool("max", ceil_mode=True), IMAGE),
    "average pool": (pool("avg", count_include_pad=False), IMAGE),
    "global pool": (lambda x: topi.nn.global_pool(x, "avg"), IMAGE),
    "softmax": (lambda x: topi.nn.softmax(x, 1), IMAGE),
    "log softmax": (topi.nn.log_softmax, (4, 9)),
    "layer norm": (lambda x, g, b: topi.nn.layer_norm(x, g, b, [1]), (4, 9), (9,), (9,)),
    "group norm": (lambda x, g, b: topi.nn.group_norm(x, g, b, 2, 1, [2, 3]), IMAGE, (4,), (4,)),
    "rms norm": (lambda x, g: topi.nn.rms_norm(x, g, [1]), (4, 9), (9,)),
    "transpose": (lambda x: topi.transpose(x, (2, 0, 3, 1)), IMAGE),
    "reshape": (lambda x: topi.reshape(x, (6, 12, 7)), IMAGE),
    "concatenate": (lambda a, b: topi.concatenate([a, b], 1), (3, 4), (3, 5)),
    "split": (lambda x: topi.split(x, 2, 1), IMAGE),
    "broadcast": (lambda x: topi.broadcast_to(x, (3, 4, 5)), (4, 1)),
    "mirror": (lambda x: topi.nn.mirror_pad(x, (0, 0, 2, 1), (0, 0, 1, 2), "REFLECT"), IMAGE),
    "resize": (lambda x: topi.image.resize2d(x, [0.0] * 4, (13, 10)), IMAGE),
    "sum of all": (topi.sum, (4, 9)),
    "product": (lambda x: topi.prod(x, 1), (4, 5)),
    "any": (lambda x: topi.any(topi.greater(x, 1.0), 1), (9, 4)),
    "offset sum": (offset_sum, (4, 8)),
    "two sums": (moments, (4, 8)),
    "bytes": (byte_product, ((3, 9), "uint8"), ((9, 4), "int8")),
    "half": (lambda a, b: a * b, ((9,), "float16"), ((9,), "float16")),
    "quantise": (each(lambda x: te.max(te.min(te.round(x * 90), 127), -128).astype("int8")), (99,)),
    "ties": (each(lambda x: te.round(x.astype("float32") / 2)), ((99,), "int8")),
    "integers": (
        each(lambda x: (x // -7 + x % 5 + tirx.truncmod(x, 3) + (~x >> 1)) ^ (x << 2 & 12 | 1)),
        ((99,), "int32"),
    ),
    "comparisons": (
        each(lambda a, b: tirx.Select(tirx.any(tirx.all(a >= 0, a != b), tirx.Not(b <= 9)), a, b)),
        ((99,), "int32"),
        ((99,), "int32"),
    ),
}
for name in ["exp", "exp2", "exp10", "erf", "tanh", "sigmoid", "sin", "cos", "tan", "atan"]:
    WORKLOADS[name] = (each(getattr(tirx, name)), (99,))
for name in ["floor", "ceil", "trunc", "abs"]:
    WORKLOADS[name] = (each(getattr(tirx, name)), (99,))
for name in ["log", "log2", "log10", "log1p", "sqrt", "rsqrt"]:
    WORKLOADS[name] = (each(lambda x, name=name: getattr(tirx, name)(x * x)), (99,))
