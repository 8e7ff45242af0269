"""Keras 3 models, through the exporter that Keras uses for its backend."""

import inspect
import tempfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

import keras
import onnx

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
    output_names,
    tensors_in,
)
from veritune._frameworks.export import (
    Export,
    blaming,
    keeping_variables,
    name_ports,
    require,
)


class _Signature(NamedTuple):
    shapes: dict[str, Shape]
    dtypes: list[str]
    inputs: Mapping[str, Any] | None
    arguments: Callable[[Iterable[Any]], tuple[tuple[Any, ...], dict[str, Any]]]


def _is_graph(model: Any) -> bool:
    """Whether it is functional or sequential, and so has symbolic inputs."""
    return bool(getattr(model, "inputs", None))


def _declared_signature(model: Any, inputs: Any, variants: Variants) -> _Signature:
    structure = model.inputs[0] if isinstance(model, keras.Sequential) else model.input
    found = list(tensors_in(structure))
    is_keyed = isinstance(structure, Mapping)
    names = distinct(key if is_keyed else to_text(tensor.name) for key, tensor in found)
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
    return [to_text(name) for name in model.output_names]


def _export(model: Any, flat: Callable[..., list[Any]], signature: _Signature) -> Any:
    """`Model.export`, of a wrapper whose inputs and outputs have a known order."""

    class Flat(keras.Model):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__(autocast=False)
            self.model = model
            self.built = True

        def call(self, tensors: list[Any]) -> list[Any]:
            return flat(*tensors)

    specs = [
        keras.InputSpec(dtype, [n if isinstance(n, int) else None for n in shape])
        for shape, dtype in zip(signature.shapes.values(), signature.dtypes, strict=True)
    ]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        Flat().export(str(path), format="onnx", verbose=False, input_signature=[specs])
        return onnx.load(path)


class _Backend(NamedTuple):
    exporter: str
    to_onnx: Callable[[Callable[..., list[Any]], _Signature], Any]
    full_precision: Callable[[], AbstractContextManager[None]]


def _backend_of(model: Any) -> _Backend:
    name = keras.backend.backend()
    if name == "tensorflow":
        require("keras", "tf2onnx")
        from veritune._frameworks import tensorflow

        # Model.export calls tf2onnx too, but leaves captured constants as inputs.
        return _Backend(
            tensorflow.exporter(),
            lambda flat, signature: tensorflow.to_onnx(flat, signature.shapes, signature.dtypes),
            tensorflow.full_precision,
        )
    if name == "torch":
        from veritune._frameworks import pytorch

        def through_torch(flat: Callable[..., list[Any]], signature: _Signature) -> Any:
            with pytorch.evaluating(model):
                return _export(model, flat, signature)

        return _Backend(pytorch.exporter(), through_torch, pytorch.full_precision)
    raise UnsupportedError(
        f"Keras's backend is {name}: set KERAS_BACKEND to tensorflow or torch, or pass the file "
        "that model.export(path, format='onnx') writes"
    )


def convert(model: Any, inputs: Any, variants: Variants) -> Export:
    """Export a built model for inference."""
    backend = _backend_of(model)
    exporter = f"Keras {keras.__version__} with {backend.exporter}"
    if not model.built:
        raise InputError("the model has no weights yet: build it, or call it once")
    read = _declared_signature if _is_graph(model) else _called_signature
    signature = read(model, inputs, variants)
    names: list[str] = []

    def flat(*tensors: Any) -> list[Any]:
        positional, keywords = signature.arguments(tensors)
        result = model(*positional, **keywords | {"training": False})
        names[:] = _output_names(model, result)
        return [tensor for _, tensor in tensors_in(result)]

    def run(arrays: Arrays) -> list[Any]:
        with keeping_variables(model.non_trainable_variables), backend.full_precision():
            return flat(*(keras.ops.convert_to_tensor(arrays[name]) for name in signature.shapes))

    with blaming(exporter), keeping_variables(model.non_trainable_variables):
        proto = backend.to_onnx(flat, signature)
    name_ports(proto, signature.shapes, names, exporter)
    return Export(proto, "Keras", exporter, signature.inputs, run)
