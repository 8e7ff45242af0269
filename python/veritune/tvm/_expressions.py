"""Translates a block's scalar expressions into tensors over the block's variables."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tvm
from numpy.typing import NDArray
from tvm import tirx

from veritune._compile import reference
from veritune._errors import UnsupportedError
from veritune.tvm._blocks import Axis
from veritune.tvm._graph import FLOATS, INTEGERS, Access, Graph, Shape, Value, identity
from veritune.tvm._operators import OPERATORS
from veritune.tvm._tir import dtype_of, find, operator_of, reads_data, substitute

# On integers, these are undefined for some second operands, which a probe would hit.
PARTIAL = ("Div", "Mod", "FloorDiv", "FloorMod", "LShift", "RShift")


class Expressions:
    """A tensor has one dimension for each axis, of extent 1 if the expression does not use it."""

    def __init__(self, graph: Graph, axes: Sequence[Axis], buffers: Mapping[Any, Value]) -> None:
        self.graph, self.axes, self.buffers = graph, axes, buffers

    def value(self, expression: Any) -> Value:
        """What depends on indices alone becomes a constant, the same in any precision."""
        if reads_data(expression) or not find(expression, tvm.ir.Var):
            return self.compute(expression)
        if dtype_of(expression) == "bfloat16":  # which NumPy lacks
            return self.graph.cast(self.value(tirx.Cast("float32", expression)), "bfloat16")
        return self.graph.constant(self.table(expression))

    def table(self, expression: Any) -> NDArray[Any]:
        """Evaluates an expression of indices."""
        if reads_data(expression):
            raise UnsupportedError("an index depends on the data")
        graph = Graph()
        graph.output("table", Expressions(graph, self.axes, {}).compute(expression))
        return np.asarray(reference(graph.text(), {})["table"])

    def compute(self, expression: Any) -> Value:
        operand = self.value if reads_data(expression) else self.compute
        if isinstance(expression, tirx.IntImm | tirx.FloatImm):
            return self.graph.scalar(dtype_of(expression), expression.value)
        if isinstance(expression, tvm.ir.Var):
            return self.variable(expression)
        if isinstance(expression, tvm.ir.TensorLoad):
            names = [f"i{axis}" for axis in range(len(self.axes))]
            return self.graph.view(self.load(expression, names), self.shape_of(expression))
        if isinstance(expression, tirx.Let):
            return operand(substitute(expression.body, {expression.var: expression.value}))
        require_defined(expression)
        if isinstance(expression, tirx.Cast):
            return self.graph.cast(operand(expression.value), dtype_of(expression))
        name, operands = operator_of(expression)
        if name not in OPERATORS:
            raise UnsupportedError(f"it uses {name}")
        return OPERATORS[name](self.graph, *map(operand, operands))

    def variable(self, variable: Any) -> Value:
        for each, domain in self.axes:
            if each.same_as(variable):
                values = np.array(domain, dtype_of(variable))
                return self.graph.constant(values.reshape(self.shape_of(variable)))
        raise UnsupportedError(f"{variable.name} is not one of its variables")

    def shape_of(self, expression: Any) -> Shape:
        used = set(find(expression, tvm.ir.Var))
        return tuple(len(domain) if variable in used else 1 for variable, domain in self.axes)

    def access(self, expression: Any, names: Sequence[str]) -> Access:
        """A term of a reduction, read in place if it can be. `names` are those of the axes."""
        if isinstance(expression, tvm.ir.TensorLoad):
            return self.load(expression, names)
        if isinstance(expression, tirx.Cast):
            require_defined(expression)
            value, indices = self.access(expression.value, names)
            return Access(self.graph.cast(value, dtype_of(expression)), indices)
        value = self.value(expression)
        return Access(value, identity(value.shape, names))

    def load(self, load: Any, names: Sequence[str]) -> Access:
        if load.source not in self.buffers:
            raise UnsupportedError(f'it reads "{load.source.name}" before that is complete')
        source = self.buffers[load.source]
        tables = [self.table(index).astype(np.int64) for index in load.indices]
        indices = [affine(table, names) for table in tables]
        irregular = {axis: tables[axis] for axis, index in enumerate(indices) if index is None}
        regular = tuple(index for index in indices if index is not None)
        if not irregular:
            return Access(source, regular)
        gathered, shape = gather(self.graph, source, irregular)
        position = affine(np.arange(math.prod(shape)).reshape(shape), names)
        return Access(gathered, (str(position), *regular))


def affine(table: NDArray[np.int64], names: Sequence[str]) -> str | None:
    """The sum of multiples of the axes that gives the table, if there is one."""
    first = int(table.flat[0])
    text = str(first)
    for axis, extent in enumerate(table.shape):
        if extent > 1:
            steps = np.diff(table, axis=axis)
            if (steps != (step := int(steps.flat[0]))).any():
                return None
            text += f" {'-' if step < 0 else '+'} {abs(step)}*{names[axis]}"
    return text.removeprefix("0 + ").removeprefix("1*")


def gather(
    graph: Graph, source: Value, tables: dict[int, NDArray[np.int64]]
) -> tuple[Value, Shape]:
    """Looks up some dimensions, which become the first one. Also gives the shape that it flattens.

    The others stay as they are, so a grouped convolution's input is not unfolded by its window.
    """
    positions, inside = np.zeros((), np.int64), np.ones((), bool)
    for axis, table in tables.items():
        positions = positions * source.shape[axis] + table
        inside = inside & (table >= 0) & (table < source.shape[axis])
    others = [axis for axis in range(len(source.shape)) if axis not in tables]
    order, kept = [*tables, *others], [source.shape[axis] for axis in others]
    moved = Access(source, tuple(f"i{order.index(axis)}" for axis in range(len(order))))
    rows = graph.view(moved, tuple(source.shape[axis] for axis in order))
    rows = graph.reshape(rows, (math.prod(source.shape[axis] for axis in tables), *kept))
    picks = graph.constant(np.where(inside, positions, -1).reshape(-1, *[1] * len(kept)))
    operation = f"gather {rows.label}, {picks.label} axis 0"
    return graph.add(source.dtype, (positions.size, *kept), operation), positions.shape


def require_defined(expression: Any) -> None:
    """Right code may do anything where TIR leaves a result open, and must not be blamed for it."""
    if dtype_of(expression) not in INTEGERS:
        return
    if isinstance(expression, tirx.Cast):
        source = expression.value
        if dtype_of(source) in FLOATS and reads_data(source):
            low, high = bounds_of(source)
            limits = np.iinfo(dtype_of(expression))
            if low < limits.min or high > limits.max:
                raise UnsupportedError(f"it casts floats to {limits.dtype} without clamping them")
        return
    name, operands = operator_of(expression)
    if name in PARTIAL and reads_data(operands[1]):
        raise UnsupportedError("it divides or shifts integers by data")


def bounds_of(expression: Any) -> tuple[float, float]:
    if isinstance(expression, tirx.FloatImm):
        return expression.value, expression.value
    name, operands = operator_of(expression)
    if name in ("Min", "Max"):
        lows, highs = zip(*map(bounds_of, operands), strict=True)
        pick = min if name == "Min" else max
        return pick(lows), pick(highs)
    if name in ("round", "nearbyint", "floor", "ceil", "trunc"):
        low, high = bounds_of(operands[0])
        return float(np.floor(low)), float(np.ceil(high))
    return -math.inf, math.inf
