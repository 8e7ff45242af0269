"""Holds a built candidate to its workload."""

import math
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from numpy.typing import NDArray

from veritune._errors import InputError, UnsupportedError
from veritune._judging.suite import Suite
from veritune.tvm._layout import packings_of
from veritune.tvm._translate import Translation, translate
from veritune.tvm._worker import CandidateError, Worker

_KEPT_SUITES = 8


@dataclass(frozen=True)
class Finding:
    """The verdict on a candidate or a record.

    Attributes:
        verdict: "correct", "reduced-precision", "wrong" or "unjudged". A record may be "untimed".
        cause: Such as "crash", "timeout", "out-of-bounds", "fp16" or "workload", or None.
        probe: The name of the input that it failed on.

    `summary` and `evidence` are text for people.
    """

    verdict: str
    cause: str | None
    summary: str
    probe: str | None = None
    evidence: list[str] = field(default_factory=list)

    @property
    def is_faulty(self) -> bool:
        """Whether it is "wrong" or "reduced-precision"."""
        return self.verdict in ("wrong", "reduced-precision")

    def __str__(self) -> str:
        return " ".join([f"{self.verdict}: {self.summary}.", *self.evidence])


class Build(NamedTuple):
    workload: Any
    scheduled: Any
    artifact: str
    device_type: str


def suite_for(workload: Any) -> tuple[Suite, Translation]:
    translation = translate(workload)
    try:
        # TIR does not say what max and min make of a NaN, and starts them from a finite number.
        return Suite(translation.graph, domain="finite"), translation
    except InputError as error:
        raise UnsupportedError(f"its graph cannot be probed: {error}") from None


class Judge:
    """The reference stays in this process, so it outlives a candidate that crashes."""

    def __init__(self, time_limit: float) -> None:
        if not isinstance(time_limit, int | float) or not 0 < time_limit < math.inf:
            raise InputError(f"time_limit must be a positive number, not {time_limit!r:.60}")
        self._worker = Worker(min(time_limit, 1e9))
        self._suite_for = lru_cache(_KEPT_SUITES)(suite_for)

    def close(self) -> None:
        self._worker.close()

    def judge(self, build: Build, quick: bool) -> Finding:
        try:
            suite, (_, parameters) = self._suite_for(build.workload)
            packings = packings_of(build.scheduled)
            self._worker.load(build.artifact, build.device_type, parameters)
        except UnsupportedError as error:
            return without_reference(error)
        except CandidateError as error:
            return Finding(*error.args)
        positions = [position for position, it in enumerate(parameters) if not it.is_output]
        failures: list[CandidateError] = []

        def kernel(*arrays: NDArray[Any]) -> tuple[NDArray[Any], ...]:
            if failures:  # shrinking would start a process, or sit out a hang, at each step
                raise failures[0]
            inputs = dict(zip(positions, arrays, strict=True))
            packed = {position: it.pack(inputs[position]) for position, it in packings.items()}
            try:
                return self._worker.run(inputs | packed)
            except CandidateError as error:
                failures.append(error)
                raise

        found = suite.judge(kernel, quick=quick)
        if failures:
            return Finding(*failures[0].args)
        if found.verdict == "inconclusive":
            return Finding("unjudged", "inconclusive", found.summary)
        return Finding(found.verdict, found.cause, found.summary, found.probe, found.evidence)


def without_reference(error: UnsupportedError) -> Finding:
    return Finding("unjudged", "workload", f"its workload has no reference: {error}")
