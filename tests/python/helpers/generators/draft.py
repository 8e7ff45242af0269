"""An ONNX graph under construction, for generators of random nodes.

A generator is a function of a draft and of a tensor `x` that the draft already has. It adds one
node with random attributes that reads `x`, and whatever prepares its operands. It calls `require`
on what it needs of `x` or the opset, and is dropped without trace if that does not hold:

    def softmax(draft, x):
        require(x.is_float and x.rank > 0)
        draft.add("Softmax", [x], axis=draft.axis(x))

Each family's module lists its generators in GENERATORS. A generator makes only valid nodes whose
result the specification defines, and keeps tensors to a few thousand elements. Where ONNX Runtime
or onnx.reference is wrong by the specification's text, it says so with `draft.distrust`.
"""

from dataclasses import dataclass, field

import ml_dtypes
import numpy as np
import onnx
from onnx import helper, numpy_helper

FLOATS = [np.dtype(t) for t in ("float32", "float64", "float16", ml_dtypes.bfloat16)]
INTEGERS = [np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
DTYPES = [*FLOATS, *INTEGERS, np.dtype(bool)]


class UnsuitableError(Exception):
    pass


def require(condition):
    if not condition:
        raise UnsuitableError


def code_of(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


@dataclass(frozen=True)
class Tensor:
    name: str
    value: np.ndarray

    shape = property(lambda self: self.value.shape)
    rank = property(lambda self: self.value.ndim)
    dtype = property(lambda self: self.value.dtype)
    is_float = property(lambda self: self.dtype in FLOATS)
    is_finite = property(lambda self: np.isfinite(self.value.astype(float)).all())


@dataclass
class Draft:
    """`evaluate(model, feeds)` gives the outputs by name; it tells each new node's results."""

    random: np.random.Generator
    opset: int
    evaluate: object
    nodes: list = field(default_factory=list)
    inputs: list = field(default_factory=list)
    constants: list = field(default_factory=list)
    results: list = field(default_factory=list)
    distrusted: dict = field(default_factory=dict)

    def between(self, low, high):
        return int(self.random.integers(low, high + 1))

    def chance(self, probability=0.5):
        return bool(self.random.random() < probability)

    def pick(self, choices):
        choices = list(choices)
        require(choices)
        return choices[self.between(0, len(choices) - 1)]

    def maybe(self, value):
        """None half of the time, which leaves an attribute or an input out."""
        return value if self.chance() else None

    def axis(self, x):
        """Negative at times, from the opset that allows it."""
        require(x.rank > 0)
        return self.between(-x.rank if self.opset >= 11 else 0, x.rank - 1)

    def data(self, dtype, shape):
        dtype = np.dtype(dtype)
        if dtype in FLOATS:
            return np.asarray(self.random.standard_normal(shape)).astype(dtype)
        low, high = {"b": (0, 2), "u": (0, 20), "i": (-10, 10)}[dtype.kind]
        return np.asarray(self.random.integers(low, high, shape)).astype(dtype)

    def constant(self, value, dtype=None):
        self.constants.append(Tensor(f"c{len(self.constants)}", np.asarray(value, dtype)))
        return self.constants[-1]

    def input(self, value, dtype=None):
        self.inputs.append(Tensor(f"x{len(self.inputs)}", np.asarray(value, dtype)))
        return self.inputs[-1]

    def given(self, value, dtype=None):
        """A constant, or at times an input."""
        return (self.input if self.chance(0.3) else self.constant)(value, dtype)

    def operand(self, dtype, shape):
        """Random elements, or at times an earlier result of that type."""
        earlier = [t for t in self.results if (t.dtype, t.shape) == (dtype, tuple(shape))]
        if earlier and self.chance():
            return self.pick(earlier)
        return self.given(self.data(dtype, shape))

    def distrust(self, peer, reason):
        """`peer` is "onnxruntime" or "onnx.reference"; it is not compared on this node."""
        self.distrusted[len(self.nodes), peer] = reason

    def add(self, kind, operands, outputs=1, **attributes):
        """Returns the result, or a list of several. None leaves an operand or an attribute out.

        The node is unsuitable if its operator is not in the opset, or does not take those dtypes
        or attributes there. Call `distrust` before this.
        """
        names = [f"t{len(self.results) + i}" for i in range(outputs)]
        operands = list(operands)
        while operands and operands[-1] is None:
            operands.pop()
        attributes = {name: value for name, value in attributes.items() if value is not None}
        self.require_schema(kind, operands, attributes)
        node = helper.make_node(kind, [t.name if t else "" for t in operands], names, **attributes)
        return self.add_nodes([node], names)

    def add_nodes(self, nodes, names):
        """For nodes that pass on what is no tensor. `names` continue those of `results`."""
        self.nodes.append(nodes)
        values = self.evaluate(*self.isolated(len(self.nodes) - 1, names))
        made = [Tensor(name, np.asarray(values[name])) for name in names]
        self.results += made
        return made[0] if len(made) == 1 else made

    def require_schema(self, kind, operands, attributes):
        require(onnx.defs.has(kind, self.opset))
        schema = onnx.defs.get_schema(kind, self.opset)
        require(not schema.deprecated and len(operands) <= schema.max_input)
        require(set(attributes) <= set(schema.attributes))
        for position, operand in enumerate(operands):
            if operand:
                formal = schema.inputs[min(position, len(schema.inputs) - 1)]
                name = onnx.TensorProto.DataType.Name(code_of(operand.dtype)).lower()
                require(f"tensor({name})" in formal.types)

    def isolated(self, step, outputs):
        """One step as a model, and its feeds: the operands that it had here."""
        read = names_read(self.nodes[step])
        inputs = [t for t in self.inputs + self.results if t.name in read - set(outputs)]
        return self.model(self.nodes[step], inputs, outputs), {t.name: t.value for t in inputs}

    def model(self, nodes, inputs, outputs):
        read = names_read(nodes)
        graph = helper.make_graph(
            nodes,
            "random",
            [helper.make_tensor_value_info(t.name, code_of(t.dtype), t.shape) for t in inputs],
            [helper.make_empty_tensor_value_info(name) for name in outputs],
            [numpy_helper.from_array(t.value, t.name) for t in self.constants if t.name in read],
        )
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def names_read(nodes):
    names = {name for node in nodes for name in node.input}
    for graph in (attribute.g for node in nodes for attribute in node.attribute):
        names |= names_read(graph.node) | {output.name for output in graph.output}
    return names
