"""A MetaSchedule runner that times only what it has found right."""

import warnings
from typing import Any

import tvm_ffi
from tvm.ir.utils import derived_object
from tvm.s_tir import meta_schedule as ms

from veritune._errors import InputError, UnsupportedError
from veritune.tvm._judge import Build, Finding, Judge
from veritune.tvm._translate import translate

# Or they would come out of the tuner as RuntimeError.
tvm_ffi.register_error("InputError", InputError)
tvm_ffi.register_error("UnsupportedError", UnsupportedError)


@derived_object
class Runner(ms.runner.PyRunner):  # type: ignore[misc]
    """Judges each candidate against its workload. One that fails gets an error, and no time.

    A runner's input does not name its workload, so the runner looks that up in the task scheduler.
    Pass both to the tuner: `runner=runner, task_scheduler=runner.task_scheduler`.

    Args:
        runner: Times the candidates that pass. By default it is a `LocalRunner`.
        task_scheduler: By default it is a `GradientBased`, as in TVM.
        time_limit: The seconds after which one run of a candidate counts as a hang.
        allow_unjudged: Time what cannot be judged, with a warning. Otherwise such a workload is an
            UnsupportedError, and such a candidate gets no time.

    Attributes:
        task_scheduler: The one to tune with.
        findings: By the name of the task, one for each candidate that was built, in order.
    """

    def __init__(
        self,
        runner: Any = None,
        task_scheduler: Any = None,
        *,
        time_limit: float = 30,
        allow_unjudged: bool = False,
    ) -> None:
        if not isinstance(runner, ms.Runner | None):
            raise InputError(f"runner must be a MetaSchedule runner, not {runner!r:.60}")
        if not isinstance(task_scheduler, ms.TaskScheduler | None):
            raise InputError(f"task_scheduler must be a TaskScheduler, not {task_scheduler!r:.60}")
        self._judge, self._allow_unjudged = Judge(time_limit), allow_unjudged
        self._timer = ms.runner.LocalRunner() if runner is None else runner
        self._translatable: set[Any] = set()
        self.task_scheduler = task_scheduler or ms.task_scheduler.GradientBased()
        self.findings: dict[str, list[Finding]] = {}

    def run(self, runner_inputs: list[Any]) -> list[Any]:
        if not self._allow_unjudged:
            self._require_references()
        candidates = self._candidates()
        refusals = [self._refusal(it, candidates) for it in runner_inputs]
        passed = [it for it, refusal in zip(runner_inputs, refusals, strict=True) if not refusal]
        times = iter(self._timer.run(passed))
        return [Refusal(refusal) if refusal else next(times) for refusal in refusals]

    def _require_references(self) -> None:
        """For all tasks at once, so that tuning fails at its start and not hours later."""
        for context in (task.ctx for task in self.task_scheduler.tasks_):
            try:
                if context.mod not in self._translatable:
                    translate(context.mod)
            except UnsupportedError as error:
                raise UnsupportedError(
                    f'task "{context.task_name}" cannot be judged: {error}. '
                    "To time its candidates all the same, pass allow_unjudged=True."
                ) from None
            self._translatable.add(context.mod)

    def _candidates(self) -> dict[str, tuple[Any, Any]]:
        """The context and the schedule of each artifact that is being measured."""
        return {
            str(built.artifact_path): (task.ctx, candidate.sch)
            for task in self.task_scheduler.tasks_
            for candidate, built in zip(
                task.measure_candidates or [], task.builder_results or [], strict=False
            )
        }

    def _refusal(self, runner_input: Any, candidates: dict[str, tuple[Any, Any]]) -> str | None:
        artifact = str(runner_input.artifact_path)
        if artifact not in candidates:
            raise InputError(
                "the runner cannot find a candidate's workload: "
                "tune with task_scheduler=runner.task_scheduler"
            )
        context, schedule = candidates[artifact]
        build = Build(context.mod, schedule.mod, artifact, str(runner_input.device_type))
        found = self._judge.judge(build, quick=True)
        earlier = self.findings.setdefault(str(context.task_name), [])
        if found.verdict != "correct" and all(it.verdict != found.verdict for it in earlier):
            warnings.warn(f'a candidate of task "{context.task_name}" is {found}', stacklevel=1)
        earlier.append(found)
        if found.verdict == "correct" or (found.verdict == "unjudged" and self._allow_unjudged):
            return None
        return f"Veritune: {found}"


@derived_object
class Refusal(ms.runner.PyRunnerFuture):  # type: ignore[misc]
    def __init__(self, message: str) -> None:
        self._message = message

    def done(self) -> bool:
        return True

    def result(self) -> Any:
        return ms.runner.RunnerResult(None, self._message)
