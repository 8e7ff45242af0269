"""Resize, and the operators that read an image between its elements."""

import numpy as np

from generators.draft import require
from generators.layers import convolution, divisor, positions, require_image

SCALES = [0.5, 0.6, 0.75, 1, 1.5, 1.7, 2, 2, 3]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]


def misses_a_tie(lengths, shape, policy, dtype):
    """Whether a rounded scale moves a coordinate that is a multiple of a half."""
    ratios = np.array(lengths, dtype) / np.array(shape, dtype)
    ratios = {"not_larger": [ratios.min()], "not_smaller": [ratios.max()]}.get(policy, ratios)
    for ratio in ratios:
        halves = np.arange(2 * ratio * max(shape), dtype=dtype) / ratio
        errors = np.abs(halves - np.round(halves))
        if np.any((errors > 0) & (errors < 1e-4)):
            return True
    return False


def resize(draft, x):
    require(draft.opset >= 11 and x.rank > 0 and 0 < x.value.size <= 600)
    mode = draft.pick(["nearest", "linear", "cubic"] if x.is_float else ["nearest"])
    transformations = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
    transformations += ["tf_crop_and_resize"] + ["half_pixel_symmetric"] * (draft.opset >= 19)
    transformation = draft.pick(transformations + ["tf_half_pixel_for_nn"] * (draft.opset < 13))
    attributes = {"mode": mode, "coordinate_transformation_mode": transformation}
    if mode == "nearest":
        attributes["nearest_mode"] = draft.pick(ROUNDINGS)
    if mode == "cubic":
        attributes |= {"cubic_coeff_a": draft.maybe(-0.5), "exclude_outside": draft.maybe(1)}
    if mode != "nearest" and draft.opset >= 18:
        attributes["antialias"] = draft.maybe(1)

    count = min(x.rank, 2)
    if draft.opset >= 18 and draft.chance():
        attributes["axes"] = list(range(x.rank - count, x.rank))
    shape = x.shape[-count:] if "axes" in attributes else x.shape
    kept = len(shape) - count
    factors = np.array([1] * kept + [draft.pick(SCALES) for _ in range(count)], np.float32)
    lengths = (factors * np.float32(shape)).astype(np.int64)
    require(lengths.all())
    roi = scales = sizes = draft.constant([], np.float32) if draft.opset < 13 else None
    if transformation == "tf_crop_and_resize":
        starts, ends = (draft.random.uniform(low, low + 0.5, count) for low in (-0.1, 0.6))
        dtype = np.float64 if x.dtype == np.float64 else np.float32
        roi = draft.given([*[0] * kept, *starts, *[1] * kept, *ends], dtype)
        attributes["extrapolation_value"] = draft.maybe(1.0)
    if transformation == "tf_crop_and_resize" or draft.chance():
        sizes = draft.given(lengths)
        if "axes" in attributes and draft.chance(0.3):
            attributes["keep_aspect_ratio_policy"] = draft.pick(["not_larger", "not_smaller"])
        policy = attributes.get("keep_aspect_ratio_policy")
        if misses_a_tie(lengths, shape, policy, np.float64):
            draft.distrust("onnx.reference", "takes the wrong neighbours beside a tie")
        if mode == "nearest" and misses_a_tie(lengths, shape, policy, np.float32):
            draft.distrust("onnxruntime", "rounds the ratio of the sizes")
    else:
        scales, sizes = draft.given(factors), None
    if mode == "nearest" and not np.all(factors % 0.25 == 0):
        draft.distrust("onnx.reference", "applies float32 scales in float64")
    if transformation == "tf_crop_and_resize" and np.any((lengths == shape)[kept:]):
        draft.distrust("onnxruntime", "ignores the region of an axis that keeps its extent")
    if mode == "cubic" and x.dtype == np.float64:
        draft.distrust("onnx.reference", "computes the cubic weights in float32")
    if not x.is_finite:
        draft.distrust("onnx.reference", "spreads NaN through weights of zero")
    is_offset = "keep_aspect_ratio_policy" in attributes or (scales and any(factors * shape % 1))
    if (mode, transformation) == ("nearest", "half_pixel_symmetric") and is_offset:
        for peer in ("onnxruntime", "onnx.reference"):
            draft.distrust(peer, "rounds the offset, which moves ties")
    draft.add("Resize", [x, roi, scales, sizes], **attributes)


def early_resize(draft, x):
    require(draft.opset <= 10 and x.rank >= 2 and 0 < x.value.size <= 600)
    allowed = [scale for scale in SCALES if draft.opset == 10 or scale >= 1]
    scales = np.float32([1] * (x.rank - 2) + [draft.pick(allowed) for _ in range(2)])
    mode = draft.pick(["nearest", "linear"] if x.is_float else ["nearest"])
    if draft.opset < 9:
        draft.add("Upsample", [x], mode=mode, scales=scales.tolist())
    else:
        draft.add("Upsample" if draft.opset == 9 else "Resize", [x, draft.given(scales)], mode=mode)


def grid_sample(draft, x):
    require_image(x)
    require(x.is_float and x.value.size <= 300 and x.rank <= 5)
    require(x.rank == 4 or draft.opset >= 20)
    mode = draft.pick(["linear", "nearest", "cubic"])
    padding = draft.pick(["zeros", "border", "reflection"])
    shape = (x.shape[0], *(draft.between(1, 3) for _ in x.shape[2:]), x.rank - 2)
    if (mode, padding) == ("cubic", "border"):
        draft.distrust("onnx.reference", "moves the point too, unlike PyTorch and ONNX Runtime")
    draft.add(
        "GridSample",
        [x, draft.given(draft.data(np.float32, shape))],
        mode=mode if draft.opset >= 20 or mode == "nearest" else "bi" + mode,
        padding_mode=padding,
        align_corners=draft.maybe(1),
    )


def affine_grid(draft, x):
    require(x.rank in (4, 5) and min(x.shape[2:]) > 1 and x.value.size > 0)
    theta = draft.operand(x.dtype, (x.shape[0], x.rank - 2, x.rank - 1))
    draft.add("AffineGrid", [theta, draft.given(x.shape)], align_corners=draft.maybe(1))


def deform_conv(draft, x):
    require(x.is_float and x.rank in (3, 4) and x.value.size <= 150)
    attributes, shape = convolution(draft, x, pads_automatically=False)
    groups = divisor(draft, x.shape[1])
    reads, outputs = groups * int(np.prod(shape[2:])), positions(attributes, x.shape[2:])
    offsets = draft.operand(x.dtype, (x.shape[0], reads * (x.rank - 2), *outputs))
    bias = draft.operand(x.dtype, shape[:1]) if draft.chance() else None
    mask = draft.operand(x.dtype, (x.shape[0], reads, *outputs)) if draft.chance() else None
    operands = [x, draft.operand(x.dtype, shape), offsets, bias, mask]
    draft.add("DeformConv", operands, offset_group=groups, **attributes)


def regions(draft, x):
    """The image of each, and its corners, which may be a little outside."""
    require(x.is_float and x.rank == 4 and x.value.size > 0)
    count = draft.between(1, 3)
    corners = np.sort(draft.random.uniform(-0.2, 1.3, (count, 2, 2)), 1) * x.shape[:1:-1]
    return draft.random.integers(0, x.shape[0], count), corners.reshape(count, 4)


def roi_align(draft, x):
    images, corners = regions(draft, x)
    if draft.opset < 16:
        draft.distrust("onnx.reference", "shifts by half a pixel, which opset 16 introduced")
    draft.add(
        "RoiAlign",
        [x, draft.given(corners, x.dtype), draft.given(images)],
        output_height=draft.between(1, 3),
        output_width=draft.between(1, 3),
        sampling_ratio=draft.between(0, 2),
        spatial_scale=draft.maybe(0.5),
        coordinate_transformation_mode=draft.maybe("output_half_pixel"),
    )


def max_roi_pool(draft, x):
    rois = draft.given(np.column_stack(regions(draft, x)), x.dtype)
    pooled = [draft.between(1, 3), draft.between(1, 3)]
    draft.add("MaxRoiPool", [x, rois], pooled_shape=pooled, spatial_scale=draft.maybe(0.5))


GENERATORS = [
    resize,
    resize,
    early_resize,
    grid_sample,
    affine_grid,
    deform_conv,
    roi_align,
    max_roi_pool,
]
