"""TensorFlow's SavedModels and functions, through tf2onnx."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnx
import tensorflow as tf
import tf2onnx

from veritune._arguments import Shape, to_text
from veritune._errors import InputError
from veritune._frameworks.examples import (
    Arrays,
    Call,
    Variants,
    by_name,
    completed,
    distinct,
    filled,
    open_dimensions,
    output_names,
    tensors_in,
    to_array,
)
from veritune._frameworks.export import (
    Export,
    blaming,
    gist,
    name_ports,
    trying_inputs,
    warn_of_state,
)

_OPSET = 18  # the newest that tf2onnx supports


@contextmanager
def full_precision() -> Iterator[None]:
    """Turn off TF32."""
    was_enabled = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(was_enabled)


@contextmanager
def _keeping_variables(variables: Iterable[Any]) -> Iterator[None]:
    """Undo what a run assigns to variables."""
    saved = [(variable, np.array(variable.numpy())) for variable in variables]
    try:
        yield
    finally:
        changed = [pair for pair in saved if pair[0].numpy().tobytes() != pair[1].tobytes()]
        for variable, value in changed:
            variable.assign(value)
    if changed:
        warn_of_state(repr(changed[0][0].name))


def exporter() -> str:
    return f"tf2onnx {tf2onnx.__version__} (TensorFlow {tf.__version__})"


def _spec(shape: Shape, dtype: Any, name: str | None = None) -> Any:
    return tf.TensorSpec([n if isinstance(n, int) else None for n in shape], dtype, name)


def _convert_erfc(graph: Any, node: Any, *_: Any) -> None:
    """tf2onnx lacks it, and TensorFlow's GELU is written with it."""
    dtype = tf2onnx.utils.map_onnx_to_numpy_type(graph.get_dtype(node.input[0]))
    one = graph.make_const(tf2onnx.utils.make_name("one"), np.ones((), dtype))
    erf = graph.make_node("Erf", node.input)
    node.type = "Sub"
    graph.replace_inputs(node, [one.output[0], erf.output[0]])


def to_onnx(function: Any, shapes: Mapping[str, Shape], dtypes: Iterable[Any]) -> Any:
    """Convert a function from tensors to a list of tensors. The graph has both in order."""
    specs = [
        _spec(shape, dtype, f"veritune_input_{index}")
        for index, (shape, dtype) in enumerate(zip(shapes.values(), dtypes, strict=True))
    ]
    flat = tf.function(function, autograph=False)
    handlers: dict[str, Any] = {"Erfc": (_convert_erfc, [])}
    proto, _ = tf2onnx.convert.from_function(flat, specs, _OPSET, custom_op_handlers=handlers)
    # tf2onnx takes the constants that a function has captured for inputs.
    captured = {
        inner.name: outer for outer, inner in flat.get_concrete_function(*specs).graph.captures
    }
    for value in [value for value in proto.graph.input if value.name in captured]:
        array = captured[value.name].numpy()
        proto.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), value.name))
        proto.graph.input.remove(value)
    return proto


def _function_of(saved: Any) -> Any:
    signatures = {name: it for name, it in saved.signatures.items() if not name.startswith("_")}
    if "serving_default" in signatures:
        return signatures["serving_default"]
    if len(signatures) == 1:
        return next(iter(signatures.values()))
    if not signatures and callable(saved):
        return saved.__call__
    raise InputError(
        f"the SavedModel has the signatures {sorted(signatures)}, and none is the default: load "
        "it, and pass one of its functions, such as loaded.signatures[NAME]"
    )


def _signed(function: Any) -> Any:
    """The function for its one signature, if it has one."""
    if isinstance(function, tf.types.experimental.ConcreteFunction):
        return function
    restored = getattr(function, "concrete_functions", [])
    if len(restored) == 1:
        return restored[0]
    return None if function.input_signature is None else function.get_concrete_function()


def _frozen(concrete: Any) -> Callable[..., Any]:
    """A TensorFlow 1 signature, whose reference variables cannot be frozen from inside a call."""
    frozen = tf2onnx.tf_loader.convert_variables_to_constants_v2(concrete)
    return lambda *positional, **keywords: tf.nest.pack_sequence_as(
        concrete.structured_outputs, frozen(*tf.nest.flatten((positional, keywords)))
    )


def _load(folder: str) -> Any:
    try:
        return tf.saved_model.load(folder)
    except Exception as error:
        raise InputError(f"TensorFlow cannot load {folder!r}. {gist(error)}") from error


def convert(model: Any, inputs: Any, variants: Variants) -> Export:
    """Export a SavedModel's default signature, or a `tf.function`."""
    if isinstance(model, str | os.PathLike):
        model = _load(os.fspath(model))
    function = _function_of(model) if hasattr(model, "signatures") else model
    with blaming(exporter()):
        concrete = _signed(function)
    # One without a signature is traced anew for each shape, and may then take another branch.
    original = function if concrete is None else concrete
    given: Mapping[str, Any] | None
    if concrete is None:
        call = Call(function, inputs, variants, np.float32)
        arguments = call.arguments
        shapes = call.shapes(variants)
        dtypes = [to_array(tensor).dtype for tensor in call.tensors.values()]
        given = call.tensors if call.is_given else None
        positional, keywords = arguments(map(_spec, shapes.values(), dtypes))
        # A copy takes a trace with open sizes, or the function would use that for all later calls.
        traced = tf.function(function.python_function) if open_dimensions(shapes) else function
        with trying_inputs("TensorFlow", call.is_given):
            concrete = traced.get_concrete_function(*positional, **keywords)
    else:
        signature = concrete.structured_input_signature

        def arguments(tensors: Iterable[Any]) -> Any:
            return filled(signature, iter(tensors))

        specs = [spec for _, spec in tensors_in(signature)]
        names = distinct(to_text(spec.name or "input") for spec in specs)
        dtypes = [spec.dtype for spec in specs]
        given = None if inputs is None else by_name(inputs, names)
        declared = [None if spec.shape.rank is None else tuple(spec.shape) for spec in specs]
        shapes = completed(dict(zip(names, declared, strict=True)), given, variants)

    def flat(version: Callable[..., Any], *tensors: Any) -> list[Any]:
        positional, keywords = arguments(tensors)
        return [tensor for _, tensor in tensors_in(version(*positional, **keywords))]

    # A loaded model's functions hold its variables only weakly.
    def run(*turns: Arrays, _owner: Any = model) -> list[Any]:
        with _keeping_variables(concrete.variables), full_precision():
            return [flat(original, *(tf.constant(it[name]) for name in shapes)) for it in turns][-1]

    with blaming(exporter()):
        is_old = any(node.type == "VariableV2" for node in concrete.graph.get_operations())
        exported = _frozen(concrete) if is_old else concrete
        proto = to_onnx(lambda *tensors: flat(exported, *tensors), shapes, dtypes)
    name_ports(proto, shapes, output_names(concrete.structured_outputs), exporter())
    return Export(proto, "TensorFlow", exporter(), given, run, run_after=run)
