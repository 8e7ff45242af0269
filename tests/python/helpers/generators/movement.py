"""Operators that make, reshape, move, gather and scatter elements."""

import math

import numpy as np
from onnx import numpy_helper

from generators.draft import DTYPES, code_of, require
from generators.elementwise import is_tame
from generators.reduction import flag, some_axes


def integers(draft, values):
    return draft.given(values, np.int64)


def add_with_lists(draft, kind, x, since, outputs=1, attributes=None, **lists):
    """The lists were attributes until opset `since` made them inputs."""
    if draft.opset < since:
        require(all(values != [] for values in lists.values()))
        return draft.add(kind, [x], outputs, **lists, **attributes or {})
    given = [None if values is None else integers(draft, values) for values in lists.values()]
    return draft.add(kind, [x, *given], outputs, **attributes or {})


def constant(draft, x):
    value = numpy_helper.from_array(draft.data(x.dtype, [1]))
    if draft.chance():
        made = draft.add("ConstantOfShape", [draft.add("Shape", [x])], value=value)
    else:
        made = draft.add("Constant", [], value=value)
    draft.add("Add", [x, made])


def measure(draft, x):
    if draft.chance(0.3):
        draft.add("Size", [x])
    else:
        draft.add("Shape", [x], **{k: draft.maybe(draft.between(-6, 6)) for k in ("start", "end")})


def number_range(draft, x):
    unit = 0.25 if x.is_float else 1
    require(x.dtype.kind not in "ub")
    numbers = [draft.between(-9, 9), draft.between(-9, 9), draft.pick([-3, -1, 1, 2])]
    draft.add("Range", [draft.given(n * unit, x.dtype) for n in numbers])


def eye(draft, x):
    require(x.rank == 2)
    dtype = draft.maybe(code_of(draft.pick(DTYPES)))
    draft.add("EyeLike", [x], dtype=dtype, k=draft.maybe(draft.between(-3, 3)))


def triangle(draft, x):
    require(x.rank >= 2)
    draft.add("Trilu", [x, draft.maybe(integers(draft, draft.between(-4, 4)))], upper=flag(draft))


def one_hot(draft, x):
    require(x.value.size < 500 and is_tame(x))
    require(draft.opset >= 11 or np.all(x.value >= 0))
    if x.is_float:
        draft.distrust("onnx.reference", "it does not cast the indices to int64")
    depth = draft.given(draft.between(1, 6), draft.pick([np.int64, np.float32]))
    values = draft.operand(draft.pick([np.dtype("float32"), *DTYPES]), [2])
    draft.add("OneHot", [x, depth, values], axis=draft.maybe(draft.between(-1, x.rank)))


def reshape(draft, x):
    shape = [int(n) for n in draft.random.permutation(x.shape)]
    if len(shape) > 1 and draft.chance():
        shape[:2] = [shape[0] * shape[1]]
    if 0 in shape:
        draft.add("Reshape", [x, integers(draft, shape)], allowzero=1)
        return
    shape = [
        0 if n == own and draft.chance() else n for n, own in zip(shape, x.shape, strict=False)
    ]
    if shape and draft.chance():
        shape[draft.between(0, len(shape) - 1)] = -1
    draft.add("Reshape", [x, integers(draft, shape)])


def flatten(draft, x):
    draft.add("Flatten", [x], axis=x.rank if draft.chance(0.2) else draft.axis(x))


def squeeze(draft, x):
    axes = [axis for axis in some_axes(draft, x.rank) if x.shape[axis] == 1]
    add_with_lists(draft, "Squeeze", x, 13, axes=axes or None)


def unsqueeze(draft, x):
    require(x.rank < 5)
    count = draft.between(1, 2)
    if count > 1 and draft.opset < 13:
        draft.distrust("onnx.reference", "it inserts axes in turn, so their order matters")
    add_with_lists(draft, "Unsqueeze", x, 13, axes=some_axes(draft, x.rank + count, count)[:count])


def transpose(draft, x):
    draft.add("Transpose", [x], perm=draft.maybe(draft.random.permutation(x.rank).tolist() or None))


def expand(draft, x):
    require(x.value.size < 300)
    shape = [draft.between(1, 3) if n == 1 else draft.pick([1, n]) for n in (1, *x.shape)]
    draft.add("Expand", [x, integers(draft, shape[draft.between(0, x.rank) :])])


def tile(draft, x):
    repeats = [draft.pick([1, 1, 1, 2, 2, 3] * 3 + [0]) for _ in x.shape]
    require(x.value.size * math.prod(repeats) < 4000)
    draft.add("Tile", [x, integers(draft, repeats)])


def resized(shape, axis, extent):
    shape = list(shape)
    shape[axis] = extent
    return shape


def concat(draft, x):
    axis = draft.axis(x)
    shapes = [resized(x.shape, axis, draft.between(0, 3)) for _ in range(draft.between(0, 2))]
    parts = [draft.operand(x.dtype, shape) for shape in shapes]
    parts.insert(draft.between(0, len(parts)), x)
    draft.add("Concat", parts, axis=axis)


def split(draft, x):
    axis, count = draft.axis(x), draft.between(1, 3)
    extent = x.shape[axis]
    if draft.chance():
        cuts = sorted(draft.between(0, extent) for _ in range(count - 1))
        lengths = np.diff([0, *cuts, extent]).tolist()
        add_with_lists(draft, "Split", x, 13, count, {"axis": axis}, split=lengths)
    elif draft.opset < 18:
        require(extent % count == 0)
        draft.add("Split", [x], count, axis=axis)
    else:
        require(math.ceil(extent / count) * (count - 1) < extent)
        draft.add("Split", [x], count, axis=axis, num_outputs=count)


def slice_axes(draft, x):
    axes = some_axes(draft, x.rank, 1)
    steps = [draft.pick([1, 1, 2, 3, -1, -2]) if draft.opset >= 10 else 1 for _ in axes]
    starts, ends = [], []
    for axis, step in zip(axes, steps, strict=True):
        extent = x.shape[axis]
        starts.append(draft.between(-extent, extent))
        ends.append(draft.between(-extent - 1, extent + 1) if draft.chance(0.3) else step << 40)
    lists = {"starts": starts, "ends": ends, "axes": axes}
    add_with_lists(draft, "Slice", x, 10, **lists, **{"steps": steps} if draft.opset >= 10 else {})


def pad(draft, x):
    require(0 < x.value.size < 500 and x.rank > 0)
    mode = draft.pick([None, "constant", "reflect", "edge"] + ["wrap"] * (draft.opset >= 19))
    axes = draft.maybe(some_axes(draft, x.rank, 1)) if draft.opset >= 18 else None
    extents = [x.shape[axis] for axis in axes or range(x.rank)]
    least = -1 if mode == "constant" and min(extents) > 2 else 0
    pads = [draft.between(least, min(2, n - (mode == "reflect"))) for n in extents * 2]
    if draft.opset < 11:
        draft.add("Pad", [x], mode=mode, pads=pads, value=draft.maybe(1.5))
    else:
        fill = draft.maybe(draft.operand(x.dtype, []))
        draft.add(
            "Pad", [x, integers(draft, pads), fill, axes and integers(draft, axes)], mode=mode
        )


def center_crop_pad(draft, x):
    require(x.rank > 0 and x.value.size < 500)
    axes = draft.maybe(some_axes(draft, x.rank, 1))
    shape = [max(1, x.shape[axis] + draft.between(-3, 3)) for axis in axes or range(x.rank)]
    draft.add("CenterCropPad", [x, integers(draft, shape)], axes=axes)


def blocks(draft, x):
    require(x.rank == 4 and x.value.size < 500)
    size = draft.between(1, 3)
    kind = draft.pick(["DepthToSpace", "SpaceToDepth"])
    needs = [1, size * size, 1, 1] if kind == "DepthToSpace" else [1, 1, size, size]
    if any(n % need for n, need in zip(x.shape, needs, strict=True)):
        x = draft.input(draft.data(x.dtype, np.multiply(x.shape, needs)))
    draft.add(kind, [x], blocksize=size, mode=draft.pick([None, "DCR", "CRD"]))


def reverse_sequence(draft, x):
    require(x.rank >= 2 and x.value.size > 0)
    time = draft.between(0, 1)
    lengths = draft.random.integers(1, x.shape[time] + 1, x.shape[1 - time])
    draft.add("ReverseSequence", [x, integers(draft, lengths)], time_axis=time, batch_axis=1 - time)


def indices(draft, positions, extents):
    """The same positions, some of them counted from the end."""
    from_end = draft.data(bool, np.shape(positions)) & (draft.opset >= 11)
    return draft.given(positions - from_end * np.array(extents), draft.pick([np.int32, np.int64]))


def small_shape(draft):
    return [draft.between(1, 3) for _ in range(draft.between(0, 2))]


def gather(draft, x):
    axis = draft.axis(x)
    require(x.shape[axis] > 0 and x.value.size < 1000)
    positions = draft.random.integers(0, x.shape[axis], small_shape(draft))
    draft.add("Gather", [x, indices(draft, positions, x.shape[axis])], axis=axis)


def inner_shape(draft, x):
    require(x.value.size > 0)
    return [n if draft.chance(0.7) else draft.between(1, n) for n in x.shape]


def gather_elements(draft, x):
    axis = draft.axis(x)
    shape = resized(inner_shape(draft, x), axis, draft.between(1, 5))
    positions = draft.random.integers(0, x.shape[axis], shape)
    draft.add("GatherElements", [x, indices(draft, positions, x.shape[axis])], axis=axis)


def gather_tuples(draft, x):
    require(x.rank > 0 and 0 < x.value.size < 1000)
    batch = draft.between(0, x.rank - 1)
    extents = x.shape[batch : draft.between(batch + 1, x.rank)]
    tuples = draft.random.integers(
        0, extents, [*x.shape[:batch], *small_shape(draft), len(extents)]
    )
    draft.add("GatherND", [x, indices(draft, tuples, extents)], batch_dims=batch or None)


def scatter_reduction(draft, x):
    since = {None: 0, "add": 16, "mul": 16, "max": 18, "min": 18, "mean": 29}
    require(is_tame(x, 100))
    return draft.pick(
        k for k in since if draft.opset >= since[k] and (k != "mean" or x.dtype != bool)
    )


def scatter_elements(draft, x):
    axis, reduction = draft.axis(x), scatter_reduction(draft, x)
    shape = inner_shape(draft, x)
    if reduction:
        positions = draft.random.integers(0, x.shape[axis], shape)
    else:
        orders = draft.random.random(resized(shape, axis, x.shape[axis])).argsort(axis)
        positions = orders.take(range(shape[axis]), axis)
    operands = [x, indices(draft, positions, x.shape[axis]), draft.operand(x.dtype, shape)]
    kind = "Scatter" if draft.opset < 11 else "ScatterElements"
    draft.add(kind, operands, axis=axis, reduction=reduction)


def scatter_tuples(draft, x):
    require(x.rank > 0 and x.value.size > 0)
    reduction, shape = scatter_reduction(draft, x), small_shape(draft)
    extents = x.shape[: draft.between(1, x.rank)]
    require(math.prod(shape) <= math.prod(extents))
    places = draft.random.choice(math.prod(extents), shape, replace=bool(reduction))
    tuples = indices(draft, np.stack(np.unravel_index(places, extents), -1), extents)
    updates = draft.operand(x.dtype, [*shape, *x.shape[len(extents) :]])
    draft.add("ScatterND", [x, tuples, updates], reduction=reduction)


def tensor_scatter(draft, x):
    require(x.rank >= 2 and x.value.size > 0)
    axis, mode = draft.between(1, x.rank - 1), draft.pick([None, "linear", "circular"])
    length = draft.between(1, x.shape[axis])
    starts = draft.random.integers(
        0, 20 if mode == "circular" else x.shape[axis] - length + 1, x.shape[0]
    )
    updates = draft.operand(x.dtype, resized(x.shape, axis, length))
    draft.add(
        "TensorScatter", [x, updates, draft.maybe(integers(draft, starts))], axis=axis, mode=mode
    )


GENERATORS = [
    *(constant, measure, number_range, eye, triangle, one_hot),
    *(reshape, flatten, squeeze, unsqueeze, transpose, expand, tile, concat, split, slice_axes),
    *(pad, center_crop_pad, blocks, reverse_sequence),
    *(gather, gather_elements, gather_tuples, scatter_elements, scatter_tuples, tensor_scatter),
]
