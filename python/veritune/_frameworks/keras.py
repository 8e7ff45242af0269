"""Keras 3 models, through the exporter of their backend."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from importlib.metadata import version
from typing import Any, NamedTuple

import keras
import numpy as np

from veritune._arguments import Shape, to_text
from veritune._errors import InputError, UnsupportedError
from veritune._frameworks.examples import (
    Arrays,
    Call,
    Variants,
    by_name,
    completed,
    distinct,
    example_of,
    filled,
    guessed,
    open_dimensions,
    output_names,
    tensors_in,
)
from veritune._frameworks.export import (
    Export,
    Trace,
    blaming,
    name_ports,
    require,
    warn_of_state,
)
from veritune._frameworks.guards import size_of


class _Signature(NamedTuple):
    shapes: dict[str, Shape]
    dtypes: list[str]
    inputs: Mapping[str, Any] | None
    arguments: Callable[[Iterable[Any]], tuple[tuple[Any, ...], dict[str, Any]]]


def _is_graph(model: Any) -> bool:
    """Whether it is functional or sequential, and so has symbolic inputs."""
    return bool(getattr(model, "inputs", None))


def _layer_name(symbolic: Any) -> str:
    """The name that summary() shows. An unnamed tensor's own is "keras_tensor"."""
    return to_text(symbolic._keras_history.operation.name)


def _declared_signature(model: Any, inputs: Any, variants: Variants) -> _Signature:
    structure = model.inputs[0] if isinstance(model, keras.Sequential) else model.input
    found = list(tensors_in(structure))
    is_keyed = isinstance(structure, Mapping)
    names = distinct(key if is_keyed else _layer_name(tensor) for key, tensor in found)
    given = None if inputs is None else by_name(inputs, names)
    declared = {name: tuple(tensor.shape) for name, (_, tensor) in zip(names, found, strict=True)}
    return _Signature(
        completed(declared, given, variants),
        [tensor.dtype for _, tensor in found],
        given,
        lambda tensors: ((filled(structure, iter(tensors)),), {}),
    )


def _called_signature(model: Any, inputs: Any, variants: Variants) -> _Signature:
    """A subclass declares nothing, but a lone input's shape is known from its first call."""
    shape = (model.get_build_config() or {}).get("input_shape")
    if inputs is None and not variants and shape and isinstance(shape[-1], int):
        variants = [{next(iter(inspect.signature(model.call).parameters)): (None, *shape[1:])}]
    call = Call(model.call, inputs, variants, model.variable_dtype)
    dtypes = [example_of(it, model.variable_dtype).dtype.name for it in call.tensors.values()]
    given = call.tensors if call.is_given else None
    return _Signature(call.shapes(variants), dtypes, given, call.arguments)


def _output_names(model: Any, result: Any) -> list[str]:
    """A dict's keys, else the names of the last layers."""
    if isinstance(model, keras.Sequential) and len(list(tensors_in(result))) == 1:
        return [to_text(model.layers[-1].name)]
    if isinstance(result, Mapping) or not hasattr(model, "output_names"):
        return output_names(result)
    # Keras lists its outputs by sorted keys, so only its place tells which tensor is which.
    symbolic = dict(tensors_in(keras.tree.pack_sequence_as(result, model.outputs)))
    return [_layer_name(symbolic[place]) for place, _ in tensors_in(result)]


def _tensors_to_trace(signature: _Signature) -> list[Any]:
    """In the caller's shapes. An image or a sequence of any size must not be too small."""
    tensors = []
    for (name, shape), dtype in zip(signature.shapes.items(), signature.dtypes, strict=True):
        given = np.shape((signature.inputs or {}).get(name, ()))
        guess = given if len(given) == len(shape) else guessed(shape, 256)
        sizes = [n if isinstance(n, int) else guess[axis] for axis, n in enumerate(shape)]
        tensors.append(keras.ops.ones(sizes, dtype))
    return tensors


_Function = Callable[..., list[Any]]
_Converted = tuple[Any, list[Trace]]


class _Backend(NamedTuple):
    exporter: str
    # The function leaves the names of its results in the list.
    to_onnx: Callable[[_Function, _Signature, list[str]], _Converted]
    full_precision: Callable[[], AbstractContextManager[None]]


def _trace_of_jax(shapes: Mapping[str, Shape]) -> Trace:
    """JAX takes a symbolic size to be at least 1, and was told that the batches are equal."""
    axes = [axis for dimension in open_dimensions(shapes) for axis in dimension]
    batches = [size_of(name, axis) for name, axis in axes if axis == 0]
    guards = [f"{size_of(*axis)} >= 1" for axis in axes]
    guards += [f"{batch} == {batches[0]}" for batch in batches[1:]]
    return Trace({name: guessed(shape) for name, shape in shapes.items()}, guards)


def _backend_of(model: Any, variants: Variants) -> _Backend:
    name = keras.backend.backend()
    if name == "tensorflow":
        require("keras", "tf2onnx")
        from veritune._frameworks import tensorflow

        # Model.export calls tf2onnx too, but fails on GELU, and makes inputs of constants.
        def through_tensorflow(
            flat: _Function, signature: _Signature, names: list[str]
        ) -> _Converted:
            proto = tensorflow.to_onnx(flat, signature.shapes, signature.dtypes)
            name_ports(proto, signature.shapes, names, tensorflow.exporter())
            return proto, []

        return _Backend(tensorflow.exporter(), through_tensorflow, tensorflow.full_precision)
    if name == "torch":
        require("torch", "onnxscript")
        from veritune._frameworks import pytorch

        # Model.export traces at size 1, and with open sizes uses the retired TorchScript.
        def through_torch(flat: _Function, signature: _Signature, names: list[str]) -> _Converted:
            tensors = _tensors_to_trace(signature)
            return pytorch.to_onnx(model, flat, tensors, signature.shapes, variants, names)

        return _Backend(pytorch.exporter(), through_torch, pytorch.full_precision)
    if name == "jax":
        jax, jax2onnx = require("keras-jax", "jax", "jax2onnx")
        exporter = f"jax2onnx {version('jax2onnx')} (JAX {jax.__version__})"

        def through_jax(flat: _Function, signature: _Signature, names: list[str]) -> _Converted:
            specs = []
            for index, shape in enumerate(signature.shapes.values()):
                # JAX needs to know that sizes are equal, and Keras's inputs share their batch.
                symbols = [
                    f"size_{index}_{axis}" if axis else "batch" for axis in range(len(shape))
                ]
                sizes = [
                    n if isinstance(n, int) else it for n, it in zip(shape, symbols, strict=True)
                ]
                specs.append(jax.ShapeDtypeStruct(tuple(sizes), np.dtype(signature.dtypes[index])))
            proto = jax2onnx.to_onnx(flat, specs)
            name_ports(proto, signature.shapes, names, exporter)
            return proto, [_trace_of_jax(signature.shapes)]

        return _Backend(exporter, through_jax, lambda: jax.default_matmul_precision("highest"))
    raise UnsupportedError(f"Keras's backend {name} has no exporter: set KERAS_BACKEND to another")


def convert(model: Any, inputs: Any, variants: Variants) -> Export:
    """Export a built model for inference."""
    backend = _backend_of(model, variants)
    exporter = f"Keras {keras.__version__} with {backend.exporter}"
    if not model.built:
        raise InputError("the model has no weights yet: build it, or call it once")
    read = _declared_signature if _is_graph(model) else _called_signature
    signature = read(model, inputs, variants)
    names: list[str] = []
    assigned: set[int] = set()

    def in_turns(*turns: Iterable[Any]) -> list[Any]:
        # The scope catches assignments, such as to a recurrent layer's state.
        with keras.StatelessScope() as scope:
            for positional, keywords in map(signature.arguments, turns):
                result = model(*positional, **keywords | {"training": False})
        assigned.update(scope.state_mapping.keys())
        names[:] = _output_names(model, result)
        return [tensor for _, tensor in tensors_in(result)]

    def flat(*tensors: Any) -> list[Any]:
        return in_turns(tensors)

    def tensors_of(arrays: Arrays) -> list[Any]:
        return [keras.ops.convert_to_tensor(arrays[name]) for name in signature.shapes]

    def run(*turns: Arrays) -> list[Any]:
        with backend.full_precision():
            return in_turns(*map(tensors_of, turns))

    with blaming(exporter):
        proto, traces = backend.to_onnx(flat, signature, names)
    if assigned:
        warn_of_state("some of its variables")
    return Export(proto, "Keras", exporter, signature.inputs, run, traces=traces, run_after=run)
