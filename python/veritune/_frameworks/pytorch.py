"""PyTorch's modules and exported programs, through `torch.onnx.export`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from veritune._arguments import Shape
from veritune._errors import ExportError, InputError, UnsupportedError
from veritune._frameworks.examples import (
    Arrays,
    Call,
    Sizes,
    Variants,
    above_one,
    at_one,
    by_name,
    choices_of,
    distinct,
    example_of,
    filled,
    open_dimensions,
    output_names,
    resized,
    sizes_for,
    tensors_in,
    to_array,
)
from veritune._frameworks.export import (
    Export,
    Trace,
    blaming,
    name_ports,
    require,
    require_fit,
    trying_inputs,
    warn_of_state,
)
from veritune._frameworks.pytorch_attention import TRANSLATIONS
from veritune._frameworks.pytorch_guards import (
    GuardingSqueezes,
    guards_of_module,
    guards_of_program,
    input_values,
)
from veritune._frameworks.pytorch_state import restoring
from veritune._frameworks.traces import add_branch, trace_for


def _restore_precision(backend: Any, precision: str) -> None:
    backend.fp32_precision = "none"  # inherited, as it most likely was
    if backend.fp32_precision != precision:
        backend.fp32_precision = precision


@contextmanager
def _plainly() -> Iterator[None]:
    """Turn off autocast, and the fast path of nn.MultiheadAttention and nn.TransformerEncoder.

    That path cannot be exported, and where all is masked it departs from their definition.
    """
    with ExitStack() as stack:
        attention = torch.backends.mha
        stack.callback(attention.set_fastpath_enabled, attention.get_fastpath_enabled())
        attention.set_fastpath_enabled(False)
        for device in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
            stack.enter_context(torch.autocast(device, enabled=False))
        yield


@contextmanager
def full_precision() -> Iterator[None]:
    """Turn off TF32, bfloat16 products, autocast and attention's fast path."""
    cudnn, mkldnn = torch.backends.cudnn, torch.backends.mkldnn
    backends = [torch.backends.cuda.matmul, cudnn.conv, cudnn.rnn]
    with ExitStack() as stack:
        for backend in (*backends, mkldnn.matmul, mkldnn.conv, mkldnn.rnn):
            if backend.fp32_precision not in ("none", "ieee"):
                stack.callback(_restore_precision, backend, backend.fp32_precision)
                backend.fp32_precision = "ieee"
        with _plainly():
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
        with GuardingSqueezes():
            return self.function(*tensors)


def _resized(tensor: Any, sizes: Sequence[int]) -> Any:
    return _to_tensor(resized(to_array(tensor), sizes), tensor.device)


def _exported(model: Any, *arguments: Any, **options: Any) -> Any:
    return torch.onnx.export(
        model,
        arguments,
        dynamo=True,
        verbose=False,
        custom_translation_table=TRANSLATIONS,
        **options,
    )


def to_onnx(
    model: Any,
    function: Callable[..., list[Any]],
    tensors: list[Any],
    shapes: Mapping[str, Shape],
    variants: Variants,
    outputs: list[str],
) -> tuple[Any, list[Trace]]:
    """Convert a function that calls `model`, and that leaves its results' names in `outputs`.

    It is traced again for those of the `variants`, and of the sizes of 1, that no trace holds for.
    """
    dimensions = open_dimensions(shapes)
    example = {name: tuple(it.shape) for name, it in zip(shapes, tensors, strict=True)}

    def tensors_at(sizes: Sizes) -> list[Any]:
        return list(map(_resized, tensors, sizes.values()))

    def runs_at(sizes: Sizes) -> bool:
        with suppress(Exception), restoring(model):
            function(*tensors_at(sizes))
            return True
        return False

    def traced_at(sizes: Sizes, kind: Any) -> tuple[Any, Trace]:
        # torch.export takes a size of 0 or 1 for a constant.
        open_axes = [
            {i: kind for i, n in enumerate(shape) if not isinstance(n, int) and sizes[name][i] > 1}
            for name, shape in shapes.items()
        ]
        with blaming(exporter()), restoring(model):
            program = _exported(
                _Flat(model, function),
                tensors_at(sizes),
                dynamic_shapes=(open_axes,) if any(open_axes) else None,
            )
            proto = program.model_proto
        return proto, Trace(sizes, guards_of_module(program.exported_program, shapes))

    with _evaluating(model), _plainly():
        general = above_one(example, dimensions)
        proto, first = traced_at(general, torch.export.Dim.DYNAMIC)
        name_ports(proto, shapes, outputs, exporter())
        traces, names = [first], list(outputs)
        for variant in variants:
            require_fit(variant, shapes)
        asked = [example, *(sizes_for(variant, example) for variant in variants)]
        for sizes in [*(at_one(general, chosen) for chosen in choices_of(dimensions)), *asked]:
            if trace_for(traces, sizes) or not runs_at(sizes):
                continue
            try:
                other, trace = traced_at(sizes, torch.export.Dim.AUTO)
                if outputs != names:
                    raise InputError(f"the model returns {names}, but for {sizes} {outputs}")
                name_ports(other, sizes, names, exporter())
                add_branch(proto.graph, other.graph, trace)
            except (ExportError, InputError, UnsupportedError):
                if sizes in asked:
                    raise
            else:
                traces.append(trace)
    return proto, traces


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

    def run(*turns: Arrays) -> list[Any]:
        with _evaluating(model):
            return _results_of(model, lambda: [flat(*tensors_of(it)) for it in turns][-1])

    example = {name: example_of(tensor, dtype) for name, tensor in call.tensors.items()}
    with trying_inputs("PyTorch", call.is_given):
        if not run(example):
            raise InputError("the model returns no tensor")
    proto, traces = to_onnx(model, flat, tensors_of(example), shapes, variants, names)
    given = call.tensors if call.is_given else None
    return Export(proto, "PyTorch", exporter(), given, run, traces=traces, run_after=run)


def _traced_size(extent: Any) -> int:
    return extent if isinstance(extent, int) else int(extent.node.hint or 2)


def _convert_program(program: Any, inputs: Any) -> Export:
    module = program.module()
    leaves = input_values(program)
    if any(isinstance(leaf, torch.SymInt) for leaf in leaves):
        raise UnsupportedError("the program takes an integer that may vary: make it a tensor")
    positional, keywords = program.call_spec.in_spec.unflatten(leaves)
    parameters = program.module_call_graph[0].signature.forward_arg_names or distinct(
        ["input"] * len(positional)
    )
    arguments = dict(zip(parameters, positional, strict=False)) | keywords
    found = list(tensors_in(arguments))
    fakes = dict(zip(distinct(name for name, _ in found), [it for _, it in found], strict=True))
    shapes = {
        name: tuple(n if isinstance(n, int) else None for n in fake.shape)
        for name, fake in fakes.items()
    }

    def call(arrays: Arrays) -> Any:
        tensors = (_to_tensor(arrays[name], fake.device) for name, fake in fakes.items())
        own, named = filled((positional, keywords), tensors)
        return module(*own, **named)

    def run(*turns: Arrays) -> list[Any]:
        return _results_of(module, lambda: list(map(call, turns))[-1])

    results = [
        node.meta["val"] if isinstance(node, torch.fx.Node) else node
        for node, spec in zip(
            program.graph.output_node().args[0], program.graph_signature.output_specs, strict=True
        )
        if spec.kind == torch.export.graph_signature.OutputKind.USER_OUTPUT
    ]
    with blaming(exporter()), _plainly():
        proto = _exported(program).model_proto
    name_ports(
        proto, shapes, output_names(program.call_spec.out_spec.unflatten(results)), exporter()
    )
    given = None if inputs is None else by_name(inputs, list(shapes))
    kept = None if program.example_inputs is None else by_name(program.example_inputs, list(shapes))
    sizes = {name: tuple(map(_traced_size, fake.shape)) for name, fake in fakes.items()}
    traces = [Trace(sizes, guards_of_program(program, arguments, fakes))]
    return Export(proto, "PyTorch", exporter(), given, run, kept, traces, run)


def convert(model: Any, inputs: Any, variants: Variants) -> Export:
    """Export a `torch.nn.Module` for inference, or an `ExportedProgram` as it is."""
    if not hasattr(torch.backends.cudnn, "conv"):
        raise UnsupportedError(f"PyTorch is {torch.__version__}, but 2.9 or later is needed")
    if isinstance(model, torch.export.ExportedProgram):
        return _convert_program(model, inputs)
    return _convert_module(model, inputs, variants)
