"""Names the format whose rounding errors a kernel has."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf, log2, sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veritune._errors import InputError
from veritune._judging.domain import is_float
from veritune._judging.failure import are_same
from veritune._judging.kernels import Caller, Misconduct
from veritune._judging.precision import BITS, Departure, Format, own_bits, simulated
from veritune._judging.trial import Trial

_BEYOND_CHANCE = 4  # values


def _rounded(array: NDArray[Any], bits: int) -> NDArray[Any]:
    if not is_float(array.dtype):
        return array
    mantissa, exponent = np.frexp(array.astype(float))
    rounded = np.ldexp(np.rint(mantissa * 2 ** (bits + 1)), exponent - bits - 1)
    return np.asarray(rounded).astype(array.dtype)


def _count_longer(arrays: Sequence[NDArray[Any]], bits: int) -> int:
    with np.errstate(over="ignore"):
        return sum(int(((_rounded(it, bits) != it) & (it == it)).sum()) for it in arrays)


def _stores_in(departures: Sequence[Departure], bits: int) -> bool:
    own = [array for it in departures for array in it.result.values()]
    right = [expected.right for it in departures for expected in it.trial.expected.values()]
    return _count_longer(own, bits) == 0 and _count_longer(right, bits) >= _BEYOND_CHANCE


def _reads_only(call: Caller, witness: Departure, bits: int) -> bool:
    """Whether the result keeps its bits when the inputs lose all their others."""
    inputs = witness.trial.inputs
    rounded = {name: _rounded(it, bits) for name, it in inputs.items()}
    try:
        result = call(Trial(witness.trial.reference, rounded))
    except InputError:
        return False
    is_same = not isinstance(result, Misconduct) and are_same(result, witness.result)
    return is_same and not are_same(rounded, inputs)


def _named(name: str, *evidence: str) -> Format:
    summary = f"some of its steps have a {BITS[name]}-bit mantissa, as in {name}"
    rough = "Its errors start afresh when the inputs move by 1%, as rounding errors do."
    return Format(name, BITS[name], summary, [rough, *evidence], may_sum_narrowly=name != "tf32")


def _by_size(departures: Sequence[Departure], own: int) -> list[Format]:
    # Truncation adds up over terms of one sign, and so says little about the format.
    balanced = [it for it in departures if it.probe.name not in ("positive", "negative")]
    pairs = [(it.severity(), it.severity_in("tf32")) for it in balanced or departures]
    ratio = max(
        (size / usual for size, usual in pairs if usual > 0 and size + usual < inf), default=1
    )
    evidence = f"They are up to {ratio:.2g} times those of 10 bits of mantissa throughout."
    if own <= 10:  # where a long sum errs as much as fewer bits would
        return [_named(name) for name in ("fp16", "bf16") if BITS[name] <= own] or [_named("bf16")]
    if ratio < 1 / 16:
        bits = round(10 - log2(ratio))
        if own > 23 and bits > 16:  # long sums cost float32 a few bits more
            return [_named("float32", evidence)]
        summary = f"it keeps about {bits} bits of mantissa"
        return [replace(_named("tf32", evidence), cause=f"{bits}-bit", bits=bits, summary=summary)]
    # Three bits fewer give eight times the error.
    if ratio > sqrt(8):
        return [_named(name, evidence) for name in ("bf16", "fp16")]
    names = ["tf32", "fp16"] if departures[0].operands.has_products else ["fp16", "tf32"]
    return [_named(name, evidence) for name in names]


def formats_of(call: Caller, departures: Sequence[Departure]) -> list[Format]:
    """The candidates, the likeliest first."""
    plain = [it for it in departures if it.probe.is_plain] or list(departures)
    witness = next((it for it in plain if not it.probe.is_whole), plain[0])
    own = own_bits(witness.trial)
    narrower = [name for name in ("bf16", "fp16", "float32") if BITS[name] < own]
    for name in narrower:
        if _stores_in(plain, BITS[name]):
            stored = f"None of its results has more than {BITS[name]} bits of mantissa."
            return [_named(name, stored)]
    if own > 10 and (found := simulated(witness)):
        return [found, replace(found, cause="fp16")] if found.cause == "tf32" else [found]
    if "bf16" in narrower and _reads_only(call, witness, BITS["bf16"]):
        return [_named("bf16", "Its result is the same for inputs that are rounded to bfloat16.")]
    return _by_size(plain, own)
