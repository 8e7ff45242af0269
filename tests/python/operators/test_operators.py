"""The importer serves both the reference and the compiled model, so ONNX Runtime judges it."""

import random

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper
from onnx.reference import ReferenceEvaluator

import veritune
from models import assert_same, ints, model, node, normal, run_onnxruntime, single

IMAGE = (2, 6, 9, 11)
f32 = np.float32
POSITIVE = np.abs(normal(6)) + f32(0.1)

CASES = {
    "conv": single("Conv", IMAGE, normal(5, 6, 3, 2), normal(5), pads=[0, 2, 1, 0], strides=[2, 1]),
    "conv dilated": single("Conv", IMAGE, normal(5, 6, 3, 3), dilations=[2, 3], pads=[2] * 4),
    "conv grouped": single("Conv", IMAGE, normal(10, 3, 3, 3), normal(10), group=2),
    "conv depthwise": single("Conv", IMAGE, normal(6, 1, 3, 3), group=6, pads=[1] * 4),
    "conv multiplier": single("Conv", IMAGE, normal(12, 1, 3, 3), normal(12), group=6),
    "conv one filter per group": single("Conv", IMAGE, normal(3, 2, 1, 3), group=3),
    "conv same upper": single("Conv", IMAGE, normal(4, 6, 4, 2), auto_pad="SAME_UPPER"),
    "conv same lower": single(
        "Conv", IMAGE, normal(4, 6, 4, 2), auto_pad="SAME_LOWER", strides=[2, 2]
    ),
    "conv 1d": single("Conv", (1, 3, 17), normal(4, 3, 5), auto_pad="VALID"),
    "conv 3d": single("Conv", (1, 2, 4, 5, 6), normal(3, 2, 2, 3, 3), pads=[1] * 6),
    "batch norm": single(
        "BatchNormalization",
        IMAGE,
        normal(6),
        normal(6, seed=1),
        normal(6, seed=2),
        POSITIVE,
        epsilon=0.1,
    ),
    "gemm": single(
        "Gemm", (7, 3), normal(5, 7), normal(3, 1), transA=1, transB=1, alpha=0.5, beta=-2.0
    ),
    "gemm ignores c when beta is 0": single(
        "Gemm", (2, 3), normal(3, 2), f32([np.nan, np.inf]), beta=0.0
    ),
    "concat with nothing": single("Concat", (2, 3), normal(2, 0), axis=1),
    "matmul batches": single("MatMul", (2, 1, 3, 4), normal(5, 4, 6)),
    "matmul vector left": single("MatMul", (4,), normal(2, 4, 6)),
    "matmul vector right": single("MatMul", (2, 3, 4), normal(4)),
    "matmul vectors": single("MatMul", (4,), normal(4, seed=1)),
    "max pool": single("MaxPool", IMAGE, kernel_shape=[3, 2], pads=[1, 0, 2, 1], dilations=[1, 2]),
    "max pool ceil": single("MaxPool", IMAGE, kernel_shape=[2, 2], strides=[2, 3], ceil_mode=1),
    "max pool ceil into padding": single(
        "MaxPool", (1, 1, 5, 5), kernel_shape=[2, 2], strides=[2, 2], pads=[1] * 4, ceil_mode=1
    ),
    "average pool": single("AveragePool", IMAGE, kernel_shape=[3, 3], pads=[0, 1, 2, 0]),
    "average pool counting pads": single(
        "AveragePool", IMAGE, kernel_shape=[3, 3], pads=[1] * 4, count_include_pad=1
    ),
    "average pool ceil counting pads": single(
        "AveragePool",
        IMAGE,
        kernel_shape=[3, 3],
        pads=[1] * 4,
        strides=[3, 3],
        ceil_mode=1,
        count_include_pad=1,
    ),
    "average pool same": single("AveragePool", IMAGE, kernel_shape=[2, 4], auto_pad="SAME_LOWER"),
    "global average": single("GlobalAveragePool", IMAGE),
    "global max": single("GlobalMaxPool", IMAGE),
    "mean by attribute": single("ReduceMean", IMAGE, axes=[-1, 1], keepdims=0, opset=13),
    "mean by input": single("ReduceMean", IMAGE, ints(2, 3)),
    "sum of all": single("ReduceSum", IMAGE, keepdims=0, opset=13),
    "sum of none": single("ReduceSum", IMAGE, ints(), noop_with_empty_axes=1),
    "reduce max": single("ReduceMax", IMAGE, ints(0, 2)),
    "reduce min": single("ReduceMin", IMAGE, ints(1), keepdims=0),
    "softmax": single("Softmax", IMAGE, axis=1),
    "softmax before 13": single("Softmax", IMAGE, axis=2, opset=11),
    "clip": single("Clip", IMAGE, f32(-0.5), f32(1)),
    "clip above": single("Clip", IMAGE, None, f32(0.25)),
    "clip by attribute": single("Clip", IMAGE, min=0.0, max=0.5, opset=9),
    "leaky relu": single("LeakyRelu", IMAGE, alpha=0.3),
    "hard sigmoid": single("HardSigmoid", IMAGE, alpha=0.7),
    **{
        kind: single(kind, IMAGE)
        for kind in (
            "Abs",
            "Dropout",
            "Exp",
            "HardSwish",
            "Identity",
            "Neg",
            "Relu",
            "Sigmoid",
            "Sqrt",
        )
    },
    **{kind: single(kind, IMAGE, normal(6, 1, 11)) for kind in ("Add", "Div", "Mul", "Sub")},
    **{kind: single(kind, IMAGE, normal(11), normal(9, 1)) for kind in ("Max", "Min", "Sum")},
    "reshape": single("Reshape", IMAGE, ints(0, -1, 3)),
    "flatten": single("Flatten", IMAGE, axis=-1),
    "squeeze": single("Squeeze", (1, 3, 1, 2), ints(-2)),
    "unsqueeze": single("Unsqueeze", (3, 2), axes=[3, 0], opset=11),
    "transpose": single("Transpose", IMAGE, perm=[2, 0, 3, 1]),
    "concat": single("Concat", (2, 3), normal(2, 5), axis=-1),
    "pad": single("Pad", IMAGE, ints(1, -2, 0, 3), f32(7), ints(-1, 1)),
    "pad by attribute": single("Pad", (2, 3), pads=[1, 0, 0, 2], value=1.5, opset=9),
    "slice": single(
        "Slice", IMAGE, ints(-1, 2), ints(-(2**63), 2**63 - 1), ints(3, 1), ints(-3, 2)
    ),
    "gather": single("Gather", IMAGE, np.int64(-2), axis=1),
    "shape arithmetic": model(
        [
            node("Shape", "x", "shape"),
            node("Gather", "shape,zero", "batch"),
            node("Unsqueeze", "batch,axes", "first"),
            node("Constant", "", "rest", value_ints=[-1]),
            node("Concat", "first,rest", "flat", axis=0),
            node("Reshape", "x,flat", "rows"),
            node("Cast", "batch", "count", to=TensorProto.FLOAT),
            node("ConstantOfShape", "axes2", "twos", value=numpy_helper.from_array(f32([2]))),
            node("Sum", "rows,count,twos"),
        ],
        {"x": IMAGE},
        {"zero": np.int64(0), "axes": ints(0), "axes2": ints(2, 1)},
    ),
}


def feeds_for(proto):
    shapes = {
        i.name: [d.dim_value for d in i.type.tensor_type.shape.dim] for i in proto.graph.input
    }
    return {name: normal(*shape, seed=5) for name, shape in shapes.items()}


def assert_agrees(proto):
    feeds = feeds_for(proto)
    assert_same(veritune.compile(proto, strict=True).run(feeds), run_onnxruntime(proto, feeds))


@pytest.mark.parametrize("name", CASES)
def test_operator_agrees_with_onnxruntime(name):
    assert_agrees(CASES[name])


def test_same_padding_with_dilation_follows_the_spec():
    """ONNX Runtime refuses this combination."""
    proto = single("Conv", IMAGE, normal(4, 6, 3, 2), auto_pad="SAME_UPPER", dilations=[2, 3])
    feeds = feeds_for(proto)
    (expected,) = ReferenceEvaluator(proto).run(None, feeds)
    assert_same(veritune.compile(proto).run(feeds), {"y": expected})


@pytest.mark.parametrize("shape", [(4,), (2, 4, 3)])
def test_gemm_takes_any_rank_from_opset_29(shape):
    x, b, c = normal(*shape), normal(4, 5), normal(5)
    module = veritune.compile(single("Gemm", shape, b, c, transA=1, opset=29))
    assert_same(module.run({"x": x}), {"y": (x.swapaxes(-1, -2) if x.ndim > 1 else x) @ b + c})


def test_nan_and_infinity_reach_the_output():
    x = np.array([[np.nan, -np.inf, np.inf, -1]], f32)
    relu6 = veritune.compile(single("Clip", (1, 4), f32(0), f32(6))).run({"x": x})["y"]
    np.testing.assert_array_equal(relu6, [[np.nan, 0, 6, 0]])
    pool = veritune.compile(single("MaxPool", (1, 1, 4), kernel_shape=[2])).run({"x": x[None]})
    np.testing.assert_array_equal(pool["y"], [[[np.nan, np.inf, np.inf]]])


def test_padding_times_an_infinite_weight_is_nan():
    weight = np.array([[[np.inf, 1]], [[1, 1]]], f32)
    module = veritune.compile(single("Conv", (1, 1, 2), weight, pads=[1, 0]))
    y = module.run({"x": np.ones((1, 1, 2), f32)})["y"]
    np.testing.assert_array_equal(y, [[[np.nan, np.inf], [1, 2]]])


class RandomNetwork:
    """Layers that read any earlier tensor, so that fusion and layouts meet shared values."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.nodes, self.weights = [], {}
        self.input = (self.random.choice([1, 2]), self.random.choice([3, 4, 6]), 8, 6)
        self.shapes = {"x": self.input}

    def add(self, kind, inputs, shape, *weights, **attributes):
        name = f"t{len(self.nodes)}"
        own = {f"{name}.{i}": weight for i, weight in enumerate(weights)}
        self.weights |= own
        self.nodes.append(node(kind, ",".join([*inputs, *own]), name, **attributes))
        self.shapes[name] = tuple(shape)
        return name

    def normal(self, *shape):
        return normal(*shape, seed=len(self.nodes))

    def grow(self):
        pick = self.random.choice
        x = pick(list(self.shapes)[-3:])
        shape = n, c, h, w = self.shapes[x]
        kind = pick(["conv", "conv", "separable", "norm", "clamp", "join", "pool", "gate", "move"])
        if kind == "separable":
            x = self.add("Conv", [x], shape, self.normal(c, 1, 3, 3) / 3, group=c, pads=[1] * 4)
        if kind in ("conv", "separable"):
            groups = pick([g for g in (1, 2, 3) if c % g == 0]) if kind == "conv" else 1
            m, k = groups * pick([1, 2, 5, 9]), pick([1, 3]) if kind == "conv" else 1
            weight = self.normal(m, c // groups, k, k) / f32(k * c**0.5)
            self.add(
                "Conv", [x], (n, m, h, w), weight, self.normal(m), group=groups, pads=[k // 2] * 4
            )
        elif kind == "norm":
            scale, shift, mean, root = self.normal(4, c)
            self.add("BatchNormalization", [x], shape, scale, shift, mean, root**2 + f32(0.5))
        elif kind == "clamp":
            self.add(pick(["LeakyRelu", "HardSwish", "Sigmoid"]), [x], shape)
        elif kind == "join":
            other = pick([t for t, s in self.shapes.items() if (s[0], *s[2:]) == (n, h, w)])
            if self.shapes[other] == shape and other != x:
                self.add(pick(["Add", "Mul", "Max"]), [x, other], shape)
            else:
                self.add("Concat", [other, x], (n, c + self.shapes[other][1], h, w), axis=1)
        elif kind == "pool":
            self.add(
                pick(["MaxPool", "AveragePool"]), [x], shape, kernel_shape=[3, 3], pads=[1] * 4
            )
        elif kind == "gate":
            self.add("Mul", [self.add("GlobalAveragePool", [x], (n, c, 1, 1)), x], shape)
        else:
            order = self.random.sample(range(4), 4)
            moved = self.add("Transpose", [x], [shape[axis] for axis in order], perm=order)
            target = pick([shape, (n, c * h, w, 1), (n, c, 1, h * w)])
            self.add("Reshape", [moved], target, ints(*target))


@pytest.mark.parametrize("seed", range(40))
def test_random_network_agrees_with_onnxruntime(seed):
    network = RandomNetwork(seed)
    for _ in range(8):
        network.grow()
    names = list(network.shapes)
    outputs = ",".join([network.random.choice(names[1:-1]), names[-1]])
    assert_agrees(model(network.nodes, {"x": network.input}, network.weights, outputs=outputs))
