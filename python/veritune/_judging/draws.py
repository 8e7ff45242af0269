"""The distributions from which probes take their values, and the changes that they then make."""

from collections.abc import Callable
from math import inf, isfinite, prod, sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veritune._frameworks.examples import Arrays
from veritune._judging.domain import Domain, is_float, number_info
from veritune._judging.operands import Operand, Operands

Random = np.random.Generator
Values = NDArray[np.float64]
Draw = Callable[[Random, Operand], Any]
Mark = Callable[[Random, Arrays], None]


def normal(random: Random, operand: Operand) -> Values:
    return random.standard_normal(operand.shape)


def balanced(random: Random, operand: Operand) -> Values:
    return normal(random, operand) / (sqrt(operand.terms) if operand.domain.varies_floats else 1)


def positive(random: Random, operand: Operand) -> Values:
    return random.uniform(0.25, 1.25, operand.shape)


def spanning(random: Random, operand: Operand) -> Values:
    """Evenly over its domain and at both ends, if that is bounded."""
    if is_float(operand.domain.dtype) and not isfinite(operand.domain.high - operand.domain.low):
        return normal(random, operand)
    low, high = operand.domain.finite_bounds()
    values = random.uniform(low, high, prod(operand.shape))
    ends = random.permutation(values.size)[:2]
    values[ends] = random.permutation([low, high])[: ends.size]
    return values.reshape(operand.shape)


def integers(most: int) -> Draw:
    return lambda random, it: (
        random.integers(1, most + 1, it.shape) * random.choice([-1, 1], it.shape)
    )


def sparse(density: float) -> Draw:
    return lambda random, it: normal(random, it) * (random.random(it.shape) < density)


def times(factor: float) -> Draw:
    return lambda random, it: factor * normal(random, it)


def only(chosen: Operand, draw: Draw) -> Draw:
    return lambda random, it: (draw if it is chosen else positive)(random, it)


def offset(sign: int) -> Draw:
    """Past the range of the exponential, but near enough for the dtype to tell values apart."""
    return lambda random, it: (
        sign * (1000 if it.domain.dtype.itemsize > 2 else 120) + normal(random, it)
    )


def _reach(operand: Operand) -> float:
    """The binary logarithm of a magnitude that leaves room for a long sum."""
    dtype = operand.domain.dtype
    return 0.85 * float(np.log2(float(number_info(dtype).max))) if is_float(dtype) else 24


def lowest(may_square: bool) -> Draw:
    """Below any constant from which a kernel might start a maximum. Squares must not overflow."""
    most = 50 if may_square else inf
    return lambda random, it: -(2 ** min(_reach(it), most)) * positive(random, it)


def magnitudes(random: Random, operand: Operand) -> Any:
    reach = min(_reach(operand), 30)
    return random.choice([-1, 1], operand.shape) * 2 ** random.uniform(-reach, reach, operand.shape)


def sprinkled(name: str, value: float) -> Mark:
    """In a vector's body and in the tail."""

    def mark(random: Random, inputs: Arrays) -> None:
        if size := inputs[name].size:
            places = [int(random.integers(size)), size - 1]
            inputs[name].flat[places[: 1 + (size > 8)]] = value

    return mark


def masked(name: str) -> Mark:
    def mark(_: Random, inputs: Arrays) -> None:
        rows = np.atleast_1d(inputs[name])
        rows[..., : 3 * rows.shape[-1] // 4] = -inf

    return mark


def eighths(random: Random, operand: Operand) -> Any:
    return random.integers(-16, 17, operand.shape) / random.choice([2, 8], operand.shape)


def at_thresholds(operands: Operands) -> Mark:
    def mark(random: Random, inputs: Arrays) -> None:
        for name, it in operands.by_name.items():
            if it.thresholds and it.domain.example is None:
                values = random.choice(it.thresholds, inputs[name].size).reshape(it.shape)
                with np.errstate(all="ignore"):
                    np.copyto(inputs[name], values, "unsafe", random.random(it.shape) < 0.25)

    return mark


def shuffled_late(name: str) -> Mark:
    def mark(_: Random, inputs: Arrays) -> None:
        late = inputs[name].reshape(-1)[inputs[name].size // 2 :]
        late[:] = np.roll(late, 1)

    return mark


def spikes(sign: int, axis: int | None, corner: int = -1) -> Draw:
    """One in each line along the axis, mostly at an end; or with no axis, one in a corner."""

    def draw(random: Random, operand: Operand) -> Values:
        values = -positive(random, operand)
        if axis is None:
            values.flat[corner] = 120
            return sign * values
        lines = np.moveaxis(values, axis, -1)
        places = random.integers(lines.shape[-1], size=(*lines.shape[:-1], 1))
        ends = random.choice([0, lines.shape[-1] - 1, -1], places.shape, p=[0.25, 0.5, 0.25])
        np.put_along_axis(lines, np.where(ends < 0, places, ends), 120, -1)
        return sign * values

    return draw


def with_low_bits(name: str, domain: Domain) -> Mark:
    def mark(random: Random, inputs: Arrays) -> None:
        if not domain.is_bounded:
            inputs[name] |= random.integers(0, 128, inputs[name].shape).astype(domain.dtype)

    return mark


def long_integers(terms: int) -> Draw:
    return lambda random, it: it.domain.finite_bounds()[1] / (4 * terms) * positive(random, it)
