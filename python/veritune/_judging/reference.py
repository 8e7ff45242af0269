"""The model that a kernel claims to compute, with what came with it."""

import inspect
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from veritune._arguments import Examples, Model, Shape, Shapes
from veritune._codings import Narrow
from veritune._errors import InputError, UnsupportedError
from veritune._frameworks import read_source
from veritune._frameworks.examples import Arrays, example_of, tensors_in
from veritune._ports import Bits, arrays_from, to_bits, to_ports, types_of


def _as_module(reference: Any, inputs: Examples) -> Any:
    """A function of PyTorch's tensors is exported as the module that calls it."""
    torch = sys.modules.get("torch")
    if torch is None or not inspect.isroutine(reference):
        return reference
    if not any(torch.is_tensor(tensor) for _, tensor in tensors_in(inputs)):
        return reference
    module = torch.nn.Module()
    module.forward = lambda *inputs: reference(*inputs)
    with suppress(ValueError):  # a built-in has no names for its parameters
        inspect.signature(reference)
        module.forward = reference
    return module


def _without_steps(variants: Sequence[Shapes]) -> list[Shapes]:
    return [
        {name: [None if isinstance(n, range) else n for n in shape] for name, shape in it.items()}
        for it in variants
    ]


class Reference:
    """`devices` has one for each input if the kernel takes PyTorch's tensors, and else is None."""

    def __init__(self, reference: Model, inputs: Examples, variants: Sequence[Shapes]) -> None:
        source = read_source(_as_module(reference, inputs), inputs, _without_steps(variants))
        self.model, self.export = source.model, source.export
        self.path = str(Path(reference).absolute()) if isinstance(reference, str | PathLike) else ""
        given = arrays_from(source.inputs or {})
        self.ports = [
            port
            for port in to_ports(self.model.inputs)
            if port.name in given or not port.is_optional
        ]
        self.outputs = to_ports(self.model.outputs)
        for port in (*self.ports, *self.outputs):
            if port.is_sequence or not isinstance(port.coding, Narrow | None):
                raise UnsupportedError(f"{port.name!r} is no tensor of numbers, as a kernel's are")
        types = types_of(self.ports)
        if unknown := [name for name in given if name not in types]:
            raise InputError(f"unknown input {unknown[0]!r}; the model takes {list(types)}")
        if given and (missing := [name for name in types if name not in given]):
            raise InputError(f"the examples lack {missing}")
        self.dtypes = {name: np.dtype(it.dtype) for name, it in types.items()}
        self.examples = {name: self._example(name, given[name]) for name in types if given}
        self.shapes: dict[str, Shape | None] = {name: it.shape for name, it in types.items()}
        self.devices = self._devices()

    def _example(self, name: str, array: Any) -> Any:
        dtype = self.dtypes[name]
        is_coded = any(port.coding for port in self.ports if port.name == name)
        own = array.astype(dtype) if is_coded else array
        own = example_of(own, dtype) if dtype.kind == "f" else own
        if own.dtype != dtype:
            raise InputError(f"input {name!r} has dtype {own.dtype}, but the model has {dtype}")
        return own.copy()

    def _devices(self) -> Mapping[str, Any] | None:
        if self.export is None or self.export.framework != "PyTorch":
            return None
        tensors = self.export.inputs or self.export.examples or {}
        return {name: getattr(tensors.get(name), "device", "cpu") for name in self.dtypes}

    def bits(self, inputs: Arrays) -> Bits:
        return to_bits(inputs, self.ports)
