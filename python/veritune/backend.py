"""ONNX's interface for back ends, as `onnx.backend.test.BackendTest` needs it. It imports onnx."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend.base import BackendRep, namedtupledict

from veritune._compile import compile
from veritune._cuda_devices import cuda_device
from veritune._errors import InputError, UnsupportedError
from veritune._module import Module

__all__ = ["Prepared", "prepare", "run_model", "run_node", "supports_device"]

# The stock runner hands a test's own settings to `prepare` as well.
_RUNNER_KEYWORDS = ("atol", "rtol")


def _by_name(inputs: Any, names: Sequence[str], required: Sequence[str]) -> Mapping[str, Any]:
    if isinstance(inputs, Mapping):
        return inputs
    values = inputs if isinstance(inputs, list | tuple) else [inputs]
    if len(values) <= len(required):
        return dict(zip(required, values, strict=False))
    if len(values) != len(names):
        raise InputError(f"{len(values)} inputs were given, for {list(names)}; name them in a dict")
    return dict(zip(names, values, strict=True))


def _placement(device: str) -> dict[str, Any] | None:
    """`compile`'s arguments for "CPU", "CUDA" or "CUDA:1", or None if there is no such device."""
    kind, _, number = device.partition(":")
    if kind == "CPU":
        return {}
    if kind != "CUDA" or not (number or "0").isdecimal():
        return None
    name = cuda_device(int(number or 0))
    return None if name is None else {"target": "cuda", "device": name}


class Prepared(BackendRep):
    """A model that `prepare` compiled. `module` runs it."""

    def __init__(self, module: Module, graph: onnx.GraphProto) -> None:
        self.module = module
        stored = {initializer.name for initializer in graph.initializer}
        self._inputs = [port.name for port in graph.input]
        self._required = [name for name in self._inputs if name not in stored]
        self._outputs = [port.name for port in graph.output]
        self._results = namedtupledict("Outputs", self._outputs)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Run on a list in the model's order, a dict or one array. Index the result either way.

        A list has either every input, or those without an initializer.
        """
        if kwargs:
            raise InputError(f"a run takes no options, but was given {list(kwargs)}")
        outputs = self.module.run(_by_name(inputs, self._inputs, self._required))
        return self._results(*(outputs[name] for name in self._outputs))


def supports_device(device: str) -> bool:
    """Whether this machine has the device, which is "CPU", "CUDA" or such as "CUDA:1"."""
    return _placement(device) is not None


def prepare(model: onnx.ModelProto, device: str = "CPU", **options: Any) -> Prepared:
    """Compile and check a model. `options` are arguments of `veritune.compile`."""
    arguments = _placement(device)
    if arguments is None:
        raise InputError(f"this machine has no device {device!r}")
    arguments |= {key: value for key, value in options.items() if key not in _RUNNER_KEYWORDS}
    return Prepared(compile(model, **arguments), model.graph)


def run_model(
    model: onnx.ModelProto, inputs: Any, device: str = "CPU", **options: Any
) -> tuple[Any, ...]:
    """Prepare a model, and run it once."""
    return prepare(model, device, **options).run(inputs)


def _declare(name: str, value: Any) -> onnx.ValueInfoProto:
    if isinstance(value, list) and value and isinstance(value[0], np.ndarray):
        code = helper.np_dtype_to_tensor_dtype(value[0].dtype)
        return helper.make_tensor_sequence_value_info(name, code, None)
    array = np.asarray(value)
    code = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, code, array.shape)


def run_node(
    node: onnx.NodeProto,
    inputs: Any,
    device: str = "CPU",
    outputs_info: object = None,
    *,
    opset_version: int | None = None,
    **options: Any,
) -> tuple[Any, ...]:
    """Run one operator, by default as the installed onnx last defined it.

    `outputs_info` is not needed, since the outputs' types follow from the inputs'.
    """
    names = [name for name in node.input if name]
    feeds = _by_name(inputs, names, names)
    graph = helper.make_graph(
        [node],
        node.op_type,
        [_declare(name, value) for name, value in feeds.items()],
        [onnx.ValueInfoProto(name=name) for name in node.output if name],
    )
    if opset_version is None:
        # The newest opset may be newer than Veritune, although this operator is not.
        if not onnx.defs.has(node.op_type):
            raise UnsupportedError(f"ONNX defines no operator {node.op_type}")
        opset_version = onnx.defs.get_schema(node.op_type).since_version
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset_version)])
    # Only inference can tell that an output is a sequence.
    return run_model(onnx.shape_inference.infer_shapes(model), feeds, device, **options)
