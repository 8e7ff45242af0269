"""Tells a narrower arithmetic from a fault.

A fault moves with the inputs, as the result does. A rounding error starts afresh once they move by
more than the format's last place.
"""

from dataclasses import dataclass
from math import inf

import numpy as np

from veritune._errors import InputError
from veritune._frameworks.examples import Arrays
from veritune._judging.domain import is_float, number_info
from veritune._judging.kernels import Caller, Misconduct
from veritune._judging.operands import Operands
from veritune._judging.probes import Probe
from veritune._judging.trial import Trial
from veritune._ports import arrays_from

_NUDGE = 2**-6  # two of bfloat16's last places
_LEAST_CHANGE = 0.25
BITS = {"float32": 23, "tf32": 10, "fp16": 10, "bf16": 7}
# Beyond these, a step overflows, or loses bits among the subnormals.
_RANGES = {"float32": (2**-110, 2**126), "fp16": (2**-12, 2**14)}


@dataclass(frozen=True)
class Departure:
    """A result that is beyond its tolerance."""

    probe: Probe
    operands: Operands
    trial: Trial
    result: Arrays

    def severity(self) -> float:
        return self.trial.loose.severity(self.trial.judged_part(self.result))

    def severity_in(self, name: str) -> float:
        """That of the reference with every tensor in that format."""
        narrowed = self.trial.narrowed(name)
        return inf if narrowed is None else self.trial.loose.severity(narrowed)


@dataclass(frozen=True)
class Format:
    cause: str
    bits: int | None  # of mantissa
    summary: str
    evidence: list[str]
    may_sum_narrowly: bool = False


def own_bits(trial: Trial) -> int:
    floats = [it for it in trial.reference.dtypes.values() if is_float(it)]
    return min((number_info(dtype).nmant for dtype in floats), default=23)


def _nudged_errors(call: Caller, departure: Departure, seed: int, step: float) -> Arrays | None:
    trial, random = departure.trial, np.random.default_rng(seed)
    nudged = {}
    for name, array in trial.inputs.items():
        domain = departure.operands.by_name[name].domain
        factors = 1 + step * random.uniform(-1, 1, array.shape)
        nudged[name] = (
            domain.admit(array.astype(float) * factors) if domain.varies_floats else array
        )
    try:
        other = Trial(trial.reference, nudged)
    except InputError:
        return None
    result = call(other)
    if isinstance(result, Misconduct):
        return None
    is_alike = all(it.shape == departure.result[name].shape for name, it in result.items())
    return other.errors(result) if is_alike else None


def _change_of_error(call: Caller, departure: Departure, seed: int) -> float:
    """How far the offending elements' error is from the mean of those after opposite nudges."""
    trial = departure.trial
    up, down = (_nudged_errors(call, departure, seed, step) for step in (_NUDGE, -_NUDGE))
    if up is None or down is None:
        return 0
    before = trial.errors(departure.result)
    sizes, changes = [], []
    for name, is_off in trial.offending(departure.result).items():
        # The result's own last place is rough in any kernel.
        exponents = np.frexp(trial.expected[name].right[is_off].astype(float))[1]
        last_place = np.ldexp(1.0, exponents - 1 - own_bits(trial))
        sizes.append(before[name][is_off])
        with np.errstate(invalid="ignore"):
            after = (up[name][is_off] + down[name][is_off]) / 2
            changes.append(np.maximum(abs(after - sizes[-1]) - last_place, 0))
    size, change = (float(np.linalg.norm(np.concatenate(it))) for it in (sizes, changes))
    return change / size if 0 < size < inf and change < inf else 0


def _is_rough(call: Caller, departure: Departure) -> bool:
    return any(_change_of_error(call, departure, seed) > _LEAST_CHANGE for seed in range(3))


def _is_as_widespread(departure: Departure, name: str) -> bool:
    """Where results jump, as a quantiser's do, rounding moves only a few of them."""
    trial, narrowed = departure.trial, departure.trial.narrowed(name)
    has_floats = all(is_float(it.right.dtype) for it in trial.expected.values())
    if narrowed is None or (departure.probe.is_whole and has_floats):
        return True
    moved = sum(np.count_nonzero(it) for it in trial.errors(arrays_from(narrowed)).values())
    off = sum(np.count_nonzero(it) for it in trial.offending(departure.result).values())
    return bool(off <= 4 * moved + 2)


def _is_within(departure: Departure, name: str) -> bool:
    """Whether the error is no larger than that format makes it, in an ordinary order of steps."""
    own, severity = own_bits(departure.trial), departure.severity()
    # A tolerance is 32 noises, or 8 in 16 bits.
    scaled = 2.0 ** (own - BITS[name] + (2 if own <= 10 else -3))
    return severity <= scaled or severity <= 8 * departure.severity_in(name)


def _could_stagnate(departure: Departure, bits: int) -> bool:
    """A long sum of one sign can lose half a last place with each of its terms."""
    share = min(departure.operands.longest_sum / 2 ** (bits + 1), 1)
    errors = departure.trial.errors(departure.result)
    return all(
        np.linalg.norm(errors[name].reshape(-1)) <= share * it.scale
        for name, it in departure.trial.expected.items()
    )


def simulated(departure: Departure) -> Format | None:
    """The narrower run of the reference that errs in the same direction."""
    found = departure.trial.judgement(departure.result, seeks_causes=True)
    if found.verdict != "reduced-precision" or found.cause is None:
        return None
    cause = found.cause.removesuffix("-overflow")
    return Format(cause, found.mantissa_bits, found.summary, found.evidence[1:])


def may_be_rounding(call: Caller, first: Departure) -> bool:
    """For the first departure. A narrower format shows on plain values."""
    # Partial sums of so few signs stay below 256, so no format of 16 bits has anything to round.
    is_short = first.probe.name == "signs" and first.operands.longest_sum <= 1024
    if is_short and first.operands.has_products and first.severity_in("bf16") == 0:
        return False
    fits = first.probe.is_plain and _is_within(first, "bf16") and _is_as_widespread(first, "bf16")
    if fits and _is_rough(call, first):
        return True
    return first.severity() < inf and simulated(first) is not None


def explains(call: Caller, narrow: Format, departure: Departure) -> bool:
    name = "tf32" if narrow.cause.endswith("-bit") else narrow.cause
    if name in _RANGES and departure.trial.loose.leaves_range(*_RANGES[name]):
        return True
    if name in BITS and _is_as_widespread(departure, name):
        is_within = _is_within(departure, name)
        if is_within or (narrow.may_sum_narrowly and _could_stagnate(departure, BITS[name])):
            # Where the format loses nothing, only a partial sum could have been rounded.
            is_lossless = departure.probe.name == "signs" and departure.severity_in(name) == 0
            if not is_lossless or _is_rough(call, departure):
                return True
    return departure.severity() < inf and simulated(departure) is not None
