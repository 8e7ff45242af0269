"""PyTorch's modules and exported programs, through `torch.onnx.export`."""

import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from veritune._arguments import Shape
from veritune._errors import InputError, UnsupportedError
from veritune._frameworks.examples import (
    Arrays,
    Call,
    Variants,
    by_name,
    distinct,
    example_of,
    filled,
    output_names,
    resized,
    tensors_in,
    to_array,
)
from veritune._frameworks.export import (
    Export,
    blaming,
    name_ports,
    require,
    trying_inputs,
    warn_of_state,
)
from veritune._frameworks.pytorch_state import restoring

# Bounds on a size from here on come from the choice among CUDA's kernels, not from the model.
_LEAST_CUDA_BOUND = 65535


def _restore_precision(backend: Any, precision: str) -> None:
    backend.fp32_precision = "none"  # inherited, as it most likely was
    if backend.fp32_precision != precision:
        backend.fp32_precision = precision


@contextmanager
def _without_autocast() -> Iterator[None]:
    with ExitStack() as stack:
        for device in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
            stack.enter_context(torch.autocast(device, enabled=False))
        yield


@contextmanager
def full_precision() -> Iterator[None]:
    """Turn off TF32, bfloat16 products and autocast."""
    cudnn, mkldnn = torch.backends.cudnn, torch.backends.mkldnn
    backends = [torch.backends.cuda.matmul, cudnn.conv, cudnn.rnn]
    with ExitStack() as stack:
        for backend in (*backends, mkldnn.matmul, mkldnn.conv, mkldnn.rnn):
            if backend.fp32_precision not in ("none", "ieee"):
                stack.callback(_restore_precision, backend, backend.fp32_precision)
                backend.fp32_precision = "ieee"
        with _without_autocast():
            yield


@contextmanager
def _evaluating(model: Any) -> Iterator[None]:
    """Put a module in evaluation mode, and afterwards each of its parts back in its own."""
    modes = [(part, part.training) for part in model.modules()]
    try:
        with suppress(NotImplementedError):  # an exported program's module has but one mode
            model.eval()
        yield
    finally:
        with suppress(NotImplementedError):
            model.train(modes[0][1])
        for part, mode in modes:
            part.training = mode


def _results_of(model: Any, call: Callable[[], Any]) -> list[Any]:
    """The tensors that a call returns, at full precision, with the model left as it was."""
    with restoring(model) as changed, full_precision():
        # Copies, since a result may be the very state that is about to be put back.
        results = [it.clone() if torch.is_tensor(it) else it for _, it in tensors_in(call())]
    if changed:
        warn_of_state(repr(changed[0]))
    return results


def _to_tensor(array: NDArray[Any], device: Any) -> Any:
    """A copy, since a model may write to its inputs."""
    if array.dtype.name == "bfloat16":
        return _to_tensor(array.astype(np.float32), device).bfloat16()
    return torch.from_numpy(np.array(array, order="C")).to(device)


def exporter() -> str:
    """Its name and versions."""
    (onnxscript,) = require("torch", "onnxscript")
    return f"torch.onnx.export (torch {torch.__version__}, onnxscript {onnxscript.__version__})"


class _Flat(torch.nn.Module):  # type: ignore[misc]
    """A function from tensors to a list of tensors, which uses a module's weights."""

    def __init__(self, model: Any, function: Callable[..., list[Any]]) -> None:
        super().__init__()
        self.model = model
        self.function = function
        self.training = False

    def forward(self, tensors: list[Any]) -> list[Any]:
        return self.function(*tensors)


def _resized(tensor: Any, sizes: Sequence[int]) -> Any:
    return _to_tensor(resized(to_array(tensor), sizes), tensor.device)


def _symbols_of(tensor: Any) -> list[Any]:
    return [n if isinstance(n, int) else n.node.expr for n in tensor.shape]


def _warn_of_ranges(
    program: Any, symbols: Mapping[str, list[Any]], matters: Callable[[Any, int], bool]
) -> None:
    """A trace holds for a range of each size, and ONNX forgets that.

    `matters` is asked about a symbol and the first size beyond one of its bounds.
    """
    places = {
        symbol: f"dimension {axis} of {name!r}"
        for name, own in symbols.items()
        for axis, symbol in enumerate(own)
        if symbol in program.range_constraints
    }
    for symbol, place in places.items():
        sizes = program.range_constraints[symbol]
        bounds = []
        # PyTorch assumes of any open size that it is at least 2.
        if sizes.lower > 2 and matters(symbol, int(sizes.lower) - 1):
            bounds.append(f"at least {sizes.lower}")
        if sizes.upper < sys.maxsize - 1 and matters(symbol, int(sizes.upper) + 1):
            bounds.append(f"at most {sizes.upper}")
        if bounds:
            warnings.warn(
                f"PyTorch's trace of the model holds only while {place} is "
                f"{' and '.join(bounds)}, which the converted model does not enforce",
                RuntimeWarning,
                stacklevel=2,
            )


def _warn_of_branches(
    program: Any, model: Any, function: Callable[..., Any], tensors: Mapping[str, Any]
) -> None:
    """A branch on a size narrows its range, though the model itself runs beyond that."""
    placeholders = {node.name: node for node in program.graph.find_nodes(op="placeholder")}
    fakes = [placeholders[own].meta["val"] for own in program.graph_signature.user_inputs]
    symbols = dict(zip(tensors, map(_symbols_of, fakes), strict=True))

    def runs_with(symbol: Any, size: int) -> bool:
        if size > _LEAST_CUDA_BOUND:
            return False
        resized_tensors = [
            _resized(
                tensor, [size if a == symbol else b for a, b in zip(own, tensor.shape, strict=True)]
            )
            for own, tensor in zip(symbols.values(), tensors.values(), strict=True)
        ]
        try:
            with restoring(model):
                function(*resized_tensors)
        except Exception:  # the bound is the model's own, as is a convolution's least size
            return False
        return True

    _warn_of_ranges(program, symbols, runs_with)


def to_onnx(
    model: Any, function: Callable[..., list[Any]], shapes: Mapping[str, Shape], tensors: list[Any]
) -> Any:
    """Convert a function that calls `model`. The graph has its inputs and outputs in order."""
    open_axes: list[dict[int, Any]] = []
    traced = []
    for shape, tensor in zip(shapes.values(), tensors, strict=True):
        axes = [axis for axis, extent in enumerate(shape) if not isinstance(extent, int)]
        open_axes.append(dict.fromkeys(axes, torch.export.Dim.DYNAMIC))
        # torch.export takes a size of 0 or 1 for a constant.
        sizes = [max(n, 2) if axis in axes else n for axis, n in enumerate(tensor.shape)]
        traced.append(_resized(tensor, sizes))
    with _evaluating(model), _without_autocast():
        with restoring(model):
            program = torch.onnx.export(
                _Flat(model, function),
                (traced,),
                dynamic_shapes=(open_axes,) if any(open_axes) else None,
                dynamo=True,
                verbose=False,
            )
        named = dict(zip(shapes, traced, strict=True))
        _warn_of_branches(program.exported_program, model, function, named)
    return program.model_proto


def _convert_module(model: Any, inputs: Any, variants: Variants) -> Export:
    if isinstance(model, torch.jit.ScriptModule):
        raise UnsupportedError(
            f"{exporter()} takes no TorchScript: pass the module that it came from"
        )
    weights = [*model.parameters(), *model.buffers()]
    if any(torch.nn.parameter.is_lazy(weight) or weight.is_meta for weight in weights):
        raise InputError("the model has lazy or meta parameters, which have no values yet")
    model = getattr(model, "_orig_mod", model)  # what torch.compile wrapped
    floats = [weight.dtype for weight in weights if weight.is_floating_point()]
    dtype = to_array(torch.zeros((), dtype=floats[0] if floats else torch.float32)).dtype
    call = Call(model.forward, inputs, variants, dtype)
    shapes = call.shapes(variants)
    home = weights[0].device if weights else "cpu"
    devices = [it.device if torch.is_tensor(it) else home for it in call.tensors.values()]
    names: list[str] = []

    def flat(*tensors: Any) -> list[Any]:
        positional, keywords = call.arguments(tensors)
        result = model(*positional, **keywords)
        names[:] = output_names(result)
        return [tensor for _, tensor in tensors_in(result)]

    def tensors_of(arrays: Arrays) -> list[Any]:
        return [_to_tensor(arrays[name], it) for name, it in zip(shapes, devices, strict=True)]

    def run(arrays: Arrays) -> list[Any]:
        with _evaluating(model):
            return _results_of(model, lambda: flat(*tensors_of(arrays)))

    example = {name: example_of(tensor, dtype) for name, tensor in call.tensors.items()}
    with trying_inputs("PyTorch", call.is_given):
        if not run(example):
            raise InputError("the model returns no tensor")
    with blaming(exporter()):
        proto = to_onnx(model, flat, shapes, tensors_of(example))
    name_ports(proto, shapes, names, exporter())
    return Export(proto, "PyTorch", exporter(), call.tensors if call.is_given else None, run)


def _convert_program(program: Any, inputs: Any) -> Export:
    module = program.module()
    user_input = torch.export.graph_signature.InputKind.USER_INPUT
    # A placeholder's value is a fake tensor, or the constant that the program was exported for.
    placeholders = {node.name: node for node in program.graph.find_nodes(op="placeholder")}
    leaves = [
        placeholders[spec.arg.name].meta["val"]
        for spec in program.graph_signature.input_specs
        if spec.kind == user_input
    ]
    if any(isinstance(leaf, torch.SymInt) for leaf in leaves):
        raise UnsupportedError("the program takes an integer that may vary: make it a tensor")
    positional, keywords = program.call_spec.in_spec.unflatten(leaves)
    parameters = program.module_call_graph[0].signature.forward_arg_names or distinct(
        ["input"] * len(positional)
    )
    found = list(tensors_in(dict(zip(parameters, positional, strict=False)) | keywords))
    fakes = dict(zip(distinct(name for name, _ in found), [it for _, it in found], strict=True))
    shapes = {
        name: tuple(n if isinstance(n, int) else None for n in fake.shape)
        for name, fake in fakes.items()
    }

    def run(arrays: Arrays) -> list[Any]:
        tensors = (_to_tensor(arrays[name], fake.device) for name, fake in fakes.items())
        own, named = filled((positional, keywords), tensors)
        return _results_of(module, lambda: module(*own, **named))

    # The model that was traced is gone, so a branch cannot be told from a mere declaration.
    symbols = {name: _symbols_of(fake) for name, fake in fakes.items()}
    _warn_of_ranges(program, symbols, lambda _symbol, _size: True)
    results = [
        node.meta["val"] if isinstance(node, torch.fx.Node) else node
        for node, spec in zip(
            program.graph.output_node().args[0], program.graph_signature.output_specs, strict=True
        )
        if spec.kind == torch.export.graph_signature.OutputKind.USER_OUTPUT
    ]
    with blaming(exporter()), _without_autocast():
        proto = torch.onnx.export(program, dynamo=True, verbose=False).model_proto
    name_ports(
        proto, shapes, output_names(program.call_spec.out_spec.unflatten(results)), exporter()
    )
    given = None if inputs is None else by_name(inputs, list(shapes))
    kept = None if program.example_inputs is None else by_name(program.example_inputs, list(shapes))
    return Export(proto, "PyTorch", exporter(), given, run, kept)


def convert(model: Any, inputs: Any, variants: Variants) -> Export:
    """Export a `torch.nn.Module` for inference, or an `ExportedProgram` as it is."""
    if not hasattr(torch.backends.cudnn, "conv"):
        raise UnsupportedError(f"PyTorch is {torch.__version__}, but 2.9 or later is needed")
    if isinstance(model, torch.export.ExportedProgram):
        return _convert_program(model, inputs)
    return _convert_module(model, inputs, variants)
