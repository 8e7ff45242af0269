"""Runtimes that are wrong for a known reason: ONNX Runtime on an edited copy of the model."""

import copy
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import ArrayLike, NDArray
from onnx import helper, numpy_helper

Arrays = dict[str, NDArray[Any]]

PRODUCTS = ("Conv", "Gemm", "MatMul")


def run(model: onnx.ModelProto, inputs: Arrays, *, everything: bool = False) -> Arrays:
    """Node by node, as the model is written. `everything` returns each intermediate tensor too."""
    model = copy.deepcopy(model)
    hidden = {name for node in model.graph.node for name in node.output if everything and name}
    for name in sorted(hidden - {output.name for output in model.graph.output}):
        model.graph.output.add().name = name
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [output.name for output in model.graph.output]
    results = zip(names, session.run(names, inputs), strict=True)
    return {name: array for name, array in results if not name.startswith("planted")}


def edited(
    model: onnx.ModelProto, replace: Callable[[onnx.NodeProto], list[onnx.NodeProto]]
) -> onnx.ModelProto:
    model = copy.deepcopy(model)
    nodes = [new for old in model.graph.node for new in replace(copy.deepcopy(old))]
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    return model


def constant(name: str, value: ArrayLike) -> onnx.NodeProto:
    tensor = numpy_helper.from_array(np.asarray(value, np.float32))
    return helper.make_node("Constant", [], [name], value=tensor)


def narrowed(
    model: onnx.ModelProto, bits: int, kinds: tuple[str, ...] = PRODUCTS
) -> onnx.ModelProto:
    """The factors of each product keep `bits` of mantissa, as on a tensor core."""

    def replace(node: onnx.NodeProto) -> list[onnx.NodeProto]:
        before = []
        for slot, factor in enumerate(node.input[:2] if node.op_type in kinds else []):
            # Veltkamp's splitting: big + (x - big) is x without its low bits.
            by, big, gap, high = (f"planted {node.output[0]} {slot} {part}" for part in range(4))
            before += [
                constant(by, 2 ** (23 - bits) + 1),
                helper.make_node("Mul", [by, factor], [big]),
                helper.make_node("Sub", [factor, big], [gap]),
                helper.make_node("Add", [big, gap], [high]),
            ]
            node.input[slot] = high
        return [*before, node]

    return edited(model, replace)


def distorted(
    model: onnx.ModelProto, tensor: str, *, times: ArrayLike = 1, plus: ArrayLike = 0
) -> onnx.ModelProto:
    """The node that writes `tensor` is wrong, if the model has it."""
    right, factor, scaled, offset = (f"planted {tensor} {part}" for part in "abcd")

    def replace(node: onnx.NodeProto) -> list[onnx.NodeProto]:
        if node.output[0] != tensor:
            return [node]
        node.output[0] = right
        return [
            node,
            constant(factor, times),
            constant(offset, plus),
            helper.make_node("Mul", [right, factor], [scaled]),
            helper.make_node("Add", [scaled, offset], [tensor]),
        ]

    return edited(model, replace)


def with_fusion_fault(tensor: str) -> Callable[[str, Arrays], Arrays]:
    """A runtime that gets `tensor` wrong only while it is fused into its reader."""

    def runtime(path: str, inputs: Arrays) -> Arrays:
        model = onnx.load(path)
        is_exposed = any(output.name == tensor for output in model.graph.output)
        return run(model if is_exposed else distorted(model, tensor, times=1.03), inputs)

    return runtime


def buried(model: onnx.ModelProto, count: int) -> onnx.ModelProto:
    """With nodes that cancel before each input and after each output, until it has `count`."""
    model = copy.deepcopy(model)
    graph = model.graph
    ports = [*graph.input, *graph.output]
    share, extra = divmod(count - len(graph.node), len(ports))
    before: list[onnx.NodeProto] = []
    after: list[onnx.NodeProto] = []
    for position, port in enumerate(ports):
        is_input = position < len(graph.input)
        length = share + (position < extra)
        is_bool = port.type.tensor_type.elem_type == onnx.TensorProto.BOOL
        kinds = ["Not" if is_bool else "Neg"] * (length // 2 * 2) + ["Identity"] * (length % 2)
        links = [port.name, *(f"{port.name} {step}" for step in range(length))]
        for node in graph.node:
            for names in (node.input, node.output):
                names[:] = [links[-1] if name == port.name else name for name in names]
        steps = zip(kinds, pairwise(links if is_input else links[::-1]), strict=True)
        (before if is_input else after).extend(helper.make_node(k, [a], [b]) for k, (a, b) in steps)
    nodes = [*before, *map(copy.deepcopy, graph.node), *after]
    del graph.node[:]
    graph.node.extend(nodes)
    return model
