"""Quantisation, products of quantised tensors, and packed codes."""

import numpy as np

from generators.draft import FLOATS, code_of, require
from generators.layers import convolution

BYTES = [np.dtype("int8"), np.dtype("uint8")]

# The elements and the bytes of a block.
FORMATS = {
    "q1_0": (128, 18),
    "q2_0": (64, 18),
    "q4_0": (32, 18),
    "q4_1": (32, 20),
    "q5_0": (32, 22),
    "q5_1": (32, 24),
    "q8_0": (32, 34),
    "q8_1": (32, 36),
    "q2_k": (256, 84),
    "q3_k": (256, 110),
    "q4_k": (256, 144),
    "q5_k": (256, 176),
    "q6_k": (256, 210),
    "q8_k": (256, 292),
    "iq4_nl": (32, 18),
    "iq4_xs": (256, 136),
    "tq1_0": (256, 54),
    "tq2_0": (256, 66),
    "mxfp4": (32, 17),
    "nvfp4": (64, 36),
}


def scales(draft, shape=(), dtype=np.float32):
    """Powers of two, so that no way of dividing by them can move a tie."""
    return draft.given(0.5 ** draft.random.integers(1, 7, shape), dtype)


def granularity(draft, x):
    """The parameters' shape, and the attributes."""
    if draft.opset < 13 or x.rank < 2 or draft.chance(0.3):
        return (), {}
    axis = draft.axis(x)
    if draft.opset < 21 or draft.chance():
        return (x.shape[axis],), {"axis": axis}
    shape, block = list(x.shape), draft.between(2, 4)
    shape[axis] = -(-shape[axis] // block)
    return shape, {"axis": axis, "block_size": block}


def quantize_linear(draft, x):
    require(x.is_float and np.all(np.abs(x.value) < 500))
    shape, attributes = granularity(draft, x)
    dtype = np.dtype(draft.pick([*BYTES, "int16", "uint16"]))
    zero = draft.operand(dtype, shape) if draft.chance(0.7) else None
    if not zero and draft.opset >= 21:
        attributes["output_dtype"] = code_of(dtype)
    require(draft.opset >= 21 or dtype in BYTES)
    draft.add("QuantizeLinear", [x, scales(draft, shape, x.dtype), zero], **attributes)


def dequantize_linear(draft, x):
    shape, attributes = granularity(draft, x)
    zero = draft.operand(x.dtype, shape) if x.dtype != np.int32 and draft.chance() else None
    draft.add("DequantizeLinear", [x, scales(draft, shape, draft.pick(FLOATS)), zero], **attributes)


def dynamic_quantize_linear(draft, x):
    require(x.dtype == np.float32 and x.value.size > 0 and np.all(np.abs(x.value) < 1e30))
    draft.add("DynamicQuantizeLinear", [x], 3)


def codes(draft, x):
    if x.dtype in BYTES:
        return x
    return draft.input(draft.random.integers(0, 256, x.shape).astype(draft.pick(BYTES)))


def add_product(draft, kinds, x, weight, filters, bias=None, **attributes):
    """The integer operator of the two `kinds`, or the one that requantises."""
    shape = draft.pick([(), (filters,)])
    zeros = [draft.operand(x.dtype, ()), draft.operand(weight.dtype, shape)]
    if draft.chance():
        if kinds[0] == "ConvInteger" and shape and x.rank != 4:
            draft.distrust("onnx.reference", "takes the weight for four-dimensional")
        draft.add(kinds[0], [x, weight, *map(draft.maybe, zeros)], **attributes)
        return
    operands = [x, scales(draft), zeros[0], weight, scales(draft, shape), zeros[1]]
    operands += [scales(draft), draft.operand(x.dtype, ()), bias]
    if kinds[1] == "QLinearConv":
        draft.distrust("onnx.reference", "adds the zero point before it rounds")
    draft.add(kinds[1], operands, **attributes)


def integer_mat_mul(draft, x):
    require(x.rank >= 2 and x.value.size > 0)
    weight = draft.operand(draft.pick(BYTES), (x.shape[-1], draft.between(1, 9)))
    add_product(draft, ("MatMulInteger", "QLinearMatMul"), codes(draft, x), weight, weight.shape[1])


def integer_conv(draft, x):
    attributes, shape = convolution(draft, x)
    weight = draft.operand(draft.pick(BYTES), shape)
    bias = draft.operand(np.dtype("int32"), shape[:1]) if draft.chance() else None
    kinds = ("ConvInteger", "QLinearConv")
    add_product(draft, kinds, codes(draft, x), weight, shape[0], bias, **attributes)


def pack_and_unpack(draft, x):
    bits = draft.between(1, 8)
    radix, size = draft.pick([(2**bits, 1), (3, 5), (3, 39), (5, 3), (256, 4), (256, 7)])
    attributes = {"bits": bits} if size == 1 else {"radix": radix, "group_size": size}
    axis = attributes["axis"] = draft.axis(x)
    given = draft.input(draft.random.integers(0, radix, x.shape), np.uint8)
    packed = draft.add("Pack", [given], output_type=draft.maybe(code_of("uint32")), **attributes)
    draft.add("Unpack", [packed, draft.constant(x.shape[axis])], **attributes)


def dequantize_packed(draft, _):
    name = draft.pick(FORMATS)
    elements, size = FORMATS[name]
    # Bit 6 stays clear in the bytes that may hold a scale's exponent, which keeps it finite.
    payload = draft.random.integers(0, 256, (2, size), np.uint8)
    payload[:, [0, 1, 3, -3, -1]] &= 0xBF
    operands = [draft.given(payload.ravel())]
    draft.add("DequantizePacked", operands, format=f"gguf:{name}", shape=[2, elements])


GENERATORS = [
    quantize_linear,
    dequantize_linear,
    dynamic_quantize_linear,
    integer_mat_mul,
    integer_conv,
    pack_and_unpack,
    dequantize_packed,
]
