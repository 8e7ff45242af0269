"""Chooses the shapes at which a kernel is tried."""

import itertools
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from math import prod
from numbers import Integral
from typing import Any

from veritune._arguments import Shape, Shapes
from veritune._errors import InputError
from veritune._frameworks.examples import Sizes

Extents = tuple[int, ...]  # one for each open dimension

_ANY = range(1, 2**31)
# Primes just past a multiple of the usual tile and vector widths.
_TAILS = (67, 37, 131, 19, 11)
_LONG = 4099
_MOST_ELEMENTS = 2**17
_MOST_AT_AN_END = 2**21


def variants_of(shapes: Shapes | Sequence[Shapes] | None) -> list[Shapes]:
    """As `compile` takes them, but a range may have a step."""

    def is_extent(n: Any) -> bool:
        if isinstance(n, range):
            return n.step > 0 and 0 <= n.start < n.stop <= _ANY.stop
        return (
            n is None or isinstance(n, str) or (isinstance(n, Integral) and 0 <= int(n) < _ANY.stop)
        )

    variants = [shapes] if isinstance(shapes, Mapping) else [] if shapes is None else shapes
    if not isinstance(variants, Sequence) or not all(
        isinstance(variant, Mapping)
        and all(isinstance(it, tuple | list) and all(map(is_extent, it)) for it in variant.values())
        for variant in variants
    ):
        raise InputError(
            f"shapes must map names to extents or rising ranges below 2^31, not {shapes!r:.60}"
        )
    return list(variants)


def _nearest(allowed: range, extent: int) -> int:
    return allowed[max(bisect_right(allowed, extent) - 1, 0)]


class Space:
    """The shapes that the model and one variant leave open.

    Axes are one dimension if they share a name. Without one, they are if the examples have them
    equally long, or failing examples if they have the same position.
    """

    def __init__(
        self, declared: Mapping[str, Shape | None], examples: Sizes, variant: Shapes
    ) -> None:
        if unknown := [name for name in variant if name not in declared]:
            raise InputError(f"unknown input {unknown[0]!r}; the model takes {list(declared)}")
        self._fixed: dict[str, list[int]] = {}
        self._axes: dict[object, list[tuple[str, int]]] = {}
        self._allowed: dict[object, range] = {}
        self._examples = examples
        for name, own in declared.items():
            if own is None and name not in variant and not examples:
                raise InputError(
                    f"the model does not know {name!r}'s rank: pass inputs= or shapes="
                )
            wanted = variant.get(name, examples.get(name) if own is None else own) or ()
            own = (None,) * len(wanted) if own is None else own
            if len(own) != len(wanted) or len(examples.get(name, own)) != len(own):
                raise InputError(f"input {name!r} must have {len(own)} axes")
            self._fixed[name] = [0] * len(own)
            for axis, pair in enumerate(zip(own, wanted, strict=True)):
                self._add(name, axis, *pair)
        self.allowed = [self._allowed[key] for key in self._axes]
        if examples and (taken := self.sizes(self._given())) != examples:
            raise InputError(
                f"the examples have the shapes {examples}, where the model has {taken}"
            )

    def _given(self) -> Extents:
        return tuple(self._examples[name][axis] for (name, axis), *_ in self._axes.values())

    def _add(self, name: str, axis: int, own: int | str | None, wanted: Any) -> None:
        asked = range(int(wanted), int(wanted) + 1) if isinstance(wanted, Integral) else wanted
        if isinstance(own, int):
            if isinstance(asked, range) and own not in asked:
                raise InputError(f"axis {axis} of {name!r} must be {own}, not {wanted}")
            self._fixed[name][axis] = own
            return
        label = own or (wanted if isinstance(wanted, str) else None)
        key = label or (self._examples[name][axis] if self._examples else axis, asked)
        self._axes.setdefault(key, []).append((name, axis))
        known = self._allowed.setdefault(key, _ANY)
        if isinstance(asked, range):
            if known is not _ANY and known != asked:
                raise InputError(f"the dimension {label!r} cannot be both {known} and {asked}")
            self._allowed[key] = asked

    def sizes(self, extents: Extents) -> Sizes:
        shapes = {name: list(shape) for name, shape in self._fixed.items()}
        for axes, extent in zip(self._axes.values(), extents, strict=True):
            for name, axis in axes:
                shapes[name][axis] = extent
        return {name: tuple(shape) for name, shape in shapes.items()}

    def _within(self, wanted: Sequence[int], most: int, kept: int | None = None) -> Extents:
        """The longest dimension but the `kept` one is halved until the inputs are small enough."""
        extents = list(map(_nearest, self.allowed, wanted))
        while sum(map(prod, self.sizes(tuple(extents)).values())) > most:
            free = [i for i, n in enumerate(extents) if n > max(self.allowed[i][0], 3)]
            if not free:
                break
            i = max(free, key=lambda i: (i != kept, extents[i]))
            extents[i] = _nearest(self.allowed[i], extents[i] // 2 - 1 | 1)
        return tuple(extents)

    def choices(self) -> list[Extents]:
        """The first that the model takes gets every probe."""
        return list(dict.fromkeys(self._choices()))

    def _choices(self) -> Iterator[Extents]:
        if self._examples:
            given = self._given()
            if all(n in allowed for n, allowed in zip(given, self.allowed, strict=True)):
                yield given
        count = len(self.allowed)
        for pattern in (_TAILS, [_TAILS[1]], (64, 128), [1], (2, 3, 5)):
            yield self._within(
                list(itertools.islice(itertools.cycle(pattern), count)), _MOST_ELEMENTS
            )
        for i, allowed in enumerate(self.allowed):
            is_bounded = allowed is not _ANY
            wanted = [_TAILS[-1]] * count
            wanted[i] = allowed[-1] if is_bounded else _LONG
            yield self._within(wanted, _MOST_AT_AN_END if is_bounded else _MOST_ELEMENTS, i)
