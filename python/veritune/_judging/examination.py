"""Takes one kernel through its trials, to a verdict."""

import time
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from veritune._errors import InputError
from veritune._frameworks.examples import Arrays
from veritune._judging.coverage import Coverage, shapes_text
from veritune._judging.failure import ADVICE, Failure, advice_on, are_same, failure_of
from veritune._judging.formats import formats_of
from veritune._judging.judgement import KernelJudgement
from veritune._judging.kernels import Caller, Kernel, Misconduct
from veritune._judging.operands import Operands
from veritune._judging.precision import Departure, Format, explains, may_be_rounding
from veritune._judging.probes import Probe
from veritune._judging.script import script_of
from veritune._judging.shapes import Extents, Space
from veritune._judging.shrink import Shrinker
from veritune._judging.trial import Trial

_LEAST_REPEATS, _MOST_REPEATS, _SECONDS_OF_REPEATS = 4, 200, 0.3
_REMEMBERED_CALLS = 4
_MOST_VALUES_SHOWN = 8


class Test(NamedTuple):
    probe: Probe
    space: Space
    extents: Extents
    operands: Operands


Trials = Iterator[tuple[Test, Trial]]


def _inputs_text(inputs: Arrays) -> str:
    parts = []
    for name, array in inputs.items():
        places = np.argwhere(array != 0)
        if 0 < len(places) <= _MOST_VALUES_SHOWN:
            values = ", ".join(f"{array[tuple(at)]!s} at {at.tolist()}" for at in places)
        else:
            values = f"{len(places) or 'no'} elements"
        parts.append(f"{shapes_text({name: array.shape})} with {values} other than 0")
    return "; ".join(parts)


class Examination:
    def __init__(self, kernel: Kernel, call: Caller, coverage: Coverage, quick: bool) -> None:
        self._kernel, self._call, self._coverage, self._quick = kernel, call, coverage, quick
        self._passed: list[tuple[Trial, Arrays]] = []
        self._first: tuple[Test, Trial, Arrays] | None = None

    def run(self, trials: Trials, reserve: Trials | None = None) -> KernelJudgement:
        """The `reserve` is tried only to explain a departure, which an exact probe does soonest."""
        failures = self._failures(trials)
        earliest = list(islice(failures, 1))
        is_needed = any(not it.misconduct for _, it in earliest)
        ahead = self._failures(reserve) if reserve and is_needed else ()
        found: list[tuple[Test, Failure, Departure]] = []
        for test, failure in chain(ahead, earliest, failures):
            if failure.misconduct or failure.result is None:
                return self._report(test, failure)
            departure = Departure(test.probe, test.operands, failure.trial, failure.result)
            if not found and not may_be_rounding(self._call, departure):
                return self._report(test, failure)
            found.append((test, failure, departure))
        if not found:
            return self._acquittal()
        formats = formats_of(self._call, [departure for _, _, departure in found])
        unexplained = []
        for narrow in formats:
            rest = (it for it in found if not explains(self._call, narrow, it[2]))
            if (first := next(rest, None)) is None:
                return self._report(*found[0][:2], narrow=narrow)
            unexplained.append(first)
        return self._report(*unexplained[-1][:2], despite=formats[-1])

    def _attempt(self, trial: Trial) -> Arrays | Failure:
        result = self._call(trial)
        if isinstance(result, Misconduct):
            return Failure(trial, misconduct=result)
        return failure_of(trial, result, self._passed) if trial.is_failed_by(result) else result

    def _failures(self, trials: Trials) -> Iterator[tuple[Test, Failure]]:
        for test, trial in trials:
            outcome = self._attempt(trial)
            if trial.is_disputed:
                self._coverage.skip(test.probe.name, "the model and its export differ there")
                continue
            self._coverage.add(test.probe, trial)
            if isinstance(outcome, Failure):
                yield test, self._repeated(outcome)
                continue
            if len(self._passed) < _REMEMBERED_CALLS:
                self._passed.append((trial, outcome))
            # The last of the first two has the most bits to differ in.
            if len(self._passed) <= 2:
                self._first = test, trial, outcome
        if self._first and not self._quick and (failure := self._repeat(*self._first[1:])):
            yield self._first[0], failure

    def _varying(self, failure: Failure) -> Failure:
        summary = "its result varies between calls, by more than rounding"
        return Failure(failure.trial, failure.result, Misconduct("varies", summary))

    def _repeated(self, failure: Failure) -> Failure:
        """A narrow sum in another order has other bits too, but stays as far off."""
        if failure.misconduct or self._quick:
            return failure
        again = (self._attempt(failure.trial) for _ in range(2))
        return failure if all(isinstance(it, Failure) for it in again) else self._varying(failure)

    def _repeat(self, trial: Trial, first: Arrays) -> Failure | None:
        deadline, coverage = time.monotonic() + _SECONDS_OF_REPEATS, self._coverage
        while coverage.repeats < (_MOST_REPEATS if time.monotonic() < deadline else _LEAST_REPEATS):
            coverage.repeats += 1
            result = self._call(trial)
            if isinstance(result, Misconduct):
                return Failure(trial, misconduct=result)
            if not are_same(result, first):
                coverage.varies = True
                if trial.is_failed_by(result):
                    return self._varying(Failure(trial, result))
        return None

    def _acquittal(self) -> KernelJudgement:
        coverage = self._coverage.sentences()
        if (gap := self._coverage.gap()) is None:
            return KernelJudgement("correct", "it is within rounding on every probe", coverage)
        return KernelJudgement(
            "inconclusive",
            gap,
            coverage,
            next_step="Pass examples as inputs=, or state the domain in which the model is used.",
        )

    def _shrunk(self, test: Test, failure: Failure, despite: Format | None) -> Failure:
        cause = failure.misconduct and failure.misconduct.cause
        if self._quick or cause in ("remembered", "varies", "timeout"):
            return failure
        smallest = failure

        def fails(inputs: Arrays) -> bool:
            nonlocal smallest
            try:
                trial = Trial(failure.trial.reference, inputs, failure.trial.nan_rule)
                own = self._attempt(trial)
            except InputError:
                return False
            if not isinstance(own, Failure) or (own.misconduct and own.misconduct.cause) != cause:
                return False
            if despite and own.result:
                departure = Departure(test.probe, test.operands, trial, own.result)
                if explains(self._call, despite, departure):
                    return False
            smallest = own
            return True

        shrinker = Shrinker(failure.trial.inputs, fails)
        shrinker.shapes(test.space, test.extents)
        shrinker.values(test.operands)
        return smallest

    def _report(
        self,
        test: Test,
        failure: Failure,
        narrow: Format | None = None,
        despite: Format | None = None,
    ) -> KernelJudgement:
        smallest = self._shrunk(test, failure, despite)
        shapes = shapes_text({name: it.shape for name, it in failure.trial.inputs.items()})
        first = failure.trial.judgement(failure.result) if failure.result else None
        evidence = [f"It fails the probe '{test.probe.name}', at {shapes}."]
        evidence += first.evidence[:1] if first else []
        if smallest is not failure:
            evidence.append(f"The smallest failing input: {_inputs_text(smallest.trial.inputs)}.")
            if smallest.result:
                readings = smallest.trial.judgement(smallest.result).outputs
                evidence += [
                    f"There, in {it.tensor!r}, {it.pattern}." for it in readings if it.pattern
                ][:1]
        if despite:
            evidence.append(f"Besides, {despite.summary}, but that does not explain this.")
        if narrow:
            cause, summary, evidence = narrow.cause, narrow.summary, evidence + narrow.evidence
            advice = "If that is not meant, keep operands and sums in the reference's precision."
        elif failure.misconduct:
            (cause, summary), advice = failure.misconduct, ADVICE[failure.misconduct.cause]
        else:
            wrong = [it for it in first.outputs if it.verdict == "wrong"] if first else []
            cause, summary = "", f"{wrong[0].tensor!r} is not what the reference computes"
            # With only two values, any elementwise fault looks like a factor or an offset.
            has_variety = test.operands.longest_sum > 1 or not test.probe.is_whole
            by_pattern = advice_on(wrong[0].pattern or "") if has_variety else ""
            advice = (by_pattern if test.probe.is_plain else "") or test.probe.advice or by_pattern
        earlier = failure.earlier or next((trial.inputs for trial, _ in self._passed), None)
        return KernelJudgement(
            "reduced-precision" if narrow else "wrong",
            summary,
            self._coverage.sentences(),
            cause or None,
            narrow.bits if narrow else None,
            test.probe.name,
            dict(smallest.trial.inputs),
            evidence,
            advice or "Compare its formula and its constants with the reference's.",
            partial(script_of, self._kernel, smallest, earlier),
        )
