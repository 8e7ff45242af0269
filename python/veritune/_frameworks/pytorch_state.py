"""Undoes what a run does to a PyTorch module, which would otherwise be compiled in."""

import dataclasses
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

# Puts one thing back, and returns the names of what had another value.
_Undo = Callable[[], list[str]]


def _has_values(value: object) -> bool:
    """Sparse, fake and meta tensors have none that could be compared."""
    tensor: Any = value
    is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter)
    return is_plain and tensor.layout == torch.strided and not (tensor.is_meta or tensor.is_nested)


def _is_same(first: Any, second: Any) -> bool:
    """By value, since weight_norm, for one, assigns an equal tensor in every run."""
    if first is second:
        return True
    if _has_values(first) and _has_values(second):
        if (first.shape, first.dtype, first.device) != (second.shape, second.dtype, second.device):
            return False
        return bool(
            torch.equal(first, second)
            or (first.eq(second) | (first.isnan() & second.isnan())).all()
        )
    if type(first) is not type(second):
        return False
    if isinstance(first, list | tuple):
        return len(first) == len(second) and all(map(_is_same, first, second))
    return isinstance(first, int | float | str | torch.dtype | torch.device) and first == second


def _saved_tensor(name: str, tensor: Any) -> _Undo:
    memory, values = tensor.data, tensor.detach().clone()

    def undo() -> list[str]:
        is_same = _is_same(tensor, values)
        if not is_same:
            memory.copy_(values)
        if not is_same or tensor.data_ptr() != memory.data_ptr():  # `.data` may be assigned
            tensor.data = memory
        return [] if is_same else [name]

    return undo


def _saved_array(name: str, array: Any) -> _Undo:
    values = array.copy()

    def undo() -> list[str]:
        if array.tobytes() == values.tobytes():
            return []
        array[...] = values
        return [name]

    return undo


def _saved_dict(name: str, entries: dict[Any, Any]) -> _Undo:
    saved = dict(entries)

    def undo() -> list[str]:
        replaced = [
            key
            for key in {**saved, **entries}
            if key not in saved or key not in entries or saved[key] is not entries[key]
        ]
        changed = [key for key in replaced if not _is_same(saved.get(key), entries.get(key))]
        if replaced:
            entries.clear()
            entries.update(saved)
        return [name or str(key) for key in changed]

    return undo


def _saved_items(name: str, items: Any) -> _Undo:
    saved = list(items)

    def undo() -> list[str]:
        present = list(items)
        if list(map(id, present)) != list(map(id, saved)):
            items.clear()
            (items.update if isinstance(items, set) else items.extend)(saved)
        return [] if _is_same(saved, present) else [name]

    return undo


def _saved(name: str, value: Any, seen: set[int]) -> Iterator[_Undo]:
    """A value and all within it. A dict without a name holds attributes, which have their own."""
    if id(value) in seen:
        return
    seen.add(id(value))
    if _has_values(value):
        yield _saved_tensor(name, value)
    elif isinstance(value, np.ndarray):
        yield _saved_array(name, value)
    elif isinstance(value, dict):
        yield _saved_dict(name, value)
        for key, child in value.items():
            yield from _saved(name or str(key), child, seen)
    elif isinstance(value, list | tuple | set | deque):
        if not isinstance(value, tuple):
            yield _saved_items(name, value)
        for child in value:
            yield from _saved(name, child, seen)
    elif isinstance(value, SimpleNamespace) or dataclasses.is_dataclass(value):
        attributes = getattr(value, "__dict__", None)
        if isinstance(attributes, dict):
            yield from _saved(name, attributes, seen)


def _saved_part(part: Any, seen: set[int]) -> Iterator[_Undo]:
    for registered in (part._parameters, part._buffers, part._modules):
        yield from _saved("", registered, seen)
    if not isinstance(part, torch.fx.GraphModule):
        yield from _saved("", vars(part), seen)
        return
    # Its other attributes are PyTorch's own, such as the code that it generates on first use.
    for name, value in vars(part).items():
        if _has_values(value):
            yield from _saved(name, value, seen)


@contextmanager
def restoring(model: Any) -> Iterator[list[str]]:
    """Put back each part's parameters, buffers and attributes. The list then names the changed."""
    seen: set[int] = set()
    undos = [undo for part in model.modules() for undo in _saved_part(part, seen)]
    changed: list[str] = []
    with torch.no_grad():
        try:
            yield changed
        finally:
            for undo in undos:
                changed += undo()
