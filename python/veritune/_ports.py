"""A model's inputs and outputs, and the arrays that cross into C++ for them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from veritune._arguments import to_text
from veritune._dlpack import DLPackTensor, view_of
from veritune._errors import InputError, UnsupportedError

Tensor = ArrayLike | DLPackTensor
Inputs = Mapping[str, Tensor | Sequence[Tensor] | None]
Outputs = dict[str, Any]
Bits = dict[str, tuple[str, NDArray[Any]]]


class TensorType(NamedTuple):
    """The type of one of a model's inputs or outputs.

    An open dimension is its name, or None. What the model does not declare is None too.
    """

    dtype: np.dtype[Any] | None
    shape: tuple[int | str | None, ...] | None


class Port(NamedTuple):
    name: str
    dtype: str
    shape: list[int | str | None] | None
    is_sequence: bool
    is_optional: bool


def _dtype_named(name: str) -> np.dtype[Any]:
    if name != "bfloat16":
        return np.dtype(name)
    try:
        import ml_dtypes
    except ImportError:
        raise UnsupportedError("NumPy needs the package ml_dtypes for bfloat16") from None
    dtype: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return dtype


def to_ports(fields: list[Any]) -> list[Port]:
    return [Port(*each) for each in fields]


def types_of(ports: list[Port]) -> dict[str, TensorType]:
    return {
        port.name: TensorType(
            _dtype_named(port.dtype) if port.dtype else None,
            None if port.shape is None else tuple(port.shape),
        )
        for port in ports
    }


def _array_of(what: str, value: Any) -> tuple[str, NDArray[Any]]:
    if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
        return view_of(what, value)
    try:
        array = np.asarray(value)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} is not an array: {error}") from None
    return array.dtype.name, array


def bits_of(name: str, value: Any, role: str = "input") -> tuple[str, NDArray[Any]]:
    """Contiguous, aligned and in native byte order; copied only if it was not."""
    dtype_name, array = _array_of(f"{role} {name!r}", value)
    dtype = array.dtype
    if (dtype.kind not in "biuf" and dtype.name != "bfloat16") or dtype.itemsize > 8:
        raise InputError(f"{role} {name!r} has dtype {dtype}, which no model takes")
    if not (array.flags.c_contiguous and array.flags.aligned and dtype.isnative):
        array = np.array(array, dtype.newbyteorder("="), order="C")
    return dtype_name, array.view(f"u{dtype.itemsize}")


def to_bits(inputs: Inputs, ports: list[Port]) -> Bits:
    """A sequence becomes the tensors "name[0]" and so on, and None leaves an optional out."""
    if not isinstance(inputs, Mapping):
        names = [port.name for port in ports if not port.is_optional]
        raise InputError(f"the inputs must be a dict with the keys {names}")
    declared = {port.name: port for port in ports}
    bits: Bits = {}
    for name, value in inputs.items():
        port = declared.get(name)
        if port and port.is_sequence and isinstance(value, list | tuple):
            bits |= {f"{name}[{i}]": bits_of(name, item) for i, item in enumerate(value)}
        elif value is not None or not (port and port.is_optional):
            bits[to_text(name)] = bits_of(name, value)
    return bits


def arrays_from(bits: Bits) -> dict[str, NDArray[Any]]:
    return {name: array.view(_dtype_named(dtype)) for name, (dtype, array) in bits.items()}


def from_bits(bits: Bits, ports: list[Port]) -> Outputs:
    arrays = arrays_from(bits)
    outputs: Outputs = {}
    for port in ports:
        items: list[NDArray[Any]] = []
        while port.is_sequence and (name := f"{port.name}[{len(items)}]") in arrays:
            items.append(arrays[name])
        is_list = port.is_sequence and (bool(items) or not port.is_optional)
        outputs[port.name] = items if is_list else arrays.get(port.name)
    return outputs
