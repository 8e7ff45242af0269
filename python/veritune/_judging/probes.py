"""The inputs on which a kernel is tried. Each probe is made for a kind of fault."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from math import inf, isfinite, nan, prod, sqrt

import numpy as np

from veritune._frameworks.examples import Arrays
from veritune._judging import draws
from veritune._judging.domain import is_float
from veritune._judging.draws import Draw, Mark
from veritune._judging.operands import Operand, Operands
from veritune._judging.trial import NanRule

# Where floats are near 1, integers that are no indices are near this.
_INTEGER_UNIT = 40
_MOST_SINGLED_OUT = 3

_TERMS = "Check the indices and the bounds of each loop: a term may be missing, or counted twice."
_MAXIMUM = (
    "Subtract the maximum before an exponential, and the mean before squaring. Start a maximum "
    "from minus infinity."
)
_ZERO = "Check that a maximum does not start from zero, and what padding and masked loads read."
_TIES = "Check what happens on a tie, and at each constant with which the reference compares."
_ENDS = "Check that a maximum or a minimum takes in every element, also the first and the last."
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
    is_essential: bool = False  # it is tried at every shape
    is_quick: bool = False  # it is tried in a quick judgement
    is_whole: bool = False  # its numbers suit integers as they are
    nan_rule: NanRule = "follows"  # with "exact", it goes where the reference's functions give NaN
    mark: Mark | None = None  # changes what has been drawn
    drawn_as: str = ""  # the probe whose values it starts from

    def inputs(self, operands: Operands, seed: int) -> Arrays:
        shapes = [operand.shape for operand in operands.by_name.values()]
        random = np.random.default_rng(
            [seed, zlib.crc32(repr((self.drawn_as or self.name, shapes)).encode())]
        )
        inputs = {}
        for name, operand in operands.by_name.items():
            domain = operand.allowed if self.nan_rule == "exact" else operand.domain
            values = (
                draws.spanning(random, operand) if operand.is_index else self.draw(random, operand)
            )
            if not (is_float(domain.dtype) or self.is_whole or operand.is_index):
                values = values * _INTEGER_UNIT
            inputs[name] = domain.admit(np.asarray(values, np.float64))
        if self.mark:
            self.mark(random, inputs)
        return inputs


def _widest_exact_integer(operands: Operands) -> int:
    """Sums of these stay exact in float32 and finite in float16, but not exact there."""
    terms = max(operands.longest_sum, 1)
    most = min(2**24 / terms, 2**14 / sqrt(terms))
    return int(np.clip(sqrt(most) if operands.has_products else most, 2, 255))


def _plain_probes(operands: Operands) -> Iterator[Probe]:
    every = operands.by_name.values()
    advice = _TERMS if operands.longest_sum > 1 else ""
    yield Probe(
        "signs",
        draws.integers(1),
        advice,
        is_plain=True,
        is_essential=True,
        is_whole=True,
    )
    yield Probe("normal", draws.normal, is_plain=True, is_essential=True, is_quick=True)
    for name in [n for n, it in operands.by_name.items() if it.domain.example is None][
        :_MOST_SINGLED_OUT
    ]:
        yield Probe(
            f"a change in {name} alone",
            draws.normal,
            is_plain=True,
            mark=draws.shuffled_late(name),
            drawn_as="normal",
        )
    if any(it.terms > 1 for it in every):
        yield Probe("balanced", draws.balanced, is_plain=True)
    advice = _MAXIMUM if operands.has_exponentials else _LARGE
    integers = draws.integers(_widest_exact_integer(operands))
    yield Probe("integers", integers, advice, is_plain=True, is_whole=True)
    for terms in (64, 4):
        if (share := terms / max(operands.longest_sum, 1)) < 0.5:
            density = sqrt(share) if operands.has_products else share
            yield Probe(f"sparse, {terms} terms", draws.sparse(density), _TERMS, is_plain=True)
    yield Probe("ties", draws.eighths, _TIES, is_plain=True, mark=draws.at_thresholds(operands))
    yield Probe("positive", draws.positive, is_plain=True)
    for first in list(every)[:1]:
        negative = draws.only(first, lambda random, it: -draws.positive(random, it))
        yield Probe("negative", negative, _ZERO, is_plain=True, is_essential=True)


def _spike_probes(operands: Operands) -> Iterator[Probe]:
    """Of many random elements, the one that decides an extremum is seldom at an end."""
    chosen = max(operands.by_name.values(), key=lambda it: prod(it.shape), default=None)
    if (
        chosen is None
        or prod(chosen.shape) < 2
        or operands.has_products
        or not operands.has_extrema
    ):
        return
    axes = [axis for axis, extent in enumerate(chosen.shape) if extent > 1][-3:]
    for kind, sign in (("peak", 1), ("dip", -1)):
        for place, corner in (("last", -1), ("first", 0)):
            draw = draws.only(chosen, draws.spikes(sign, None, corner))
            yield Probe(
                f"a {kind} at the {place} element",
                draw,
                _ENDS,
                is_essential=corner < 0,
                is_quick=corner < 0,
            )
        for axis in axes if len(axes) > 1 else ():
            yield Probe(
                f"{kind}s along axis {axis}", draws.only(chosen, draws.spikes(sign, axis)), _ENDS
            )


def _extreme_probes(operands: Operands, floats: dict[str, Operand]) -> Iterator[Probe]:
    every = operands.by_name.values()
    yield Probe("times 8", draws.times(8), _LARGE)
    for name, operand in list(floats.items())[:_MOST_SINGLED_OUT]:
        yield Probe(f"{name} far above zero", draws.only(operand, draws.offset(1)), _MAXIMUM)
        yield Probe(f"{name} far below zero", draws.only(operand, draws.offset(-1)), _MAXIMUM)
    for name, it in list(operands.by_name.items())[:_MOST_SINGLED_OUT]:
        if it.domain.dtype.kind in "iu" and not it.is_index and it.domain.dtype.itemsize > 2:
            draw = draws.only(it, draws.long_integers(max(operands.longest_sum, 1)))
            advice = "Check that no integer passes through a float or a shorter integer."
            yield Probe(
                f"long integers in {name}",
                draw,
                advice,
                is_whole=True,
                mark=draws.with_low_bits(name, it.domain),
            )
    yield Probe("times 128", draws.times(128), _LARGE)
    if floats:
        yield Probe("times 2^-9", draws.times(2**-9), _SMALL)
        yield Probe("times 2^-20", draws.times(2**-20), _SMALL)
    yield Probe("zeros", draws.times(0), _SMALL)
    yield Probe("ones", lambda _, it: np.ones(it.shape), _SMALL, is_whole=True)
    if not operands.has_products:
        may_square = operands.longest_sum > 1 and not operands.has_exponentials
        yield Probe("lowest", draws.lowest(may_square), _MAXIMUM)
    if operands.longest_sum <= 1:
        yield Probe("all magnitudes", draws.magnitudes, _LARGE)
    if any(
        not is_float(it.domain.dtype) or isfinite(it.domain.high - it.domain.low) for it in every
    ):
        yield Probe("whole domain", draws.spanning, _LARGE, is_whole=True)
    if any(it.domain is not it.allowed and it.domain.low > it.allowed.low for it in every):
        advice = "If the kernel need not take such values, state their range as its domain."
        yield Probe("outside the functions' domain", draws.normal, advice, nan_rule="exact")


def _non_finite_probes(operands: Operands, floats: dict[str, Operand]) -> Iterator[Probe]:
    # A product may multiply them by the zeros of a mask, of padding or of a transform.
    rule: NanRule = "spreads" if operands.has_products else "follows"
    wide = {name: it.domain for name, it in floats.items() if it.domain.dtype.itemsize > 1}
    # ONNX does not say where a NaN ranks.
    for name in [name for name, it in wide.items() if it.has_nan and not operands.sorts][
        :_MOST_SINGLED_OUT
    ]:
        advice = f"A maximum, a minimum or a comparison may drop the NaN. {_FINITE}"
        yield Probe(
            f"NaN in {name}", draws.balanced, advice, nan_rule=rule, mark=draws.sprinkled(name, nan)
        )
    advice = f"Look for infinity minus infinity, or times zero. {_FINITE}"
    for label, value in (("infinity", inf), ("minus infinity", -inf)):
        names = [
            name for name, it in wide.items() if it.has_infinities and value in (it.low, it.high)
        ]
        for name in names[:2]:
            yield Probe(
                f"{label} in {name}",
                draws.balanced,
                advice,
                nan_rule=rule,
                mark=draws.sprinkled(name, value),
            )
        for name in names[:_MOST_SINGLED_OUT] if value < 0 and operands.has_exponentials else ():
            yield Probe(f"a mask in {name}", draws.balanced, advice, mark=draws.masked(name))


def probes_for(operands: Operands) -> list[Probe]:
    """The plain ones come first."""
    floats = {name: it for name, it in operands.by_name.items() if it.domain.varies_floats}
    return [
        *_plain_probes(operands),
        *_spike_probes(operands),
        *_extreme_probes(operands, floats),
        *_non_finite_probes(operands, floats),
    ]


def probe_of(examples: Arrays) -> Probe:
    """The caller's own inputs."""
    return Probe(
        "the examples", draws.times(0), is_plain=True, mark=lambda _, it: it.update(examples)
    )
