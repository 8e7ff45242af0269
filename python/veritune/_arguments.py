"""Converts what callers pass into what the extension takes. A mistake is an InputError."""

import operator
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from veritune import _core
from veritune._errors import InputError


@runtime_checkable
class ModelProto(Protocol):
    """An `onnx.ModelProto`, described so that onnx need not be installed."""

    def SerializeToString(self) -> bytes: ...  # noqa: N802


class ExportedProgram(Protocol):
    """A `torch.export.ExportedProgram`."""

    @property
    def graph_signature(self) -> Any: ...


class SavedModel(Protocol):
    """What `tf.saved_model.load` returns."""

    @property
    def signatures(self) -> Any: ...


PathLike = str | os.PathLike[str]
# PyTorch's modules, Keras's models and TensorFlow's functions are callable. A pair is MXNet's.
FrameworkModel = Callable[..., Any] | ExportedProgram | SavedModel | tuple[PathLike, PathLike]
Model = PathLike | bytes | ModelProto | FrameworkModel | _core.Model
# Arrays or a framework's tensors: a dict by name, a tuple in order, or a lone one.
Examples = Any
Extent = int | range | str | None
Shape = tuple[int | str | None, ...]
Shapes = Mapping[str, Sequence[Extent]]
Ranges = dict[str, list[tuple[int, int]]]


def to_path(what: str, value: PathLike) -> Path:
    if not isinstance(value, str | os.PathLike) or "\0" in str(value):
        raise InputError(f"{what} must be a path, not {value!r:.60}")
    return Path(value)


def to_absolute_path(what: str, value: PathLike) -> Path:
    """For a path that is used later, when the working directory may be another."""
    try:
        return to_path(what, value).absolute()
    except FileNotFoundError:
        raise InputError(f"{what} is relative to a working directory that is gone") from None


def to_text(value: object) -> str:
    """A name that can cross into C++, which a lone surrogate cannot."""
    return str(value).encode(errors="backslashreplace").decode()


def to_count(what: str, value: Any) -> int:
    try:
        count = operator.index(value)
    except TypeError:
        raise InputError(f"{what} must be a whole number, not {value!r:.60}") from None
    if not 0 <= count < 2**63:
        raise InputError(f"{what} is {count}, which is out of range")
    return count


def to_threads(threads: int | None) -> int:
    return 0 if threads is None else to_count("threads", threads)


def to_options(
    target: str,
    threads: int | None,
    db: PathLike | None,
    strict: bool,
    device: str | None,
    reproducers: PathLike | None,
    winograd: bool = True,
    reproducible: bool = False,
    triple: str | None = None,
    cpu: str | None = None,
) -> _core.Options:
    store = None if db is None else to_absolute_path("db", db)
    folder = None if reproducers is None else to_absolute_path("reproducers", reproducers)
    name = None if device is None else to_text(device)
    return _core.Options(
        to_text(target),
        to_threads(threads),
        store,
        bool(strict),
        name,
        folder,
        bool(winograd),
        bool(reproducible),
        to_text(triple or ""),
        to_text(cpu or ""),
        to_text(sys.executable),
    )


def to_shapes(shapes: Shapes | Sequence[Shapes] | None) -> list[dict[str, tuple[Extent, ...]]]:
    """A dict for each variant. An open dimension is a range, its name, or None."""

    def to_extent(name: str, extent: Extent) -> Extent:
        if isinstance(extent, range):
            if not extent or extent.step != 1:
                raise InputError(f"an extent of {name!r} is {extent}, but must rise in steps of 1")
            return extent
        if isinstance(extent, str):
            return to_text(extent)
        return None if extent is None else to_count(f"an extent of {name!r}", extent)

    try:
        return [
            {
                to_text(name): tuple(to_extent(name, extent) for extent in shape)
                for name, shape in variant.items()
            }
            for variant in ([shapes] if isinstance(shapes, Mapping) else shapes or [])
        ]
    except (AttributeError, TypeError):
        raise InputError(f"shapes must map input names to shapes, not {shapes!r:.60}") from None


def to_variants(shapes: Shapes | Sequence[Shapes] | None) -> list[Ranges]:
    """As `to_shapes`, with the two ends of each extent. Only a range may be open."""

    def ends(name: str, extent: Any) -> tuple[int, int]:
        low, high = (extent[0], extent[-1]) if isinstance(extent, range) else (extent, extent)
        return to_count(f"an extent of {name!r}", low), to_count(f"an extent of {name!r}", high)

    return [
        {name: [ends(name, extent) for extent in shape] for name, shape in variant.items()}
        for variant in to_shapes(shapes)
    ]


def to_model(model: Model) -> _core.Model:
    if isinstance(model, _core.Model):
        return model
    if isinstance(model, str | os.PathLike):
        return _core.Model.read(to_path("the model", model))
    if isinstance(model, bytes | bytearray | memoryview):
        return _core.Model.read(bytes(model))
    if isinstance(model, ModelProto):
        return _core.Model.read(model.SerializeToString())
    raise InputError(
        "the model must be a path, bytes, a ModelProto, or a model of PyTorch, Keras or "
        f"TensorFlow, not {type(model).__name__}"
    )


def name_of(model: Model) -> str:
    """For the title of a report."""
    if isinstance(model, str | os.PathLike):
        return to_text(Path(model).name)
    return (
        to_text(getattr(model, "__name__", type(model).__name__)) if callable(model) else "a model"
    )
