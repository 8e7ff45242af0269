"""Convolutions, pooling, linear algebra and attention."""

import numpy as np

from generators.draft import FLOATS, require


def window(draft, sizes, dilates=True, pads_automatically=True):
    """Attributes of a window that fits, and that never lies wholly in the padding."""
    kernel = [draft.between(1, min(size, 3)) for size in sizes]
    attributes = {"kernel_shape": kernel}
    if draft.chance():
        attributes["strides"] = [draft.between(1, 3) for _ in sizes]
    if pads_automatically and draft.chance(0.25):
        strides = attributes.get("strides", kernel)
        require(all(stride <= size for stride, size in zip(strides, kernel, strict=True)))
        return attributes | {"auto_pad": draft.pick(["SAME_UPPER", "SAME_LOWER", "VALID"])}
    if dilates and draft.chance(0.3):
        attributes["dilations"] = [1 + (2 * k <= n) for k, n in zip(kernel, sizes, strict=True)]
    if draft.chance():
        attributes["pads"] = [draft.between(0, k - 1) for k in kernel * 2]
    return attributes


def positions(attributes, sizes):
    """How many places a window without auto_pad takes along each axis."""
    rank = len(sizes)
    pads = np.reshape(attributes.get("pads", [0] * 2 * rank), (2, rank)).sum(0)
    reach = (np.array(attributes["kernel_shape"]) - 1) * attributes.get("dilations", 1) + 1
    return ((sizes + pads - reach) // attributes.get("strides", 1) + 1).tolist()


def require_image(x):
    require(x.rank >= 3 and x.value.size > 0)


def divisor(draft, number):
    return draft.pick(n for n in range(1, number + 1) if number % n == 0)


def convolution(draft, x, **options):
    """The attributes, and the weight's shape."""
    require_image(x)
    attributes = window(draft, x.shape[2:], **options)
    group = attributes["group"] = divisor(draft, x.shape[1])
    filters = group * draft.between(1, 3)
    return attributes, (filters, x.shape[1] // group, *attributes["kernel_shape"])


def conv(draft, x):
    attributes, shape = convolution(draft, x)
    bias = draft.operand(x.dtype, shape[:1]) if draft.chance() else None
    draft.add("Conv", [x, draft.operand(x.dtype, shape), bias], **attributes)


def conv_transpose(draft, x):
    require_image(x)
    require(x.value.size <= 150 and x.rank <= 5)
    sizes = np.array(x.shape[2:])
    kernel, strides = (draft.random.integers(1, n, len(sizes)) for n in (5, 4))
    dilations = draft.random.integers(1, 3 if draft.chance(0.3) else 2, len(sizes))
    extra = draft.random.integers(0, strides) * draft.chance()
    whole = (sizes - 1) * strides + (kernel - 1) * dilations + 1 + extra
    group, filters = divisor(draft, x.shape[1]), draft.between(1, 2)
    attributes = {"strides": strides, "dilations": dilations, "output_padding": extra}
    if draft.chance(0.6):
        attributes["pads"] = draft.random.integers(0, np.tile(np.minimum(whole + 1, 6) // 2, 2))
    elif draft.chance():
        attributes["output_shape"] = np.maximum(whole - draft.between(0, 3), 1)
        draft.distrust("onnx.reference", "does not derive the pads from output_shape")
        if draft.opset < 11:
            draft.distrust("onnxruntime", "splits the padding as later opsets do")
    else:
        require(np.all(whole >= sizes * strides))
        attributes["auto_pad"] = np.array(draft.pick(["SAME_UPPER", "SAME_LOWER"]))
    attributes = {name: value.tolist() for name, value in attributes.items()}
    weight = draft.operand(x.dtype, (x.shape[1], filters, *kernel))
    bias = draft.operand(x.dtype, [group * filters]) if draft.chance() else None
    if bias and group > 1:
        draft.distrust("onnx.reference", "gives every group the first one's bias")
    draft.add("ConvTranspose", [x, weight, bias], group=group, **attributes)


def col2im(draft, x):
    require(x.rank >= 2 and 0 < x.value.size <= 200)
    sizes = x.shape[-3:]
    attributes = window(draft, sizes, pads_automatically=False)
    blocks = int(np.prod(positions(attributes, sizes)))
    kernel = attributes.pop("kernel_shape")
    columns = draft.operand(x.dtype, (1, draft.between(1, 2) * int(np.prod(kernel)), blocks))
    shapes = [draft.constant(shape, np.int64) for shape in (sizes, kernel)]
    if len(sizes) == 3 and "dilations" in attributes:
        draft.distrust("onnxruntime", "misplaces dilated blocks in three dimensions")
    draft.add("Col2Im", [columns, *shapes], **attributes)


def pooling(draft, x):
    require_image(x)
    attributes = window(draft, x.shape[2:])
    if "auto_pad" not in attributes and draft.chance(0.3):
        attributes["ceil_mode"] = 1
    return attributes


def max_pool(draft, x):
    attributes = pooling(draft, x)
    outputs = draft.between(1, 2 if draft.opset >= 8 else 1)
    if set(attributes.get("strides", []) + attributes.get("dilations", [])) <= {1}:
        draft.distrust("onnx.reference", "with unit steps, mistakes the pads and the indices")
    if attributes.get("auto_pad") == "SAME_LOWER":
        draft.distrust("onnx.reference", "rounds the extents down for SAME_LOWER")
    draft.add("MaxPool", [x], outputs, storage_order=draft.maybe(1), **attributes)


def summing_pool(draft, x):
    attributes = pooling(draft, x)
    if not x.is_finite:
        draft.distrust("onnx.reference", "takes NaN for padding")
    if "ceil_mode" in attributes and max(attributes.get("strides") or [1]) > 2:
        draft.distrust("onnx.reference", "puts half of what ceil_mode adds in front")
    return attributes


def average_pool(draft, x):
    attributes = summing_pool(draft, x)
    counts_pads = draft.maybe(1)
    if counts_pads and "ceil_mode" in attributes:
        draft.distrust("onnx.reference", "counts what ceil_mode adds as padding")
    draft.add("AveragePool", [x], count_include_pad=counts_pads, **attributes)


def lp_pool(draft, x):
    attributes = summing_pool(draft, x)
    draft.add("LpPool", [x], p=draft.maybe(draft.between(1, 4)), **attributes)


def max_unpool(draft, x):
    require_image(x)
    require(x.value.size <= 300)
    shape = [*x.shape[:2], *(2 * size for size in x.shape[2:])]
    indices = draft.given(draft.random.integers(0, np.prod(shape), x.shape))
    larger = draft.constant([*shape[:-1], shape[-1] + 1]) if draft.chance() else None
    twos = [2] * (x.rank - 2)
    draft.add("MaxUnpool", [x, indices, larger], kernel_shape=twos, strides=twos)


def mat_mul(draft, x):
    require(x.rank > 0)
    batch = [draft.pick([1, n]) for n in x.shape[draft.between(0, x.rank) : -2]]
    shape = x.shape[-1:] if draft.chance(0.2) else (*batch, x.shape[-1], draft.between(1, 9))
    draft.add("MatMul", [x, draft.operand(x.dtype, shape)])


def gemm(draft, x):
    require(x.rank == 2)
    a, b = draft.between(0, 1), draft.between(0, 1)
    rows, terms = x.shape[::-1] if a else x.shape
    columns = draft.between(1, 9)
    weight = draft.operand(x.dtype, (columns, terms) if b else (terms, columns))
    addend = draft.operand(x.dtype, draft.pick([(), (columns,), (rows, 1), (rows, columns)]))
    alpha, beta = (draft.maybe(draft.pick([0.5, -2.0] if x.is_float else [2.0])) for _ in "ab")
    operands = [x, weight, addend if draft.opset < 11 else draft.maybe(addend)]
    draft.add("Gemm", operands, transA=a, transB=b, alpha=alpha, beta=beta)


def grouped_mat_mul(draft, x):
    require(x.rank == 2)
    groups, columns, transposed = draft.between(1, 8), draft.between(1, 5), draft.between(0, 1)
    matrix = (columns, x.shape[1]) if transposed else (x.shape[1], columns)
    indices = draft.given(draft.random.integers(0, groups, (x.shape[0], draft.between(1, 2))))
    bias = draft.operand(x.dtype, (groups, columns)) if draft.chance() else None
    weights = draft.operand(x.dtype, (groups, *matrix))
    draft.add("GroupedMatMul", [x, weights, indices, bias], transB=transposed)


def einsum(draft, x):
    require(x.value.size <= 300)
    hidden = draft.between(0, x.rank) * draft.chance(0.3)
    dots = "..." if hidden else ""
    own = "aBcdE"[: x.rank - hidden]
    extents = dict(zip(own, x.shape[hidden:], strict=False)) | {"y": 2, "Z": 3}
    terms, operands = [own], [x]
    for _ in range(draft.between(0, 2)):
        terms.append("".join(draft.pick(extents) for _ in range(draft.between(1, 3))))
        shape = (*x.shape[:hidden], *(extents[label] for label in terms[-1]))
        operands.append(draft.operand(x.dtype, shape))
    equation = ", ".join(dots + term for term in terms)
    if draft.chance(0.7):
        labels = [label for label in sorted(set("".join(terms))) if draft.chance()]
        equation += "->" + "".join(draft.random.permutation(labels)) + dots
    if x.value.size == 0:
        draft.distrust("onnxruntime", "divides by zero, which ends the process")
    draft.add("Einsum", operands, equation=equation)


def det(draft, x):
    require(x.rank >= 2 and x.shape[-1] <= 5 and x.value.size > 0)
    square = (*x.shape[:-2], x.shape[-1], x.shape[-1])
    draft.add("Det", [x if x.shape == square else draft.operand(x.dtype, square)])


def batch_normalization(draft, x):
    require(x.is_float and x.rank >= 2 and x.value.size > 0)
    spatial = draft.maybe(0) if draft.opset < 9 else None
    shape = x.shape[1:] if spatial == 0 else x.shape[1:2]
    dtype = draft.pick([x.dtype, FLOATS[0]]) if draft.opset >= 15 else x.dtype
    operands = [x, *(draft.operand(dtype, shape) for _ in range(3))]
    operands.append(draft.given(draft.random.uniform(0.2, 2, shape), dtype))
    trains = 1 if draft.opset >= 14 and x.value.size >= 4 * shape[0] and draft.chance(0.3) else None
    attributes = {"epsilon": draft.maybe(0.01), "spatial": spatial, "training_mode": trains}
    if 9 <= draft.opset < 14:
        draft.distrust("onnx.reference", "mixes in the batch's statistics at inference")
    if trains and dtype != x.dtype:
        draft.distrust("onnx.reference", "gives the running statistics the dtype of x")
    draft.add("BatchNormalization", operands, 3 if trains else 1, **attributes)


def heads_of(draft, x):
    """Batch, heads, tokens and size."""
    require(x.is_float and x.rank in (3, 4) and 0 < x.value.size <= 1000)
    if x.rank == 4:
        return x.shape
    heads = divisor(draft, x.shape[2])
    return x.shape[0], heads, x.shape[1], x.shape[2] // heads


def attention(draft, x):
    batch, heads, tokens, size = heads_of(draft, x)
    shared, keys, sizes = divisor(draft, heads), draft.between(1, 6), (size, draft.between(1, 4))
    shapes = [(batch, shared, keys, n) if x.rank == 4 else (batch, keys, shared * n) for n in sizes]
    past = draft.pick([0, 0, 3])
    caches = [draft.operand(x.dtype, (batch, shared, past, n)) if past else None for n in sizes]
    mask = counts = None
    if draft.chance():
        shape = (draft.pick([1, batch]), draft.pick([1, heads]), tokens, past + keys)
        mask = draft.operand(draft.pick([x.dtype, np.dtype(bool)]), shape[draft.between(0, 2) :])
    if not past and draft.chance(0.3):
        counts = draft.given(draft.random.integers(0, keys + 1, batch))
    attributes = {
        "is_causal": draft.maybe(1),
        "scale": draft.maybe(0.3),
        "softcap": draft.maybe(2.0),
        "qk_matmul_output_mode": draft.maybe(draft.between(0, 3)),
    }
    if x.rank == 3:
        attributes |= {"q_num_heads": heads, "kv_num_heads": shared}
    for side in ("left", "right"):
        if draft.opset >= 25 and draft.chance(0.3):
            attributes[f"{side}_window_size"] = draft.between(0, 2)
    operands = [x, *(draft.operand(x.dtype, shape) for shape in shapes), mask, *caches, counts]
    if attributes["softcap"] and not attributes["qk_matmul_output_mode"] and past:
        draft.distrust("onnx.reference", "caps the raw scores of mode 0 too")
    if attributes["is_causal"] and tokens == 1 and keys > 1:
        draft.distrust("onnxruntime", "lets a lone query see the future")
    if attributes["qk_matmul_output_mode"] == 2 and past:
        draft.distrust("onnxruntime", "masks with the lowest finite number")
    draft.add("Attention", operands, draft.pick([3, 4]) if past else 1, **attributes)


def rotary_embedding(draft, x):
    batch, heads, tokens, size = heads_of(draft, x)
    require(size % 2 == 0)
    pairs = draft.between(1, size // 2)
    ids = draft.given(draft.random.integers(0, 50, (batch, tokens))) if draft.chance() else None
    shape = (50, pairs) if ids else (batch, tokens, pairs)
    draft.add(
        "RotaryEmbedding",
        [x, draft.operand(x.dtype, shape), draft.operand(x.dtype, shape), ids],
        num_heads=heads if x.rank == 3 else None,
        rotary_embedding_dim=2 * pairs if 2 * pairs < size else None,
        interleaved=draft.maybe(1),
    )


GENERATORS = [
    conv,
    conv_transpose,
    col2im,
    max_pool,
    average_pool,
    lp_pool,
    max_unpool,
    mat_mul,
    gemm,
    grouped_mat_mul,
    einsum,
    det,
    batch_normalization,
    attention,
    rotary_embedding,
]
