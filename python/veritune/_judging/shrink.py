"""Makes a failing input as small and as simple as it can, in a few seconds."""

import time
from collections.abc import Callable

import numpy as np

from veritune._frameworks.examples import Arrays
from veritune._judging.operands import Operands
from veritune._judging.shapes import Extents, Space

_SECONDS = 2.0
_LEAST_TRIES = 24


class Shrinker:
    """`fails` says whether other inputs show the same failure."""

    def __init__(self, inputs: Arrays, fails: Callable[[Arrays], bool]) -> None:
        self._inputs, self._fails = inputs, fails
        self._deadline, self._tries = time.monotonic() + _SECONDS, 0

    def _try(self, changes: Arrays) -> bool:
        if self._tries >= _LEAST_TRIES and time.monotonic() > self._deadline:
            return False
        if all(np.array_equal(it, self._inputs[name]) for name, it in changes.items()):
            return True
        self._tries += 1
        if is_kept := self._fails(self._inputs | changes):
            self._inputs = self._inputs | changes
        return is_kept

    def _cut_to(self, space: Space, extents: Extents) -> bool:
        sizes = space.sizes(extents)
        return any(
            self._try(
                {
                    name: np.array(array[tuple(map(part, sizes[name], array.shape))])
                    for name, array in self._inputs.items()
                }
            )
            for part in (lambda n, _: slice(n), lambda n, whole: slice(whole - n, whole))
        )

    def shapes(self, space: Space, extents: Extents) -> None:
        for i, allowed in enumerate(space.allowed):
            passing, failing = -1, allowed.index(extents[i])
            while failing - passing > 1:
                middle = 0 if passing < 0 else (passing + failing) // 2
                tried = (*extents[:i], allowed[middle], *extents[i + 1 :])
                if self._cut_to(space, tried):
                    failing, extents = middle, tried
                else:
                    passing = middle

    def _clear(self, name: str, zero: object, axis: int) -> None:
        """Keeps half of what is left along the axis, for as long as either half will do."""
        first, end = 0, self._inputs[name].shape[axis]
        while end - first > 1:
            middle = (first + end) // 2
            for kept, gone in (((middle, end), (first, middle)), ((first, middle), (middle, end))):
                array = self._inputs[name].copy()
                array.swapaxes(0, axis)[slice(*gone)] = zero
                if self._try({name: array}):
                    first, end = kept
                    break
            else:
                return

    def values(self, operands: Operands) -> None:
        free = {n: it.allowed for n, it in operands.by_name.items() if it.allowed.example is None}
        for name, domain in free.items():
            zero = domain.admit(np.zeros(()))
            if not self._try({name: np.full_like(self._inputs[name], zero)}):
                for axis in range(self._inputs[name].ndim):
                    self._clear(name, zero, axis)
        for name, domain in free.items():
            array = self._inputs[name]
            with np.errstate(invalid="ignore"):
                values = np.where(np.isfinite(array), array.astype(float), 0)
            for simple in (values != 0, np.sign(values), np.rint(values)):
                plain = domain.admit(np.asarray(simple, float))
                if self._try({name: np.asarray(np.where(np.isfinite(array), plain, array))}):
                    break
