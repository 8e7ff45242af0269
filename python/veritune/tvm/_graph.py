"""Writes a graph in the text form, one value a line."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from veritune._errors import UnsupportedError

Shape = tuple[int, ...]

NARROW = ("float16", "bfloat16")
FLOATS = (*NARROW, "float32", "float64")
INTEGERS = tuple(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
# The reference holds whole tensors in float64, also those that TVM would never store.
MAX_ELEMENTS = 2**27


class Value(NamedTuple):
    label: str
    dtype: str
    shape: Shape


class Access(NamedTuple):
    """A value read at affine indices, such as "2*i1 + r0 - 1"."""

    value: Value
    indices: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.value.label}[{', '.join(self.indices)}]"


def quote(name: str) -> str:
    escaped = (
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\x{byte:02x}"
        for byte in name.encode(errors="backslashreplace")
    )
    return f'"{"".join(escaped)}"'


class Graph:
    def __init__(self) -> None:
        self._lines = ["veritune graph 1"]
        self._known: dict[str, Value] = {}

    def text(self) -> bytes:
        return "\n".join([*self._lines, ""]).encode()

    def add(self, dtype: str, shape: Sequence[int], operation: str) -> Value:
        if dtype not in ("bool", *INTEGERS, *FLOATS):
            raise UnsupportedError(f"it computes in {dtype}")
        if math.prod(shape) > MAX_ELEMENTS:
            raise UnsupportedError(f"it needs a tensor of shape {list(shape)}, which is too large")
        definition = f"{dtype}{list(shape)} = {operation}"
        if definition not in self._known:
            self._known[definition] = Value(f"%v{len(self._known)}", dtype, tuple(shape))
            self._lines.append(f"{self._known[definition].label}: {definition}")
        return self._known[definition]

    def input(self, name: str, dtype: str, shape: Shape) -> Value:
        return self.add(dtype, shape, f"input name {quote(name)}")

    def output(self, name: str, value: Value) -> None:
        self._lines.append(f"output {quote(name)} = {value.label}")

    def scalar(self, dtype: str, number: float) -> Value:
        return self.add(dtype, (), f"constant [{number!r}]")

    def constant(self, array: NDArray[Any]) -> Value:
        data = np.asarray(array, array.dtype.newbyteorder("<")).tobytes()
        return self.add(array.dtype.name, array.shape, f"constant hex {data.hex()}")

    def reshape(self, value: Value, shape: Shape) -> Value:
        if value.shape == shape:
            return value
        return self.add(value.dtype, shape, f"reshape {value.label}")

    def view(self, access: Access, shape: Shape) -> Value:
        if access.value.shape == shape and access.indices == identity(shape):
            return access.value
        return self.add(access.value.dtype, shape, f"view {access}")

    def cast(self, value: Value, dtype: str) -> Value:
        if value.dtype == dtype:
            return value
        return self.add(dtype, value.shape, f"cast {value.label}")

    def widen(self, value: Value) -> Value:
        return self.cast(value, "float32") if value.dtype in NARROW else value

    def apply(self, op: str, *operands: Value | float) -> Value:
        """An elementwise primitive. A number takes the dtype of the last value beside it."""
        dtype = [it.dtype for it in operands if isinstance(it, Value)][-1]
        values = [
            self.widen(it if isinstance(it, Value) else self.scalar(dtype, it)) for it in operands
        ]
        shape = np.broadcast_shapes(*(it.shape for it in values))
        operation = f"{op} {', '.join(it.label for it in values)}"
        if op in ("less", "equal", "is_nan"):
            return self.add("bool", shape, operation)
        return self.cast(self.add(values[-1].dtype, shape, operation), dtype)


def identity(shape: Shape, axes: Sequence[str] | None = None) -> tuple[str, ...]:
    """The indices that read a value in place, and broadcast it along its extents of 1."""
    axes = axes or [f"i{axis}" for axis in range(len(shape))]
    return tuple("0" if extent == 1 else axes[axis] for axis, extent in enumerate(shape))
