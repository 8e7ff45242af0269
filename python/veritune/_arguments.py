"""Converts what callers pass into what the extension takes. A mistake is an InputError."""

import operator
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

from veritune import _core
from veritune._errors import InputError


class ModelProto(Protocol):
    """An `onnx.ModelProto`, described so that onnx need not be installed."""

    def SerializeToString(self) -> bytes: ...  # noqa: N802


PathLike = str | os.PathLike[str]
Model = PathLike | bytes | ModelProto
Shapes = Mapping[str, Sequence[int]]


def to_path(what: str, value: PathLike) -> Path:
    if not isinstance(value, str | os.PathLike) or "\0" in str(value):
        raise InputError(f"{what} must be a path, not {value!r:.60}")
    return Path(value)


def to_text(value: object) -> str:
    """A name that can cross into C++, which a lone surrogate cannot."""
    return str(value).encode(errors="backslashreplace").decode()


def to_count(what: str, value: int) -> int:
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
    store = None if db is None else to_path("db", db)
    folder = None if reproducers is None else to_path("reproducers", reproducers)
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


def to_variants(shapes: Shapes | Sequence[Shapes] | None) -> list[dict[str, list[int]]]:
    try:
        return [
            {
                to_text(name): [to_count(f"an extent of {name!r}", extent) for extent in shape]
                for name, shape in variant.items()
            }
            for variant in ([shapes] if isinstance(shapes, Mapping) else shapes or [])
        ]
    except (AttributeError, TypeError):
        raise InputError(f"shapes must map input names to shapes, not {shapes!r:.60}") from None


def to_model(model: Model) -> _core.Model:
    if isinstance(model, str | os.PathLike):
        return _core.Model.read(to_path("the model", model))
    if isinstance(model, bytes | bytearray | memoryview):
        return _core.Model.read(bytes(model))
    if hasattr(model, "SerializeToString"):
        return _core.Model.read(model.SerializeToString())
    raise InputError(f"the model must be a path, bytes or a ModelProto, not {type(model).__name__}")


def name_of(model: Model) -> str:
    """For the title of a report."""
    return to_text(Path(model).name) if isinstance(model, str | os.PathLike) else "a model"
