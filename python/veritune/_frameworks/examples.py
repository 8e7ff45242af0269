"""Example inputs and shapes as callers give them, and the tensors inside nested values."""

import dataclasses
import inspect
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from veritune._arguments import Shape, to_text
from veritune._errors import InputError, UnsupportedError

Arrays = dict[str, NDArray[Any]]
Variants = Sequence[Mapping[str, Shape]]
Sizes = dict[str, tuple[int, ...]]  # shapes with nothing open
Axes = list[tuple[str, int]]  # each with its input's name


def is_tensor(value: object) -> bool:
    return hasattr(value, "shape") and hasattr(value, "dtype")


def to_array(tensor: Any) -> NDArray[Any]:
    """A framework's tensor may live on a GPU, or be part of a graph of gradients."""
    if "complex" in str(getattr(tensor, "dtype", "")):
        raise UnsupportedError("complex inputs and outputs are not supported: use pairs of reals")
    if not hasattr(tensor, "detach"):
        return np.asarray(tensor)
    tensor = tensor.detach().cpu()
    if str(tensor.dtype).endswith("bfloat16"):
        import ml_dtypes

        return np.asarray(tensor.float()).astype(ml_dtypes.bfloat16)
    return np.asarray(tensor)


def _children(value: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(value, Mapping):
        return value.items()
    if isinstance(value, list | tuple):
        return zip(getattr(value, "_fields", range(len(value))), value, strict=True)
    if dataclasses.is_dataclass(value):
        return [(field.name, getattr(value, field.name)) for field in dataclasses.fields(value)]
    return []


def tensors_in(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """The tensors of a nested value in order, each named by the keys that lead to it."""
    if is_tensor(value):
        yield to_text(name), value
        return
    for key, child in _children(value):
        yield from tensors_in(child, f"{name}_{key}" if name else str(key))


def filled(value: Any, tensors: Iterator[Any]) -> Any:
    """A copy of a nested value, with the next of `tensors` in the place of each of its own."""
    if is_tensor(value):
        return next(tensors)
    children = {key: filled(child, tensors) for key, child in _children(value)}
    if not children:
        return value
    if isinstance(value, Mapping):
        return children
    if hasattr(value, "_fields") or dataclasses.is_dataclass(value):
        return value.__class__(**children)
    return tuple(children.values()) if isinstance(value, tuple) else list(children.values())


def distinct(names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """The names, with a number added to each that is taken or has come before."""
    used, result = set(taken), []
    for name in names:
        unique, number = name, 0
        while unique in used:
            number += 1
            unique = f"{name}_{number}"
        used.add(unique)
        result.append(unique)
    return result


def output_names(result: Any) -> list[str]:
    """A result's keys or fields; else "output", or "output_0" and so on."""
    has_names = not is_tensor(result) and all(isinstance(key, str) for key, _ in _children(result))
    return [name for name, _ in tensors_in(result, "" if has_names else "output")]


def by_name(inputs: Any, names: Sequence[str]) -> Mapping[str, Any]:
    """From a dict, from a tuple or list of tensors in order, or from a lone tensor."""
    if isinstance(inputs, Mapping):
        return inputs
    tensors = [tensor for _, tensor in tensors_in(inputs)]
    if len(tensors) != len(names):
        raise InputError(
            f"the inputs must be a dict with the keys {list(names)}, or an array for each in order"
        )
    return dict(zip(names, tensors, strict=True))


def guessed(shape: Shape, extent: int = 32) -> tuple[int, ...]:
    """A shape to try: an open batch is 1, and any other open dimension `extent`."""
    return tuple(n if isinstance(n, int) else extent if i else 1 for i, n in enumerate(shape))


def sizes_for(variant: Mapping[str, Shape], example: Sizes) -> Sizes:
    """The variant's extents, and the example's where it leaves them open."""
    return {
        name: tuple(
            a if isinstance(a, int) else b
            for a, b in zip(variant.get(name, shape), shape, strict=True)
        )
        for name, shape in example.items()
    }


def open_dimensions(declared: Mapping[str, Shape]) -> list[Axes]:
    """The open axes, grouped by their name, or else by their position."""
    groups: dict[int | str, Axes] = {}
    for name, shape in declared.items():
        for axis, extent in enumerate(shape):
            if not isinstance(extent, int):
                groups.setdefault(extent or axis, []).append((name, axis))
    return list(groups.values())


def choices_of(dimensions: list[Axes]) -> Iterator[tuple[Axes, ...]]:
    """Each dimension alone, each pair, and then all together."""
    for count in sorted({1, 2, len(dimensions)} - {0}):
        yield from itertools.combinations(dimensions, count)


def _changed(sizes: Sizes, dimensions: Iterable[Axes], change: Callable[[int], int]) -> Sizes:
    axes = set(itertools.chain(*dimensions))
    return {
        name: tuple(change(n) if (name, axis) in axes else n for axis, n in enumerate(shape))
        for name, shape in sizes.items()
    }


def at_one(sizes: Sizes, dimensions: Iterable[Axes]) -> Sizes:
    return _changed(sizes, dimensions, lambda _: 1)


def above_one(sizes: Sizes, dimensions: Iterable[Axes]) -> Sizes:
    return _changed(sizes, dimensions, lambda n: max(n, 2))


class Call:
    """A call of a Python function on example inputs, whose tensors can be exchanged.

    A tuple holds positional arguments and a dict keywords. Without either, `shapes` names the
    arguments, which are then of `dtype`. Whatever is not a tensor becomes a constant.
    """

    def __init__(
        self, function: Callable[..., Any], inputs: Any, variants: Variants, dtype: DTypeLike
    ) -> None:
        signature = inspect.signature(function)
        parameters = list(signature.parameters.values())
        self.is_given = inputs is not None
        if inputs is None and variants:
            inputs = {name: np.zeros(guessed(shape), dtype) for name, shape in variants[0].items()}
        if isinstance(inputs, list) and len(parameters) > 1 and _is_required(parameters[1]):
            inputs = tuple(inputs)
        names = [parameter.name for parameter in parameters]
        try:
            if isinstance(inputs, Mapping):
                signature.bind_partial(**inputs)  # names a wrong key before a missing one
                self._bound = signature.bind(**inputs)
            elif inputs is None:
                self._bound = signature.bind()
            else:
                self._bound = signature.bind(*(inputs if isinstance(inputs, tuple) else [inputs]))
        except TypeError as error:
            if inputs is None:
                raise InputError(
                    f"the model does not know its shapes: pass inputs= or shapes= for {names}"
                ) from None
            raise InputError(f"the model takes {names}: {error}") from None
        found: list[tuple[str, Any]] = []
        for name, value in self._bound.arguments.items():
            is_keywords = signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD
            found += tensors_in(value, "" if is_keywords else name)
        self.tensors = dict(
            zip(distinct(name for name, _ in found), [tensor for _, tensor in found], strict=True)
        )

    def arguments(self, tensors: Iterable[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The positional and keyword arguments, with other tensors."""
        values = filled(dict(self._bound.arguments), iter(tensors))
        bound = inspect.BoundArguments(self._bound.signature, values)
        return bound.args, bound.kwargs

    def shapes(self, variants: Variants) -> dict[str, Shape]:
        """Each tensor's shape, open where `variants` say so or have other extents."""
        shapes: dict[str, Shape] = {name: tuple(it.shape) for name, it in self.tensors.items()}
        for variant in variants:
            for name, shape in variant.items():
                if name not in shapes:
                    raise InputError(f"unknown input {name!r}; the model takes {list(shapes)}")
                if len(shape) != len(shapes[name]):
                    raise InputError(f"input {name!r} cannot be both {shapes[name]} and {shape}")
                shapes[name] = tuple(map(_merged, shapes[name], shape))
        return shapes


def _is_required(parameter: inspect.Parameter) -> bool:
    return (
        parameter.kind is parameter.POSITIONAL_OR_KEYWORD and parameter.default is parameter.empty
    )


def _merged(first: int | str | None, second: int | str | None) -> int | str | None:
    if isinstance(first, str) or first == second:
        return first
    return second if isinstance(second, str) else None


def resized(array: NDArray[Any], shape: Sequence[int]) -> NDArray[Any]:
    """Cut or repeated along each axis, so that tokens, masks and the like stay valid."""
    if array.size == 0:
        return np.zeros(shape, array.dtype)
    for axis, extent in enumerate(shape):
        array = array.take(np.arange(extent), axis, mode="wrap")
    return array


def example_of(tensor: Any, dtype: DTypeLike) -> NDArray[Any]:
    """NumPy's float64 is only its default, and says nothing about the model, so it gets `dtype`."""
    array = to_array(tensor)
    return array.astype(dtype) if array is tensor and array.dtype == np.float64 else array


def completed(
    declared: Mapping[str, Shape | None], inputs: Mapping[str, Any] | None, variants: Variants
) -> dict[str, Shape]:
    """A model's own shapes, with any missing ranks, and the caller's names for open extents."""
    shapes = {}
    for name, shape in declared.items():
        wanted = [variant[name] for variant in variants if name in variant]
        if shape is None:
            known = [np.shape(inputs[name])] if inputs and name in inputs else wanted
            if not known:
                raise InputError(
                    f"the model does not know {name!r}'s rank: pass inputs= or shapes="
                )
            shape = (None,) * len(known[0])
        for other in wanted:
            if len(other) == len(shape):
                pairs = zip(shape, other, strict=True)
                shape = tuple(b if a is None and isinstance(b, str) else a for a, b in pairs)
        shapes[name] = shape
    return shapes
