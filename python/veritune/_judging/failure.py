"""One way in which a kernel has failed, and what it suggests."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from veritune._frameworks.examples import Arrays
from veritune._judging.kernels import STALE, Misconduct
from veritune._judging.trial import Trial

ADVICE = {
    "crash": "If the kernel need not take such inputs, state its domain or its shapes.",
    "timeout": "If it is only slow, raise the time limit.",
    "shape": "Return the reference's outputs, in their order and with their shapes.",
    "dtype": "Return the reference's outputs, in their order and with their dtypes.",
    "changed-input": "Work on a copy. If the kernel is meant to work in place, hand it one.",
    "out-of-bounds": "Mask the stores of the last block.",
    "remembered": "Compute the result in every call, and key no cache by a shape or an address.",
    "unwritten": "Check that the grid covers the whole output, and that sums start from zero.",
    "varies": "Look for a race, a missing barrier, or memory that is read before it is written.",
}
# By the words in which a diagnosis describes an error's pattern.
_BY_PATTERN = {
    "in the tail of a row": "Check how the last, partial block of a row is handled.",
    "on the border": "Check the padding.",
    "all zero": "Those elements may never be written.",
    "times the right value": "Check the scale, and what a mean or a variance divides by.",
    "constant offset": "Check the bias, and the value from which a sum starts.",
    "wrong places": "Check the strides and the order of the axes.",
}


@dataclass(frozen=True)
class Failure:
    trial: Trial
    result: Arrays | None = None
    misconduct: Misconduct | None = None
    earlier: Arrays | None = None  # the inputs of the call that it takes before it


def advice_on(pattern: str) -> str:
    return " ".join(advice for words, advice in _BY_PATTERN.items() if words in pattern)


def are_same(first: Arrays, second: Arrays) -> bool:
    return all(it.tobytes() == second[name].tobytes() for name, it in first.items())


def failure_of(trial: Trial, result: Arrays, passed: Sequence[tuple[Trial, Arrays]]) -> Failure:
    """Of a result that departs. `passed` are earlier calls that were right."""
    for earlier, answer in passed:
        if are_same(result, answer) and any(np.unique(it).size > 1 for it in answer.values()):
            summary = "it repeats its answer to an earlier input"
            return Failure(trial, result, Misconduct("remembered", summary), earlier.inputs)
    for name, is_off in trial.offending(result).items():
        wrong = result[name][is_off]
        stale = (wrong.view(np.uint8).reshape(-1, wrong.itemsize) == STALE).all(axis=1)
        if wrong.itemsize > 1 and 2 * stale.sum() > wrong.size:
            summary = f"it leaves {stale.sum()} of the elements of {name!r} unwritten"
            return Failure(trial, result, Misconduct("unwritten", summary))
    return Failure(trial, result)
