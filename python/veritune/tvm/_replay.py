"""Builds stored records again, and judges them."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import tvm
from tvm.s_tir import meta_schedule as ms

from veritune._errors import UnsupportedError
from veritune.tvm._database import Record
from veritune.tvm._judge import Build, Finding, Judge, without_reference
from veritune.tvm._translate import translate

_BATCH, _BUILD_SECONDS = 64, 300


class Replay:
    def __init__(self, builder: Any, judge: Judge, quick: bool) -> None:
        self._builder, self._judge, self._quick = builder, judge, quick
        self._unscheduled: dict[tuple[Any, str], str | None] = {}

    def findings(self, stored: Any, records: list[Record]) -> Iterator[tuple[int, Finding]]:
        """For the records of one workload, with their lines."""
        try:
            workload = load_workload(stored)
            translate(workload.mod)
        except UnsupportedError as error:
            yield from ((record.line, without_reference(error)) for record in records)
            return
        for start in range(0, len(records), _BATCH):
            inputs = {}
            for record in records[start : start + _BATCH]:
                try:
                    inputs[record.line] = schedule(record, workload)
                except Exception as error:  # TVM's errors share no base class
                    summary = f"TVM cannot replay it: {last_words(error)}"
                    yield record.line, Finding("unjudged", "trace", summary)
            results = self._builder.build(list(inputs.values()))
            for (line, given), built in zip(inputs.items(), results, strict=True):
                yield line, self._finding(workload.mod, given, built)

    def _finding(self, workload: Any, given: Any, built: Any) -> Finding:
        if built.error_msg is not None:
            summary = f"TVM cannot build it: {last_words(built.error_msg)}"
            return Finding("unjudged", "build", summary)
        with temporary(workload, given, built) as build:
            found = self._judge.judge(build, quick=True)
            if self._quick or found.is_faulty:
                return found
            found = self._judge.judge(build, quick=False)
        # Such as TVM's tanh near 0. Dropping the record would only lose its speed.
        if found.probe and found.probe == self._probe_failed_unscheduled(workload, given.target):
            summary = "it fails a probe that the workload fails with no schedule too"
            return replace(found, verdict="unjudged", cause="compiler", summary=summary)
        return found

    def _probe_failed_unscheduled(self, workload: Any, target: Any) -> str | None:
        key = workload, str(target)
        if key not in self._unscheduled:
            given, self._unscheduled[key] = ms.builder.BuilderInput(workload, target), None
            (built,) = self._builder.build([given])
            if built.error_msg is None:
                with temporary(workload, given, built) as build:
                    self._unscheduled[key] = self._judge.judge(build, quick=False).probe
        return self._unscheduled[key]


def load_workload(stored: Any) -> Any:
    try:
        return ms.database.Workload.from_json(stored)
    except Exception as error:  # TVM's errors share no base class
        raise UnsupportedError(f"this TVM cannot read it: {last_words(error)}") from None


def schedule(record: Record, workload: Any) -> Any:
    if "Tensorize" in str(record.content[0]):
        register_intrinsics()
    loaded = ms.database.TuningRecord.from_json(record.content, workload)
    if loaded.target is None:
        raise ValueError("it has no target")
    return ms.builder.BuilderInput(loaded.as_measure_candidate().sch.mod, loaded.target)


@contextmanager
def temporary(workload: Any, given: Any, built: Any) -> Iterator[Build]:
    artifact = Path(str(built.artifact_path))
    device_type = "cpu" if "cpu" in given.target.keys else str(given.target.kind.name)
    try:
        yield Build(workload, given.mod, str(artifact), device_type)
    finally:
        for path in (artifact, Path(f"{artifact}.so")):  # loading an archive links it
            path.unlink(missing_ok=True)
        with suppress(OSError):  # another builder's folder may hold more
            artifact.parent.rmdir()


def default_builder() -> Any:
    return ms.builder.LocalBuilder(timeout_sec=_BUILD_SECONDS, f_build=build_module)


def build_module(module: Any, target: Any, _parameters: Any) -> Any:
    """As MetaSchedule builds, but without importing what only a GPU's lowering needs."""
    if target.kind.name != "llvm":
        register_intrinsics()
    module = tvm.s_tir.transform.RemoveWeightLayoutRewriteBlock(skip_tensor_rewrite=True)(module)
    return tvm.tirx.build(module, target)


def register_intrinsics() -> None:
    """It takes tens of seconds."""
    importlib.import_module("tvm.s_tir.tensor_intrin")


def last_words(error: object) -> str:
    return " ".join(str(error).split())[-200:].removesuffix(".")
