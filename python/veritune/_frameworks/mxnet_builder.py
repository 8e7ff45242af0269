"""Collects the ONNX graph that stands for an MXNet symbol."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from veritune._errors import InputError, UnsupportedError
from veritune._frameworks.mxnet_params import dtype_of
from veritune._frameworks.mxnet_symbol import Node

_OPSET = 18
_IR_VERSION = 8


class Builder:
    """Values are ONNX names. A variable joins the graph when it is first used."""

    def __init__(self, nodes: list[Node], weights: dict[str, NDArray[Any]], origin: str) -> None:
        """`origin` says where the weights came from, for the message about a missing one."""
        self._weights = weights
        self._origin = origin
        self._variables = [node.name for node in nodes if node.is_variable]
        self._names = set(self._variables)
        self._nodes: list[onnx.NodeProto] = []
        self._values: dict[Node, str] = {}
        self._constants: dict[str, NDArray[Any]] = {}
        self._inputs: dict[str, Node] = {}
        self._implied: dict[str, tuple[list[int | None], np.dtype[Any]]] = {}
        self._shaped_like: dict[str, str] = {}
        self._label = ""

    def _fresh(self, wanted: str) -> str:
        # Gluon gives several nodes the same name.
        name, count = wanted, 0
        while name in self._names:
            count += 1
            name = f"{wanted}_{count}"
        self._names.add(name)
        return name

    def begin(self, node: Node) -> None:
        """What is added from now on bears this node's name, which messages then show."""
        self._label = node.name

    def define(self, node: Node, value: str) -> None:
        self._values[node] = value

    def value(self, node: Node) -> str:
        if not node.is_variable:
            return self._values[node]
        if node.name in self._weights:
            self._constants[node.name] = self._weights[node.name]
        else:
            self._inputs[node.name] = node
        return node.name

    def operands(self, node: Node, count: int) -> list[Node]:
        if len(node.inputs) != count:
            raise InputError(f"{node} has {len(node.inputs)} inputs, but takes {count}")
        return node.inputs

    def only_operand(self, node: Node) -> str:
        return self.value(self.operands(node, 1)[0])

    def weight(self, node: Node, owner: Node, rank: int) -> NDArray[Any]:
        """A layer's stored array. Were it missing, it would otherwise pass for an input."""
        if not node.is_variable:
            raise UnsupportedError(f"{owner}: a weight that {node} computes is not supported")
        if node.name not in self._weights:
            raise InputError(f'{owner} needs the weight "{node.name}", {self._origin}')
        array = self._weights[node.name]
        if array.ndim != rank:
            raise InputError(f'{owner}: "{node.name}" has rank {array.ndim}, and not {rank}')
        return array

    def add(self, kind: str, *inputs: str, **attributes: Any) -> str:
        name = self._fresh(self._label)
        self._nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        return name

    def map(self, kind: str, x: str, *others: str, **attributes: Any) -> str:
        """As `add`, for a result with the shape and the dtype of `x`."""
        result = self.add(kind, x, *others, **attributes)
        self._shaped_like[result] = self._shaped_like.get(x, x)
        return result

    def constant(self, array: NDArray[Any]) -> str:
        name = self._fresh(f"{self._label}_constant")
        self._constants[name] = array
        return name

    def integers(self, *values: int) -> str:
        return self.constant(np.array(values, np.int64))

    def scalar(self, value: float, like: str) -> str:
        return self.add("CastLike", self.constant(np.array(value, np.float64)), like)

    def imply(self, x: str, shape: list[int | None], dtype: np.dtype[Any]) -> None:
        """Note what a layer requires of `x`, as a symbol seldom describes its inputs."""
        self._implied.setdefault(self._shaped_like.get(x, x), (shape, dtype))

    def _declare(self, node: Node) -> onnx.ValueInfoProto:
        implied, dtype = self._implied.get(node.name, ([], np.dtype(np.float32)))
        if (flag := node.integer("__dtype__", -1)) != -1:
            dtype = dtype_of(flag, str(node))
        # An open extent is 0, or -1 under NumPy's conventions.
        shape = [extent if extent > 0 else None for extent in node.integers("__shape__", [])]
        code = helper.np_dtype_to_tensor_dtype(dtype)
        return helper.make_tensor_value_info(node.name, code, shape or implied or None)

    def finish(self, name: str, heads: list[Node]) -> onnx.ModelProto:
        """The model, with its inputs in MXNet's order, and its outputs under MXNet's names."""
        outputs = []
        for head in heads:
            self._label = f"{head.name}_output"
            outputs.append(onnx.ValueInfoProto(name=self.add("Identity", self.value(head))))
        in_order = sorted(self._inputs, key=self._variables.index)
        inputs = [self._declare(self._inputs[each]) for each in in_order]
        model = helper.make_model(
            helper.make_graph(self._nodes, name, inputs, outputs),
            opset_imports=[helper.make_opsetid("", _OPSET)],
            ir_version=_IR_VERSION,
        )
        # Added last and one by one, since each step above copies all that it is given.
        for key, array in self._constants.items():
            model.graph.initializer.append(numpy_helper.from_array(array, key))
        return model
