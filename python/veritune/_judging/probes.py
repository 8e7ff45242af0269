"""The inputs on which a kernel is tried. Each probe is made for a kind of fault."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import inf, isfinite, nan, prod, sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veritune._frameworks.examples import Arrays
from veritune._judging.domain import is_float, number_info
from veritune._judging.operands import Operand, Operands

Random = np.random.Generator
Values = NDArray[np.float64]
Draw = Callable[[Random, Operand], Any]

# Where floats are near 1, integers that are no indices are near this.
_INTEGER_UNIT = 40
_MOST_SINGLED_OUT = 3

_TERMS = "Check the indices and the bounds of each loop: a term may be missing, or counted twice."
_MAXIMUM = (
    "Subtract the maximum before an exponential, and the mean before squaring. Start a maximum "
    "from minus infinity."
)
_ZERO = "Check that a maximum does not start from zero, and what padding and masked loads read."
_LARGE = "Look for an overflow, a missing clamp, or an approximation that is used out of its range."
_SMALL = "Look for an epsilon that is missing or misplaced, or for a division by zero."
_FINITE = "If the kernel need not take such values, state domain='finite'."


@dataclass(frozen=True)
class Probe:
    """`advice` is what a failure suggests, once the earlier probes have passed."""

    name: str
    draw: Draw
    advice: str = ""
    is_plain: bool = False  # its values are of an ordinary size, and well conditioned
    is_essential: bool = False  # it is tried at every shape, and in a quick judgement
    is_whole: bool = False  # its numbers suit integers as they are
    leaves_nature: bool = False  # it goes where the reference's functions give NaN
    mark: Callable[[Random, Arrays], None] | None = None  # puts in what is not finite

    def inputs(self, operands: Operands, seed: int) -> Arrays:
        shapes = [operand.shape for operand in operands.by_name.values()]
        random = np.random.default_rng([seed, zlib.crc32(repr((self.name, shapes)).encode())])
        inputs = {}
        for name, operand in operands.by_name.items():
            domain = operand.allowed if self.leaves_nature else operand.domain
            values = _spanning(random, operand) if operand.is_index else self.draw(random, operand)
            if not (is_float(domain.dtype) or self.is_whole or operand.is_index):
                values = values * _INTEGER_UNIT
            inputs[name] = domain.admit(np.asarray(values, np.float64))
        if self.mark:
            self.mark(random, inputs)
        return inputs


def _normal(random: Random, operand: Operand) -> Values:
    return random.standard_normal(operand.shape)


def _balanced(random: Random, operand: Operand) -> Values:
    return _normal(random, operand) / (sqrt(operand.terms) if operand.domain.varies_floats else 1)


def _positive(random: Random, operand: Operand) -> Values:
    return random.uniform(0.25, 1.25, operand.shape)


def _spanning(random: Random, operand: Operand) -> Values:
    """Evenly over its domain and at both ends, if that is bounded."""
    if is_float(operand.domain.dtype) and not isfinite(operand.domain.high - operand.domain.low):
        return _normal(random, operand)
    low, high = operand.domain.finite_bounds()
    values = random.uniform(low, high, prod(operand.shape))
    ends = random.permutation(values.size)[:2]
    values[ends] = random.permutation([low, high])[: ends.size]
    return values.reshape(operand.shape)


def _integers(most: int) -> Draw:
    return lambda random, it: (
        random.integers(1, most + 1, it.shape) * random.choice([-1, 1], it.shape)
    )


def _sparse(density: float) -> Draw:
    return lambda random, it: _normal(random, it) * (random.random(it.shape) < density)


def _times(factor: float) -> Draw:
    return lambda random, it: factor * _normal(random, it)


def _only(chosen: Operand, draw: Draw) -> Draw:
    return lambda random, it: (draw if it is chosen else _positive)(random, it)


def _offset(sign: int) -> Draw:
    """Past the range of the exponential, but near enough for the dtype to tell values apart."""
    return lambda random, it: (
        sign * (1000 if it.domain.dtype.itemsize > 2 else 120) + _normal(random, it)
    )


def _reach(operand: Operand) -> float:
    """The binary logarithm of a magnitude that leaves room for a long sum."""
    dtype = operand.domain.dtype
    return 0.85 * float(np.log2(float(number_info(dtype).max))) if is_float(dtype) else 24


def _lowest(may_square: bool) -> Draw:
    """Below any constant from which a kernel might start a maximum. Squares must not overflow."""
    most = 50 if may_square else inf
    return lambda random, it: -(2 ** min(_reach(it), most)) * _positive(random, it)


def _magnitudes(random: Random, operand: Operand) -> Any:
    reach = min(_reach(operand), 30)
    return random.choice([-1, 1], operand.shape) * 2 ** random.uniform(-reach, reach, operand.shape)


def _sprinkled(names: list[str], value: float) -> Callable[[Random, Arrays], None]:
    """In a vector's body and in the tail."""

    def mark(random: Random, inputs: Arrays) -> None:
        for array in (inputs[name] for name in names if inputs[name].size):
            places = [int(random.integers(array.size)), array.size - 1]
            array.flat[places[: 1 + (array.size > 8)]] = value

    return mark


def _masked(name: str) -> Callable[[Random, Arrays], None]:
    def mark(_: Random, inputs: Arrays) -> None:
        rows = np.atleast_1d(inputs[name])
        rows[..., : 3 * rows.shape[-1] // 4] = -inf

    return mark


def _widest_exact_integer(operands: Operands) -> int:
    """Sums of these stay exact in float32 and finite in float16, but not exact there."""
    terms = max(operands.longest_sum, 1)
    most = min(2**24 / terms, 2**14 / sqrt(terms))
    return int(np.clip(sqrt(most) if operands.has_products else most, 2, 255))


def _plain_probes(operands: Operands) -> Iterator[Probe]:
    every = operands.by_name.values()
    advice = _TERMS if operands.longest_sum > 1 else ""
    yield Probe("signs", _integers(1), advice, is_plain=True, is_essential=True, is_whole=True)
    yield Probe("normal", _normal, is_plain=True, is_essential=True)
    if any(it.terms > 1 for it in every):
        yield Probe("balanced", _balanced, is_plain=True)
    advice = _MAXIMUM if operands.has_exponentials else _LARGE
    integers = _integers(_widest_exact_integer(operands))
    yield Probe("integers", integers, advice, is_plain=True, is_whole=True)
    for terms in (64, 4):
        if (share := terms / max(operands.longest_sum, 1)) < 0.5:
            density = sqrt(share) if operands.has_products else share
            yield Probe(f"sparse, {terms} terms", _sparse(density), _TERMS, is_plain=True)
    yield Probe("positive", _positive, is_plain=True)
    for first in list(every)[:1]:
        negative = _only(first, lambda random, it: -_positive(random, it))
        yield Probe("negative", negative, _ZERO, is_plain=True, is_essential=True)


def _extreme_probes(operands: Operands, floats: dict[str, Operand]) -> Iterator[Probe]:
    every = operands.by_name.values()
    yield Probe("times 8", _times(8), _LARGE)
    for name, operand in list(floats.items())[:_MOST_SINGLED_OUT]:
        yield Probe(f"{name} far above zero", _only(operand, _offset(1)), _MAXIMUM)
        yield Probe(f"{name} far below zero", _only(operand, _offset(-1)), _MAXIMUM)
    yield Probe("times 128", _times(128), _LARGE)
    if floats:
        yield Probe("times 2^-9", _times(2**-9), _SMALL)
        yield Probe("times 2^-20", _times(2**-20), _SMALL)
    yield Probe("zeros", _times(0), _SMALL)
    yield Probe("ones", lambda _, it: np.ones(it.shape), _SMALL, is_whole=True)
    if not operands.has_products:
        may_square = operands.longest_sum > 1 and not operands.has_exponentials
        yield Probe("lowest", _lowest(may_square), _MAXIMUM)
    if operands.longest_sum <= 1:
        yield Probe("all magnitudes", _magnitudes, _LARGE)
    if any(
        not is_float(it.domain.dtype) or isfinite(it.domain.high - it.domain.low) for it in every
    ):
        yield Probe("whole domain", _spanning, _LARGE, is_whole=True)
    if any(it.domain is not it.allowed and it.domain.low > it.allowed.low for it in every):
        advice = "If the kernel need not take such values, state their range as its domain."
        yield Probe("outside the functions' domain", _normal, advice, leaves_nature=True)


def _non_finite_probes(operands: Operands, floats: dict[str, Operand]) -> Iterator[Probe]:
    wide = {name: it.domain for name, it in floats.items() if it.domain.dtype.itemsize > 1}
    for name in [name for name, it in wide.items() if it.has_nan][:_MOST_SINGLED_OUT]:
        advice = f"A maximum, a minimum or a comparison may drop the NaN. {_FINITE}"
        yield Probe(f"NaN in {name}", _balanced, advice, mark=_sprinkled([name], nan))
    advice = f"Look for infinity minus infinity, or times zero. {_FINITE}"
    for label, value in (("infinity", inf), ("minus infinity", -inf)):
        names = [
            name for name, it in wide.items() if it.has_infinities and value in (it.low, it.high)
        ]
        for name in names[:2]:
            yield Probe(f"{label} in {name}", _balanced, advice, mark=_sprinkled([name], value))
        for name in names[:_MOST_SINGLED_OUT] if value < 0 and operands.has_exponentials else ():
            yield Probe(f"a mask in {name}", _balanced, advice, mark=_masked(name))


def probes_for(operands: Operands) -> list[Probe]:
    """The plain ones come first."""
    floats = {name: it for name, it in operands.by_name.items() if it.domain.varies_floats}
    return [
        *_plain_probes(operands),
        *_extreme_probes(operands, floats),
        *_non_finite_probes(operands, floats),
    ]


def probe_of(examples: Arrays) -> Probe:
    """The caller's own inputs."""
    return Probe("the examples", _times(0), is_plain=True, mark=lambda _, it: it.update(examples))
