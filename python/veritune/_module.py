from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from veritune import _core
from veritune._arguments import PathLike, to_array, to_path, to_text
from veritune._errors import InputError


class TensorType(NamedTuple):
    """The type of one of a model's inputs or outputs."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]


def _signature(ports: list[tuple[str, str, list[int]]]) -> dict[str, TensorType]:
    return {name: TensorType(np.dtype(dtype), tuple(shape)) for name, dtype, shape in ports}


class Module:
    """A compiled and checked model. `compile`, `tune` and `load` make one."""

    def __init__(self, native: _core.Module) -> None:
        self._native = native

    @property
    def inputs(self) -> dict[str, TensorType]:
        """The inputs by name, in the model's order."""
        return _signature(self._native.inputs)

    @property
    def outputs(self) -> dict[str, TensorType]:
        """The outputs by name, in the model's order."""
        return _signature(self._native.outputs)

    @property
    def threads(self) -> int:
        """How many threads a run uses."""
        return self._native.threads

    @property
    def target(self) -> str:
        """What its code is for: "cpu" or "opencl"."""
        return self._native.target

    @property
    def device(self) -> str:
        """The name of the device that it was checked on."""
        return self._native.device

    def run(self, inputs: Mapping[str, ArrayLike]) -> dict[str, NDArray[Any]]:
        """Run the model on arrays by name, and return new arrays by name.

        The arrays may have any memory layout, but need the model's dtypes and shapes. The GIL is
        released meanwhile. Calls from several threads take turns, and a module goes on working
        in the child of a fork, unless it runs on OpenCL.
        """
        if not isinstance(inputs, Mapping):
            raise InputError(f"the inputs must be a dict with the keys {list(self.inputs)}")
        return self._native.run({to_text(name): to_array(name, x) for name, x in inputs.items()})

    def save(self, path: PathLike) -> None:
        """Write a .vtm artifact, replacing the file atomically."""
        self._native.save(to_path("path", path))

    def __repr__(self) -> str:
        return f"<veritune.Module {list(self.inputs)} -> {list(self.outputs)}>"
