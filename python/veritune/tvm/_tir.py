"""Small questions about TIR's nodes."""

from typing import Any

import tvm
import tvm_ffi
from tvm import tirx

from veritune._errors import UnsupportedError
from veritune.tvm._graph import Shape


def find(root: Any, kind: type) -> list[Any]:
    found: list[Any] = []
    tvm_ffi.structural_walk(root, (kind, found.append))
    return found


def reads_data(expression: Any) -> bool:
    return bool(find(expression, tvm.ir.TensorLoad))


def substitute(root: Any, values: dict[Any, Any]) -> Any:
    return tvm_ffi.structural_map(root, (tvm.ir.Var, lambda var: values.get(var, var)))


def to_int(extent: Any) -> int:
    if not isinstance(extent, tirx.IntImm):
        raise UnsupportedError(f"the extent {extent} is not a constant")
    return int(extent.value)


def to_range(start: Any, extent: Any) -> range:
    return range(to_int(start), to_int(start) + to_int(extent))


def shape_of(buffer: Any) -> Shape:
    return tuple(to_int(extent) for extent in buffer.ty.shape)


def dtype_of(node: Any) -> str:
    """Of an expression, or of a buffer's elements."""
    return str(node.ty.dtype if isinstance(node.ty, tirx.BufferType) else node.ty)


def operator_of(expression: Any) -> tuple[str, list[Any]]:
    """The name of an expression's operator, and its operands."""
    if isinstance(expression, tvm.ir.Call):
        return str(getattr(expression.op, "name", expression.op)).split(".")[-1], [*expression.args]
    if isinstance(expression, tirx.Select):
        return "Select", [expression.condition, expression.true_value, expression.false_value]
    operands = [getattr(expression, field) for field in "ab" if hasattr(expression, field)]
    return type(expression).__name__, operands


def entry_of(workload: Any) -> Any:
    """The function that MetaSchedule tunes in a module."""
    if isinstance(workload, tirx.PrimFunc):
        return workload
    functions = [it for _, it in workload.functions_items() if isinstance(it, tirx.PrimFunc)]
    if len(functions) != 1:
        raise UnsupportedError(f"it has {len(functions)} functions, not one")
    return functions[0]
