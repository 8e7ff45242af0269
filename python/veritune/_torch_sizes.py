"""The sizes that Dynamo has left dynamic in a captured graph."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch


def _traced(node: Any) -> Any:
    return node.meta.get("example_value")


def _name(size: Any) -> int | str:
    """The number, or the name of what it stands for."""
    is_dynamic = isinstance(size, torch.SymInt) and size.node.expr.free_symbols
    return str(size.node.expr) if is_dynamic else int(size)


class DynamicSizes(NamedTuple):
    """Both are by position among the graph's arguments."""

    shapes: dict[int, tuple[int | str, ...]]  # of each input, with names for its dynamic sizes
    arguments: dict[int, tuple[int, int]]  # for a size, an input and an axis that has it

    @classmethod
    def of(cls, graph: Any, positions: Sequence[int]) -> "DynamicSizes | None":
        """None if no size is dynamic, or if the graph returns a number, which might be one."""
        values = [_traced(node) for node in graph.graph.find_nodes(op="placeholder")]
        tensors = {i: values[i] for i in positions if torch.is_tensor(values[i])}
        shapes = {i: tuple(map(_name, tensor.shape)) for i, tensor in tensors.items()}
        places = {
            size: (i, axis)
            for i, shape in shapes.items()
            for axis, size in enumerate(shape)
            if isinstance(size, str)
        }
        results = graph.graph.output_node().all_input_nodes
        if not places or not all(torch.is_tensor(_traced(node)) for node in results):
            return None
        sizes = {i: _name(values[i]) for i in positions if isinstance(values[i], torch.SymInt)}
        return cls(shapes, {i: places[size] for i, size in sizes.items() if size in places})
