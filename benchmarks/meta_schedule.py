"""Tune with TVM's MetaSchedule while its compiler is faulty: meta_schedule.py [TRIALS]

In a quarter of the candidates, the longest loop around the sum is cut short: by its last trip, or
to an eighth. Each workload is tuned for one batch with TVM's runner, and that database is audited.
It is then tuned for TRIALS with Veritune's runner.
NumPy, not Veritune, says whether the best record is right.
"""

import json
import logging
import os
import sys
import tempfile
import time
import warnings
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tvm
import tvm_ffi
from numpy.typing import NDArray
from tvm import te, tirx, topi
from tvm.ir.utils import derived_object
from tvm.s_tir import meta_schedule as ms

import veritune.tvm

Array = NDArray[Any]

BATCH = 64  # MetaSchedule's default


def convolve(x: Array, w: Array) -> Array:
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))
    return np.asarray(np.einsum("nchwij,fcij->nfhw", windows, w, optimize=True))


# The operator in TVM and in NumPy, and the shapes of its operands.
WORKLOADS: dict[str, tuple[Any, Callable[..., Array], list[tuple[int, ...]]]] = {
    "matrix product": (topi.nn.dense, lambda x, w: x @ w.T, [(512, 512), (512, 512)]),
    "convolution": (
        lambda x, w: topi.nn.conv2d_nchw(x, w, 1, 1, 1),
        convolve,
        [(1, 64, 56, 56), (64, 64, 3, 3)],
    ),
}


def target() -> Any:
    processor = tvm.target.codegen.llvm_get_system_cpu()
    return tvm.target.Target({"kind": "llvm", "mcpu": processor, "num-cores": 1})


def nodes(root: Any, kind: type) -> list[Any]:
    found: list[Any] = []
    tvm_ffi.structural_walk(root, (kind, found.append), order="pre")
    return found


def fault_in(module: Any) -> tuple[Any, int] | None:
    """A loop around the sum, and the trips that it is left. A schedule always gets the same."""
    loops = nodes(module["main"].body, tirx.For)
    lot = zlib.crc32(str([int(loop.extent) for loop in loops]).encode())
    sums = [
        loop
        for loop in loops
        if loop.extent > 1
        and loop.kind != tirx.ForKind.VECTORIZED
        and any(
            axis.iter_type == tirx.IterVar.CommReduce
            for block in nodes(loop, tvm.s_tir.SBlock)
            for axis in block.iter_vars
        )
    ]
    if lot % 4 != 0 or not sums:
        return None
    loop = max(sums, key=lambda it: int(it.extent))
    return loop, int(loop.extent) - 1 if lot // 4 % 2 else max(int(loop.extent) // 8, 1)


def miscompiled(module: Any) -> Any:
    if (fault := fault_in(module)) is None:
        return module
    victim, trips = fault

    def cut(loop: Any) -> Any:
        if not loop.loop_var.same_as(victim.loop_var):
            return loop
        extent = tirx.const(trips, str(loop.extent.ty))
        return tirx.For(
            loop.loop_var, loop.min, extent, loop.kind, loop.body, None, loop.annotations
        )

    function = module["main"]
    body = tvm_ffi.structural_map(function.body, (tirx.For, cut))
    return tvm.IRModule({"main": function.with_body(body)})


def faulty_build(module: Any, target: Any, _parameters: Any) -> Any:
    remove_packing = tvm.s_tir.transform.RemoveWeightLayoutRewriteBlock(skip_tensor_rewrite=True)
    return tvm.tirx.build(remove_packing(miscompiled(module)), target)


@derived_object
class Stopwatch(ms.runner.PyRunner):  # type: ignore[misc]
    def __init__(self, runner: Any) -> None:
        self.runner = runner
        self.spans: list[tuple[float, float]] = []

    def run(self, runner_inputs: list[Any]) -> Any:
        start = time.perf_counter()
        futures = self.runner.run(runner_inputs)
        self.spans.append((start, time.perf_counter()))
        return futures

    def seconds(self, batches: int) -> float:
        return sum(end - start for start, end in self.spans[:batches])


def describe_best(database: Any, name: str, workload: Any) -> str:
    _, expected, shapes = WORKLOADS[name]
    (best,) = database.get_top_k(database.commit_workload(workload), 1)
    rng = np.random.default_rng(0)
    inputs = [rng.standard_normal(shape, np.float32) for shape in shapes]
    right = expected(*(it.astype(np.float64) for it in inputs))
    tensors = [tvm.runtime.tensor(it) for it in (*inputs, np.zeros(right.shape, np.float32))]
    tvm.tirx.build(miscompiled(best.as_measure_candidate().sch.mod), target())(*tensors)
    error = np.linalg.norm(tensors[-1].numpy() - right) / np.linalg.norm(right)
    return f"best {1e3 * float(best.run_secs[0]):.2f} ms, relative error {error:.1e}"


def faulty_lines(folder: Path, workload: Any) -> list[int]:
    rows = (folder / "database_tuning_record.json").read_text().splitlines()
    stored = ms.database.Workload(workload)
    records = [ms.database.TuningRecord.from_json(json.loads(it)[1], stored) for it in rows]
    return [
        line
        for line, record in enumerate(records, 1)
        if float(record.run_secs[0]) < 1e10 and fault_in(record.as_measure_candidate().sch.mod)
    ]


def measure(name: str, trials: int, folder: Path) -> None:
    operator, _, shapes = WORKLOADS[name]
    inputs = [te.placeholder(shape) for shape in shapes]
    workload = tvm.IRModule({"main": te.create_prim_func([*inputs, operator(*inputs)])})
    builder = ms.builder.LocalBuilder(max_workers=1, f_build=faulty_build)

    def tune(work_dir: Path, trials: int, **options: Any) -> Any:
        np.random.seed(0)  # an untrained cost model draws from it
        options |= {"builder": builder, "num_tuning_cores": 1, "seed": 1}
        return ms.tune_tir(workload, target(), str(work_dir), trials, **options)

    stock = tune(folder / "stock", BATCH)
    print(f"{name}\n  TVM's runner: {describe_best(stock, name, workload)}")

    timer = Stopwatch(ms.runner.LocalRunner())
    runner = veritune.tvm.Runner(timer)
    whole, start = Stopwatch(runner), time.perf_counter()
    judged = tune(folder / "judged", trials, runner=whole, task_scheduler=runner.task_scheduler)
    ends = {1: whole.spans[0][1], len(whole.spans): time.perf_counter()}
    refused = sum(it.verdict != "correct" for it in runner.findings["main"])
    print(f"  Veritune's:   {describe_best(judged, name, workload)}")
    print(f"    {refused} of {len(runner.findings['main'])} candidates refused;", end=" ")
    print(f"{len(faulty_lines(folder / 'judged', workload))} faulty ones timed")
    for batches, end in ends.items():
        judging = whole.seconds(batches) - timer.seconds(batches)
        rest = end - start - judging
        print(f"    after batch {batches}: judging {judging:.1f} s,", end=" ")
        print(f"the rest {rest:.1f} s, so {judging / rest:.0%} more", flush=True)

    start = time.perf_counter()
    audit = veritune.tvm.audit(folder / "stock", folder / "clean", builder=builder)
    seconds = time.perf_counter() - start
    planted, found = set(faulty_lines(folder / "stock", workload)), set(audit.faulty)
    print(f"  audit of {len(audit.findings)} records in {seconds:.0f} s:", end=" ")
    print(f"{len(found & planted)} of {len(planted)} faulty ones found,", end=" ")
    print(f"{len(found - planted)} accused falsely, {len(audit.unjudged)} unjudged")
    clean = ms.database.JSONDatabase(work_dir=str(folder / "clean"))
    print(f"    its copy: {describe_best(clean, name, workload)}", flush=True)


def main(trials: str = "128") -> None:
    os.environ["TVM_NUM_THREADS"] = "1"
    logging.disable(logging.CRITICAL)
    warnings.filterwarnings("ignore", "a candidate of task")
    for name in WORKLOADS:
        with tempfile.TemporaryDirectory() as folder:
            measure(name, int(trials), Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
