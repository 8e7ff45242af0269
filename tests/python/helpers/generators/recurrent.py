"""RNN, GRU, LSTM, and the layers that keep a state between calls."""

import numpy as np

from generators.draft import require

# How many of alpha and beta each takes. ThresholdedRelu is left out, since it jumps.
ACTIVATIONS = {
    **dict.fromkeys(["Relu", "Tanh", "Sigmoid", "Softsign", "Softplus"], 0),
    **dict.fromkeys(["LeakyRelu", "Elu"], 1),
    **dict.fromkeys(["Affine", "ScaledTanh", "HardSigmoid"], 2),
}


def small(draft, dtype, *shape):
    """Small weights keep a recurrence from amplifying its rounding errors."""
    return draft.given(draft.data(np.float32, shape) * 0.2, dtype)


def random_activations(draft, count):
    names = [draft.pick(ACTIVATIONS) for _ in range(count)]
    alphas, betas = (
        [draft.between(1, 4) / 4 for name in names if ACTIVATIONS[name] > position] or None
        for position in (0, 1)
    )
    return {"activations": names, "activation_alpha": alphas, "activation_beta": betas}


def recurrent(draft, x):
    require(x.is_float and x.rank == 3 and x.value.size > 0)
    kind, gates, functions, states = draft.pick(
        [("RNN", 1, 1, 1), ("GRU", 3, 2, 1), ("LSTM", 4, 3, 2)]
    )
    direction = draft.pick([None, "forward", "reverse", "bidirectional"])
    ways = 2 if direction == "bidirectional" else 1
    layout = 1 if draft.opset >= 14 and draft.chance(0.3) else None
    steps, batch = x.shape[1::-1] if layout else x.shape[:2]
    hidden = draft.between(1, 5)
    state = (batch, ways, hidden) if layout else (ways, batch, hidden)
    lengths = draft.maybe(draft.given(draft.random.integers(1, steps + 1, batch), np.int32))
    operands = [
        x,
        small(draft, x.dtype, ways, gates * hidden, x.shape[2]),
        small(draft, x.dtype, ways, gates * hidden, hidden),
        draft.maybe(small(draft, x.dtype, ways, 2 * gates * hidden)),
        lengths,
        *(draft.maybe(small(draft, x.dtype, *state)) for _ in range(states)),
    ]
    rare = random_activations(draft, ways * functions) if draft.chance(0.3) else {}
    if draft.chance(0.2):
        rare["clip"] = 0.5
    if kind == "LSTM":
        operands.append(draft.maybe(small(draft, x.dtype, ways, 3 * hidden)))
        if draft.chance(0.2):
            rare["input_forget"] = 1
        if "clip" in rare:
            draft.distrust("onnxruntime", "it does not clip the argument of the third activation")
    if rare or lengths:
        draft.distrust("onnx.reference", "it ignores these attributes, and sequence_lens")
    draft.add(
        kind,
        operands,
        draft.between(1, 1 + states),
        hidden_size=hidden,
        direction=direction,
        layout=layout,
        linear_before_reset=draft.between(0, 1) if kind == "GRU" else None,
        **rare,
    )
    if "activations" in rare and not draft.results[-1].is_finite:
        draft.distrusted[len(draft.nodes) - 1, "onnxruntime"] = "overflows at another step"


def linear_attention(draft, x):
    require(x.is_float and x.rank == 3 and x.shape[2] > 0 and x.shape[0] > 0)
    batch, steps, channels = x.shape
    queries = draft.pick(n for n in (1, 2, 3, 4) if channels % n == 0)
    keys = draft.pick(n for n in (1, 2, 3, 4) if queries % n == 0)
    values = draft.maybe(2 * keys) if keys == queries and draft.opset >= 29 else None
    heads, depth, width = values or keys, channels // queries, draft.between(1, 4)
    rule = draft.pick(["linear", "gated", "delta", "gated_delta"])
    decay = small(draft, x.dtype, batch, steps, draft.pick([heads, heads * depth]))
    rate = small(draft, x.dtype, batch, steps, draft.pick([heads, 1]))
    operands = [
        x,
        small(draft, x.dtype, batch, steps, keys * depth),
        draft.operand(x.dtype, (batch, steps, heads * width)),
        draft.maybe(draft.operand(draft.pick([x.dtype, np.float32]), (batch, heads, depth, width))),
        decay if "gated" in rule else None,
        rate if "delta" in rule else None,
    ]
    draft.add(
        "LinearAttention",
        operands,
        draft.between(2, 3 if draft.opset >= 29 else 2),
        q_num_heads=queries,
        kv_num_heads=keys,
        v_num_heads=values,
        update_rule=rule,
        scale=draft.maybe(0.25),
    )


def causal_convolution(draft, x):
    require(x.is_float and x.rank == 3 and 0 not in x.shape[:2])
    taps = draft.between(1, 4)
    dilation = draft.maybe(draft.between(1, 3)) if draft.opset >= 29 else None
    operands = [
        x,
        draft.operand(x.dtype, (x.shape[1], 1, taps)),
        draft.maybe(draft.operand(x.dtype, x.shape[1:2])),
        draft.maybe(draft.operand(x.dtype, (*x.shape[:2], (taps - 1) * (dilation or 1)))),
    ]
    activation = draft.pick([None, "none", "silu", "swish"])
    draft.add("CausalConvWithState", operands, 2, dilation=dilation, activation=activation)


GENERATORS = [recurrent, linear_attention, causal_convolution]
