"""The probes for one reference, which serve any number of kernels."""

from collections.abc import Callable, Iterator, Sequence
from math import prod

from veritune._arguments import Examples, Model, Shapes, to_count
from veritune._errors import InputError
from veritune._judging.coverage import Coverage, shapes_text
from veritune._judging.domain import Domains, stated_domains
from veritune._judging.examination import Examination, Test
from veritune._judging.judgement import KernelJudgement
from veritune._judging.kernels import Kernel, caller_of
from veritune._judging.operands import operands_at
from veritune._judging.probes import Probe, probe_of, probes_for
from veritune._judging.reference import Reference
from veritune._judging.shapes import Space, variants_of
from veritune._judging.trial import Trial

_MOST_BYTES_KEPT = 2**28
_MOST_ELEMENTS = 2**28


class Suite:
    """The arguments are those of `judge`."""

    def __init__(
        self,
        reference: Model,
        inputs: Examples = None,
        shapes: Shapes | Sequence[Shapes] | None = None,
        domain: Domains = None,
        seed: int = 0,
    ) -> None:
        variants = variants_of(shapes)
        self._seed = to_count("seed", seed)
        self._reference = own = Reference(reference, inputs, variants)
        self._stated = stated_domains(domain, own.dtypes, own.examples)
        self._refused: dict[str, InputError] = {}
        self._tests = [test for variant in variants or [{}] for test in self._tests_for(variant)]
        self._trials: dict[int, Trial] = {}

    def _tests_for(self, variant: Shapes) -> list[Test]:
        reference = self._reference
        given = {name: it.shape for name, it in reference.examples.items()}
        space = Space(reference.shapes, given, variant)
        tests: list[Test] = []
        refusals = []
        for extents in space.choices():
            sizes = space.sizes(extents)
            try:
                if sum(map(prod, sizes.values())) > _MOST_ELEMENTS:
                    raise InputError(f"the inputs {shapes_text(sizes)} have over 2^28 elements")
                operands = operands_at(reference, sizes, self._stated)
            except InputError as error:
                if sizes == given:
                    raise
                refusals.append(self._refused.setdefault(shapes_text(sizes), error))
                continue
            probes = [it for it in probes_for(operands) if it.is_essential or not tests]
            if sizes == given:
                probes.insert(2, probe_of(reference.examples))
            tests += [Test(probe, space, extents, operands) for probe in probes]
        if not tests:
            raise refusals[0]
        return tests

    def _trial(self, number: int) -> Trial:
        if number in self._trials:
            return self._trials[number]
        probe, _, _, operands = self._tests[number]
        trial = Trial(self._reference, probe.inputs(operands, self._seed), probe.nan_rule)
        if sum(it.byte_count for it in (trial, *self._trials.values())) <= _MOST_BYTES_KEPT:
            self._trials[number] = trial
        return trial

    def _trials_for(
        self, coverage: Coverage, is_wanted: Callable[[Probe], bool]
    ) -> Iterator[tuple[Test, Trial]]:
        for shapes, error in self._refused.items():
            coverage.skip(shapes, error)
        for number, test in enumerate(self._tests):
            if not is_wanted(test.probe):
                continue
            try:
                trial = self._trial(number)
            except InputError as error:
                coverage.skip(test.probe.name, error)
            else:
                yield test, trial

    def judge(
        self, kernel: Kernel, quick: bool = False, time_limit: float | None = None
    ) -> KernelJudgement:
        """A quick judgement takes one probe, or three for an extremum, and does not shrink."""
        coverage = Coverage([port.name for port in self._reference.outputs], self._stated)
        call = caller_of(kernel, self._reference, time_limit)
        trials = self._trials_for(coverage, lambda it: it.is_quick or not quick)
        reserve = self._trials_for(coverage, lambda it: it.name == "signs") if quick else None
        return Examination(kernel, call, coverage, quick).run(trials, reserve)
