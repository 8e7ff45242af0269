"""ONNX Runtime's own operators, against ONNX Runtime."""

from functools import partial

import numpy as np
import pytest
from other_domains import Draw, assert_like_onnxruntime, one_node

import veritune
from models import assert_same, run_onnxruntime

contrib = partial(one_node, "com.microsoft")


def gelus(draw):
    x, bias = 3 * draw.normal(2, 3, 7), draw.normal(7)
    return draw.pick(
        contrib("Gelu", [x], {}),
        contrib("BiasGelu", [x, bias], {}),
        contrib("FastGelu", [x, draw.maybe(bias)], {}),
        contrib("QuickGelu", [x], {"alpha": draw.maybe(0.8)}),
    )


def fused_conv(draw):
    kind, parameters = draw.pick(
        ("Relu", None), ("Tanh", None), ("Sigmoid", None), ("LeakyRelu", [0.2]),
        ("Clip", [-1.0, 2.0]), ("HardSigmoid", [0.3, 0.4]),
    )  # fmt: skip
    groups, stride = draw.pick(1, 2), draw.pick(1, 2)
    operands = [draw.normal(2, 4, 6, 6), draw.normal(6, 4 // groups, 3, 3)]
    operands += [
        draw.maybe(draw.normal(6)),
        draw.maybe(draw.normal(2, 6, 6 // stride, 6 // stride)),
    ]
    attributes = {"group": groups, "strides": [stride] * 2, "pads": [1] * 4}
    return contrib(
        "FusedConv", operands, {**attributes, "activation": kind, "activation_params": parameters}
    )


def fused_gemm(draw):
    attributes = draw.pick(
        {"activation": "Relu"},
        {"activation": "Softplus"},
        {"activation": "Elu", "activation_alpha": 0.7},
        {"activation": "HardSigmoid", "activation_alpha": 0.3, "activation_beta": 0.4},
    )
    attributes |= {"transA": draw.maybe(1), "transB": draw.maybe(1), "alpha": draw.maybe(0.5)}
    return contrib(
        "FusedGemm", [draw.normal(5, 5), draw.normal(5, 5), draw.maybe(draw.normal(5))], attributes
    )


def fused_matmul(draw):
    flags = {name: draw.maybe(1) for name in ("transA", "transB", "transBatchA", "transBatchB")}
    operands = [draw.normal(3, 3, 3, 3), draw.normal(3, 3, 3, 3)]
    return contrib("FusedMatMul", operands, {**flags, "alpha": draw.maybe(0.3)})


def skip_norms(draw):
    x, skip = draw.normal(2, 3, 8), draw.normal(*draw.pick((2, 3, 8), (1, 3, 8), (3, 8)))
    gamma, beta, bias = draw.normal(8), draw.maybe(draw.normal(8)), draw.maybe(draw.normal(8))
    attributes, outputs = {"epsilon": draw.maybe(0.1)}, draw.pick("y", "y,,,sum")
    return draw.pick(
        contrib("SkipLayerNormalization", [x, skip, gamma, beta, bias], attributes, outputs),
        contrib("SkipSimplifiedLayerNormalization", [x, skip, gamma, bias], attributes, outputs),
        one_node("", "SimplifiedLayerNormalization", [x, gamma], attributes),
    )


def embed_norm(draw):
    segments = draw.maybe(draw.below(2, 2, 5))
    mask = np.array(np.arange(5) < draw.below(6, 2, 1), np.int32)
    operands = [draw.below(9, 2, 5), segments, draw.normal(9, 8), draw.normal(6, 8)]
    operands += [None if segments is None else draw.normal(2, 8), draw.normal(8), draw.normal(8)]
    operands += [draw.maybe(mask), draw.maybe(draw.below(6, draw.pick(1, 2), 5))]
    return contrib(
        "EmbedLayerNormalization", operands, {"epsilon": draw.maybe(0.1)}, "y,count,sum", (0, 1, 7)
    )


def quantised(draw, dtype, *shape):
    return [draw.codes(dtype, *shape), draw.scale(), draw.codes(dtype, limit=40)]


def q_linear(draw):
    dtype = draw.pick(np.uint8, np.int8)
    x, other, y = (quantised(draw, dtype, *shape) for shape in ((2, 3, 6, 6), (3, 1, 6), ()))
    same, y = quantised(draw, dtype, 2, 3, 6, 6), y[1:]
    last = {"channels_last": draw.pick(0, 1)}
    window = {
        "kernel_shape": [3, 3],
        "pads": draw.maybe([1] * 4),
        "count_include_pad": draw.maybe(1),
    }
    unit = [np.float32(1 / 256), dtype(np.iinfo(dtype).min)]
    return draw.pick(
        contrib("QLinearAdd", x + other + y, {}),
        contrib("QLinearMul", x + other + y, {}),
        contrib("QLinearSigmoid", x + y, {}),
        contrib("QLinearLeakyRelu", x + y, {"alpha": draw.maybe(0.3)}),
        contrib("QLinearGlobalAveragePool", x + y, last),
        contrib("QLinearAveragePool", x + y, window | last),
        contrib("QLinearSoftmax", x + unit, {"opset": draw.pick(11, 13), "axis": draw.pick(2, -1)}),
        contrib("QLinearConcat", y + x + same, {"axis": draw.pick(0, -2)}, fed=(2,)),
        contrib("QLinearWhere", [draw.below(2, 2, 3, 6, 6, dtype=bool), *x, *same, *y], {}),
        contrib("QuantizeLinear", [draw.normal(9, 9), *y], {}),
        contrib("DequantizeLinear", x, {}),
    )


def weights(draw, *shape):
    """In 7 bits, which ONNX Runtime's products cannot saturate on."""
    columns = draw.pick((), (shape[-1],))
    dtype = draw.pick(np.uint8, np.int8)
    return (
        draw.codes(dtype, *shape, limit=128),
        draw.scale(*columns),
        draw.codes(dtype, *columns, limit=8),
    )


def quantised_products(draw):
    a, a_scale, a_zero = quantised(draw, np.uint8, 6, 6)
    b, b_scale, b_zero = weights(draw, 6, 6)
    bias, y = draw.maybe(draw.normal(6)), draw.pick([], [np.float32(0.2), np.uint8(120)])
    flags = {"transA": draw.maybe(1), "transB": draw.maybe(1), "alpha": draw.maybe(0.5)}
    return draw.pick(
        contrib(
            "QGemm",
            [a, a_scale, a_zero, b, b_scale, b_zero, draw.maybe(draw.below(999, 6)), *y],
            flags,
        ),
        contrib("MatMulIntegerToFloat", [a, b, a_scale, b_scale, a_zero, b_zero, bias], {}),
        contrib("DynamicQuantizeMatMul", [draw.normal(2, 3, 6), b, b_scale, b_zero, bias], {}),
    )


def n_bits(draw):
    bits, block, terms = draw.pick(2, 4, 4), draw.pick(16, 32), draw.pick(32, 48, 70)
    count = -(-terms // block)
    packed = draw.codes(np.uint8, 5, -(-count * bits // 8))
    zeros = draw.pick(None, packed, *[draw.normal(5, count) + 8] * (bits == 4))
    operands = [draw.normal(2, 3, terms), draw.codes(np.uint8, 5, count, block * bits // 8)]
    operands += [draw.scale(5, count), zeros, None, draw.maybe(draw.normal(5))]
    return contrib("MatMulNBits", operands, {"K": terms, "N": 5, "bits": bits, "block_size": block})


def gather_blocks(draw):
    bits, count = draw.pick(2, 4, 8), draw.size(1, 4)
    operands = [draw.codes(np.uint8, 7, count * 2 * bits), draw.below(14, 2, 3, dtype=np.int64) - 7]
    operands += [draw.scale(7, count), draw.maybe(draw.codes(np.uint8, 7, -(-count * bits // 8)))]
    return contrib("GatherBlockQuantized", operands, {"bits": bits, "block_size": 16}, fed=(1,))


def padding_mask(draw, queries, keys):
    """Every query sees the first key."""
    flags = [draw.below(2, 2, keys), draw.below(2, 2, queries, keys)]
    for mask in flags:
        mask[..., 0] = 1
    return draw.pick(None, draw.below(keys, 2) + 1, *flags)


def attention_attributes(draw):
    return {"num_heads": 2, "unidirectional": draw.maybe(1), "scale": draw.maybe(0.3)}


def attention(draw):
    earlier, tokens = draw.pick(0, 3), draw.size()
    sizes = [8, 8, 8 if earlier else draw.pick(8, 12)]
    attributes = attention_attributes(draw) | {"qkv_hidden_sizes": sizes}
    bias = (
        None
        if earlier
        else draw.maybe(draw.normal(draw.pick(1, 2), draw.pick(1, 2), tokens, tokens))
    )
    operands = [draw.normal(2, tokens, 6), draw.normal(6, sum(sizes)) / 3, draw.normal(sum(sizes))]
    operands += [
        padding_mask(draw, tokens, earlier + tokens),
        draw.normal(2, 2, 2, 3, 4) if earlier else None,
        bias,
    ]
    return contrib("Attention", operands, attributes, "y,present" if earlier else "y", (0, 3, 4))


def quantised_attention(draw):
    (x, x_scale, x_zero), (w, w_scale, w_zero) = (
        quantised(draw, np.uint8, 2, 4, 8),
        weights(draw, 8, 24),
    )
    operands = [
        x,
        w,
        draw.normal(24),
        x_scale / 4,
        w_scale / 4,
        padding_mask(draw, 4, 4),
        x_zero,
        w_zero,
    ]
    return contrib("QAttention", operands, attention_attributes(draw), fed=(0, 5))


def multi_head_attention(draw):
    attributes, tokens, earlier = attention_attributes(draw), draw.size(), draw.pick(0, 3)
    keys = tokens if attributes["unidirectional"] or earlier else draw.size()
    operands = [draw.normal(2, tokens, 8), draw.normal(2, keys, 8), draw.normal(2, keys, 8)]
    operands += [draw.maybe(draw.normal(24)), padding_mask(draw, tokens, earlier + keys)]
    operands += [draw.maybe(draw.normal(1, 2, tokens, earlier + keys))]
    operands += [draw.normal(2, 2, earlier, 4) for _ in range(2) if earlier]
    return contrib(
        "MultiHeadAttention", operands, attributes, "y,k,v" if earlier else "y", (0, 1, 2, 4, 6, 7)
    )


def rotary(draw):
    size, x = draw.pick(8, 4), draw.normal(*draw.pick((2, 3, 16), (2, 2, 3, 8)))
    positions = draw.pick(draw.below(9, 2, 3, dtype=np.int64), draw.below(6, 1, dtype=np.int64))
    attributes = {"rotary_embedding_dim": size, "num_heads": 2} if size < 8 else {}
    operands = [x, positions, draw.normal(9, size // 2), draw.normal(9, size // 2)]
    return contrib(
        "RotaryEmbedding", operands, {**attributes, "interleaved": draw.maybe(1)}, fed=(0, 1)
    )


def group_query(draw):
    # A prompt, one token for samples whose pasts differ, or more of a prompt.
    batch, tokens, earlier = draw.pick((2, 4, 0), (2, 1, 5), (1, 3, 4))
    last = np.full(batch, earlier + tokens - 1, np.int32)
    last[1:] -= draw.size(0, 3) * (tokens == 1)
    parts = [draw.normal(batch, tokens, heads * 16) for heads in (4, 2, 2)]
    operands = draw.pick(parts, [np.concatenate(parts, 2), None, None])
    operands += [draw.normal(batch, 2, earlier, 16) for _ in range(2)]
    operands += [last, np.int32(earlier + tokens)]
    attributes = {"num_heads": 4, "kv_num_heads": 2, "scale": draw.maybe(0.1)}
    attributes |= {"softcap": draw.maybe(2.0), "local_window_size": draw.maybe(2)}
    if draw.pick(False, True):
        operands += [draw.normal(9, 8), draw.normal(9, 8)]
        attributes |= {"do_rotary": 1, "rotary_interleaved": draw.maybe(1)}
    return contrib("GroupQueryAttention", operands, attributes, "y,k,v", range(6))


CASES = [gelus, fused_conv, fused_gemm, fused_matmul, skip_norms, embed_norm, quantised_products]
CASES += [
    n_bits,
    gather_blocks,
    attention,
    quantised_attention,
    multi_head_attention,
    rotary,
    group_query,
]


# Generated inputs say little about a sign, or about lengths that have to agree.
@pytest.mark.filterwarnings("ignore:the check of the whole model is inconclusive")
@pytest.mark.parametrize("case", CASES)
def test_random_attributes(case):
    assert_like_onnxruntime(case)


def test_quantised_operators():
    assert_like_onnxruntime(q_linear, seeds=80)


def test_eight_bit_blocks_are_multiplied_in_float32():
    draw = Draw(0)
    x, codes, scales = draw.normal(3, 32), draw.codes(np.uint8, 5, 2, 16), draw.scale(5, 2)
    attributes = {"K": 32, "N": 5, "bits": 8, "block_size": 16, "accuracy_level": 4}
    model, feeds = contrib("MatMulNBits", [x, codes, scales], attributes)
    columns = ((codes.astype(np.float32) - 128) * scales[..., None]).reshape(5, 32)
    assert_same(veritune.compile(model).run(feeds), {"y": x @ columns.T})


@pytest.mark.parametrize(
    ("target", "terms", "size", "has_zeros"),
    [
        ("cpu", 96, 32, False),
        ("cpu", 40, 16, True),
        ("cpu", 256, 128, True),
        ("opencl", 64, 32, True),
    ],
)
def test_four_bit_blocks_narrow_their_activations_where_the_model_permits(
    target, terms, size, has_zeros, drivers
):
    draw, columns, count = Draw(0), 21, -(-terms // size)
    x = draw.normal(2, 5, terms)
    x[0, 0] = 0
    codes, scales = draw.codes(np.uint8, columns, count, size // 2), draw.scale(columns, count)
    zeros = draw.codes(np.uint8, columns, (count + 1) // 2)

    def nibbles(packed):
        return np.stack([packed & 15, packed >> 4], -1).reshape(*packed.shape[:-1], -1).astype(int)

    centres = nibbles(zeros)[:, :count, None] if has_zeros else 8
    weights = (nibbles(codes) - centres) * scales[..., None].astype(np.float64)
    blocks = np.pad(x, [(0, 0), (0, 0), (0, count * size - terms)]).reshape(2, 5, count, size)
    steps = np.maximum(abs(blocks).max(-1, keepdims=True) / np.float32(127), np.float32(1e-37))
    for level, rows in ((4, np.round(blocks / steps) * steps), (0, blocks)):
        attributes = {"K": terms, "N": columns, "block_size": size, "accuracy_level": level}
        operands = [x, codes, scales, zeros] if has_zeros else [x, codes, scales]
        model, feeds = contrib("MatMulNBits", operands, attributes)
        expected = np.einsum("abkj,nkj->abn", rows, weights)
        actual = veritune.compile(model, target, strict=True).run(feeds)["y"]
        assert np.linalg.norm(actual - expected) < 1e-6 * np.linalg.norm(expected)


def test_attention_takes_any_length_with_one_compile():
    draw = Draw(0)
    operands = [draw.normal(2, 5, 6), draw.normal(6, 24), draw.normal(24), draw.below(2, 2, 5)]
    model, _ = contrib("Attention", operands, {"num_heads": 2}, fed=(0, 3))
    for port in model.graph.input:
        batch, length = port.type.tensor_type.shape.dim[:2]
        batch.dim_param, length.dim_param = "batch", "length"
    module = veritune.compile(model, strict=True)
    for batch, length in ((2, 5), (1, 9), (3, 2), (2, 17)):
        feeds = {"x0": draw.normal(batch, length, 6), "x3": draw.below(2, batch, length)}
        feeds["x3"][:, 0] = 1
        assert_same(module.run(feeds), run_onnxruntime(model, feeds))


def test_what_would_change_the_result_is_refused():
    draw = Draw(0)
    x, w = draw.normal(1, 2, 8), draw.normal(8, 24)
    grouped = [
        x,
        x,
        x,
        None,
        None,
        np.int32([1]),
        np.int32(2),
        None,
        None,
        None,
        None,
        draw.normal(1),
    ]
    for (model, feeds), cause in (
        (contrib("Attention", [x, w], {"num_heads": 2, "do_rotary": 1}), "do_rotary"),
        (contrib("GroupQueryAttention", grouped, {"num_heads": 1, "kv_num_heads": 1}), "input 11"),
        (contrib("Gelu", [x], {"unheard_of": 1}), "unheard_of"),
        (contrib("MoE", [x], {}), "com.microsoft.MoE"),
    ):
        with pytest.raises(veritune.UnsupportedError, match=cause):
            veritune.compile(model).run(feeds)


def test_grouped_attention_refuses_what_it_would_have_to_guess():
    draw = Draw(0)
    x, past, table = draw.normal(1, 3, 16), draw.normal(1, 1, 3, 16), draw.normal(9, 8)
    usual = [x, x, x, past, past, np.int32([2]), np.int32(3), table, table, np.int64([[4, 5, 6]])]

    def run(position, operand, **attributes):
        operands = [*usual[:position], operand, *usual[position + 1 :]]
        attributes |= {"num_heads": 1, "kv_num_heads": 1, "do_rotary": 1}
        model, feeds = contrib("GroupQueryAttention", operands, attributes, "y,k,v", (0, 9))
        assert_same(veritune.reference(model, feeds), run_onnxruntime(model, feeds))

    run(0, x)
    for position, operand, cause in (
        (1, x[:, :2], "but must have"),
        (4, past[:, :, :2], "but must have"),
        (4, None, "input 4 is missing"),
        (9, np.int64([[1, 1, 2]]), "out of turn"),
        (9, np.int64([[1]]), "out of turn|there are 3 tokens"),
    ):
        with pytest.raises(veritune.InputError, match=cause):
            run(position, operand)
    with pytest.raises(veritune.InputError, match="leaves no key"):
        run(0, x, local_window_size=0)
