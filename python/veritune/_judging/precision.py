"""Tells a narrower arithmetic from a fault.

A fault moves with the inputs, as the result does. A rounding error starts afresh once they move by
more than the format's last place.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf, log2

import numpy as np

from veritune._errors import InputError
from veritune._frameworks.examples import Arrays
from veritune._judging.domain import is_float, number_info
from veritune._judging.kernels import Caller, Misconduct
from veritune._judging.operands import Operands
from veritune._judging.probes import Probe
from veritune._judging.trial import Trial

_NUDGE = 2**-6  # two of bfloat16's last places
_LEAST_CHANGE = 0.25
# Truncating doubles an error of 10 bits and more; 7 bits give it eight times.
_MOST_FOR_TEN_BITS = 4.5
_BITS = {"float32": 23, "tf32": 10, "fp16": 10, "bf16": 7}


@dataclass(frozen=True)
class Departure:
    """A result that is beyond its tolerance."""

    probe: Probe
    operands: Operands
    trial: Trial
    result: Arrays

    def severity(self) -> float:
        return self.trial.loose.severity(self.trial.judged_part(self.result))


@dataclass(frozen=True)
class Format:
    cause: str
    bits: int | None  # of mantissa
    summary: str
    evidence: list[str]


def _own_bits(trial: Trial) -> int:
    floats = [it for it in trial.reference.dtypes.values() if is_float(it)]
    return min((number_info(dtype).nmant for dtype in floats), default=23)


def _change_of_error(call: Caller, departure: Departure, seed: int) -> float:
    """The share of the offending elements' error that changes once the inputs are nudged."""
    trial, random = departure.trial, np.random.default_rng(seed)
    nudged = {}
    for name, array in trial.inputs.items():
        domain = departure.operands.by_name[name].domain
        factors = 1 + _NUDGE * random.uniform(-1, 1, array.shape)
        nudged[name] = (
            domain.admit(array.astype(float) * factors) if domain.varies_floats else array
        )
    try:
        other = Trial(trial.reference, nudged)
    except InputError:
        return 0
    result = call(other)
    if isinstance(result, Misconduct):
        return 0
    before, after = trial.errors(departure.result), other.errors(result)
    sizes, changes = [], []
    for name, is_off in trial.offending(departure.result).items():
        if after[name].shape != is_off.shape:
            return 0
        # The result's own last place is rough in any kernel.
        last_place = abs(trial.expected[name].right[is_off].astype(float)) / 2 ** _own_bits(trial)
        sizes.append(before[name][is_off])
        with np.errstate(invalid="ignore"):
            changes.append(np.maximum(abs(after[name][is_off] - sizes[-1]) - last_place, 0))
    size, change = (float(np.linalg.norm(np.concatenate(it))) for it in (sizes, changes))
    return change / size if 0 < size < inf and change < inf else 0


def _is_rough(call: Caller, departure: Departure) -> bool:
    return any(_change_of_error(call, departure, seed) > _LEAST_CHANGE for seed in range(3))


def _is_within(departure: Departure, name: str) -> bool:
    """Whether the error is no larger than the worst order of steps in that format makes it."""
    own = _own_bits(departure.trial)
    # A tolerance is 32 noises, or 8 in 16 bits.
    scaled = 2.0 ** (own - _BITS[name] + (2 if own <= 10 else -3))
    severity = departure.severity()
    return severity <= scaled or (
        name != "float32" and severity <= 8 * departure.trial.loose.severity_in(name)
    )


def _simulated(departure: Departure) -> Format | None:
    """The narrower run of the reference that errs in the same direction."""
    found = departure.trial.judgement(departure.result, seeks_causes=True)
    if found.verdict != "reduced-precision" or found.cause is None:
        return None
    cause = found.cause.removesuffix("-overflow")
    return Format(cause, found.mantissa_bits, found.summary, found.evidence[1:])


def may_be_rounding(call: Caller, first: Departure) -> bool:
    """For the first departure. A narrower format shows on plain values."""
    if first.probe.is_plain and _is_within(first, "bf16") and _is_rough(call, first):
        return True
    return first.severity() < inf and _simulated(first) is not None


def _by_size(departures: Sequence[Departure]) -> Format:
    evidence = ["Its errors start afresh when the inputs move by 1%, as rounding errors do."]
    own = _own_bits(departures[0].trial)
    if own <= 10:
        name = "fp16" if own == 10 else "bf16"
        summary = f"it keeps sums or other steps in {name}, where the reference has float32"
        return Format(name, own, summary, evidence)
    # Truncation adds up over terms of one sign, and so says little about the format.
    balanced = [it for it in departures if it.probe.name not in ("positive", "negative")]
    pairs = [(it.severity(), it.trial.loose.severity_in("tf32")) for it in balanced or departures]
    ratio = max((size / usual for size, usual in pairs if 0 < usual < inf), default=1)
    evidence.append(f"They are up to {ratio:.2g} times those of 10 bits of mantissa throughout.")
    if ratio < 1 / 16:
        bits = round(10 - log2(ratio))
        if own > 23 and bits > 16:  # long sums cost float32 a few bits more
            return Format("float32", 23, "float64 was computed as float32", evidence)
        return Format(f"{bits}-bit", bits, f"it keeps about {bits} bits of mantissa", evidence)
    arrays = [array for it in departures for array in it.result.values() if is_float(array.dtype)]
    with np.errstate(over="ignore"):
        holds_halves = all(np.array_equal(it, it.astype(np.float16), True) for it in arrays)
    has_products = departures[0].operands.has_products
    name = "tf32" if has_products and not holds_halves else "fp16"
    name = "bf16" if ratio > _MOST_FOR_TEN_BITS else name
    summary = f"some of its steps have a {_BITS[name]}-bit mantissa, as in {name}"
    return Format(name, _BITS[name], summary, evidence)


def format_of(departures: Sequence[Departure]) -> Format:
    plain = [it for it in departures if it.probe.is_plain] or list(departures)
    witness = next((it for it in plain if not it.probe.is_whole), plain[0])
    is_narrow = _own_bits(witness.trial) <= 10
    return (None if is_narrow else _simulated(witness)) or _by_size(plain)


def explains(call: Caller, narrow: Format, departure: Departure) -> bool:
    names = ["tf32", "fp16"] if 10 <= (narrow.bits or 0) < 23 else [narrow.cause]
    for name in (name for name in names if name in _BITS):
        if _is_within(departure, name):
            # Where the format loses nothing, only a partial sum could have been rounded.
            is_lossless = name != "float32" and departure.trial.loose.severity_in(name) == 0
            return not is_lossless or _is_rough(call, departure)
    if narrow.cause == "fp16" and departure.trial.loose.strains_float16():
        return True
    return departure.severity() < inf and _simulated(departure) is not None
