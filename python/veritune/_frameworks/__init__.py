"""Opens a model of any kind. A framework's is exported to ONNX, and compared with the original.

A framework's file here is imported only once one of its models is met.
"""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from veritune import _core
from veritune._arguments import (
    Examples,
    Model,
    Ranges,
    Shapes,
    to_model,
    to_path,
    to_shapes,
    to_variants,
)
from veritune._errors import ExportError, InputError, UnsupportedError
from veritune._frameworks.comparison import compare
from veritune._frameworks.examples import Variants, by_name, to_array
from veritune._frameworks.export import Export, require
from veritune._frameworks.traces import add_refusals
from veritune._ports import Bits, to_bits, to_ports


class Source(NamedTuple):
    """A model with the inputs and shapes that came with it, as the extension takes them."""

    model: _core.Model
    inputs: Bits | None
    variants: list[Ranges]
    has_state: bool = False  # then `model` is right for a first run only
    export: Export | None = None


def _is_instance(model: object, package: str, *classes: str) -> bool:
    """A package that has not been imported cannot have made the model."""
    kinds = (getattr(sys.modules.get(package), name, None) for name in classes)
    return any(isinstance(kind, type) and isinstance(model, kind) for kind in kinds)


def _is_saved_model(model: object) -> bool:
    if isinstance(model, str | os.PathLike):
        return os.path.isfile(Path(model, "saved_model.pb"))  # noqa: PTH113, which never raises
    return "tensorflow" in sys.modules and isinstance(getattr(model, "signatures", None), Mapping)


def _exported(model: Any, inputs: Any, shapes: Any) -> tuple[Export, Variants] | None:
    # On its PyTorch backend, a Keras model is a torch.nn.Module too.
    if _is_instance(model, "keras", "Model"):
        require("keras", "onnx")
        from veritune._frameworks.keras import convert
    elif _is_instance(model, "torch.nn", "Module") or _is_instance(
        model, "torch.export", "ExportedProgram"
    ):
        require("torch", "onnxscript")
        from veritune._frameworks.pytorch import convert
    elif _is_saved_model(model) or _is_instance(
        model, "tensorflow.python.types.core", "PolymorphicFunction", "ConcreteFunction"
    ):
        require("tensorflow", "tensorflow", "tf2onnx")
        from veritune._frameworks.tensorflow import convert
    else:
        return None
    variants = [
        {name: tuple(None if isinstance(n, range) else n for n in own) for name, own in it.items()}
        for it in to_shapes(shapes)
    ]
    return convert(model, inputs, variants), variants


def _read_export(export: Export) -> _core.Model:
    try:
        content = export.proto.SerializeToString()
    except Exception as error:  # of which kind depends on protobuf's version
        raise UnsupportedError(
            f"the exported model cannot be serialised ({error}). If it is over 2 GB, export it to "
            "an ONNX file with external data, and pass that."
        ) from error
    try:
        return _core.Model.read(content)
    except InputError as error:
        raise ExportError(f"{export.exporter} made an invalid graph: {error}") from error


def _read_files(model: Any) -> _core.Model:
    """ONNX, a graph's text form, or MXNet's files, which no framework is left to compare with."""
    is_pair = isinstance(model, tuple | list) and len(model) == 2
    if is_pair or (isinstance(model, str | os.PathLike) and str(model).endswith("-symbol.json")):
        paths = [to_path("each of MXNet's files", it) for it in (model if is_pair else [model])]
        require("mxnet", "onnx")
        from veritune._frameworks.mxnet import to_onnx

        return to_model(to_onnx(*paths))
    return to_model(model)


def _bits(model: _core.Model, inputs: Any) -> Bits | None:
    if inputs is None:
        return None
    ports = to_ports(model.inputs)
    named = by_name(inputs, [port.name for port in ports if not port.is_optional])
    plain = {key: to_array(it) if hasattr(it, "detach") else it for key, it in named.items()}
    return to_bits(plain, ports)


def coded_inputs(model: _core.Model, inputs: Any) -> dict[str, Any]:
    """Those that hold strings or narrow numbers."""
    ports = to_ports(model.inputs)
    coded = {port.name for port in ports if port.coding}
    named = by_name(inputs, [it.name for it in ports if not it.is_optional]) if coded else {}
    return {name: value for name, value in named.items() if name in coded}


def read_source(model: Model, inputs: Examples, shapes: Shapes | Sequence[Shapes] | None) -> Source:
    """Read or export a model, and put `inputs` under its names."""
    exported = _exported(model, inputs, shapes)
    if exported is None:
        native = _read_files(model)
        return Source(native, _bits(native, inputs), [])
    export, variants = exported
    native = _read_export(export)
    findings = compare(export, native, variants)
    if findings.refusals:
        add_refusals(export.proto.graph, findings.refusals)
        native = _read_export(export)
    # Names and None have done their work, and leave nothing to compile yet.
    bounded = [
        variant
        for variant in to_shapes(shapes)
        if all(isinstance(n, int | range) for shape in variant.values() for n in shape)
    ]
    return Source(
        native, _bits(native, export.inputs), to_variants(bounded), findings.has_state, export
    )


def open_model(model: Model, inputs: Examples, shapes: Shapes | Sequence[Shapes] | None) -> Source:
    """As `read_source`, for a model that is to run many times."""
    source = read_source(model, inputs, shapes)
    if source.has_state:
        raise UnsupportedError(
            "the model's outputs depend on its earlier runs, and a compiled model keeps no state: "
            "make the state an input and an output"
        )
    return source if source.export else source._replace(variants=to_variants(shapes))


def open_with_inputs(model: Model, inputs: Examples) -> tuple[_core.Model, Bits]:
    """As `open_model`, for the functions that evaluate a model once, on these inputs."""
    if inputs is None:
        raise InputError("the inputs must be a dict of arrays, not None")
    source = read_source(model, inputs, None)
    return source.model, source.inputs or {}
