"""Real MetaSchedule runs, with the faulty compiler of benchmarks/meta_schedule.py."""

import logging
import sys
from pathlib import Path

import pytest
import tvm
from tvm import topi
from tvm.ir.utils import derived_object
from tvm.s_tir import meta_schedule as ms
from tvm.s_tir.meta_schedule.relax_integration import tune_relax

import meta_schedule as benchmark
import veritune
import veritune.tvm
from tvm_workloads import function, fused_model

PRODUCT = function(topi.nn.dense, (16, 32), (24, 32))
CONVOLUTION = function(lambda x, w: topi.nn.conv2d_nchw(x, w, 1, 1, 1), (1, 4, 6, 6), (8, 4, 3, 3))
ARGMAX = function(lambda x: topi.argmax(x, 1), (4, 8))


@derived_object
class FaultyBuilder(ms.builder.PyBuilder):
    """It builds in this process, which is quicker."""

    def __init__(self, folders):
        self.folders, self.modules = folders, []

    def build(self, inputs):
        paths = [str(self.folders.mktemp("build") / "candidate.so") for _ in inputs]
        for given, path in zip(inputs, paths, strict=True):
            benchmark.faulty_build(given.mod, given.target, None).export_library(path)
            self.modules.append(given.mod)
        return [ms.builder.BuilderResult(path, None) for path in paths]


@pytest.fixture
def builder(tmp_path_factory):
    return FaultyBuilder(tmp_path_factory)


@pytest.fixture(scope="module")
def timer():
    return ms.runner.LocalRunner(evaluator_config=ms.runner.EvaluatorConfig(1, 1, 0))


def tune(workloads, trials, builder, runner, tuner=ms.tune_tir, **options):
    # TVM fails on the nameless handlers that pytest gives its logger.
    logging.getLogger("tvm.s_tir.meta_schedule").handlers.clear()
    if isinstance(runner, veritune.tvm.Runner):
        options.setdefault("task_scheduler", runner.task_scheduler)
    return tuner(
        mod=tvm.IRModule(workloads),
        target=benchmark.target(),
        work_dir="work",
        max_trials_global=trials * len(workloads),
        num_trials_per_iter=trials,
        builder=builder,
        runner=runner,
        strategy="replay-trace",
        cost_model="random",
        seed=1,
        **options,
    )


def test_just_the_right_candidates_of_each_task_get_a_time(builder, timer):
    runner = veritune.tvm.Runner(timer)
    with pytest.warns(UserWarning, match='a candidate of task ".*" is wrong'):
        database = tune({"convolution": CONVOLUTION, "product": PRODUCT}, 12, builder, runner)
    faults = [benchmark.fault_in(it) is not None for it in builder.modules]
    assert 0 < sum(faults[:12]) < 12
    assert 0 < sum(faults[12:]) < 12
    assert any("layout_rewrite_preproc" in str(it) for it in builder.modules)
    verdicts = [it.verdict for it in runner.findings["convolution"] + runner.findings["product"]]
    assert verdicts == ["wrong" if it else "correct" for it in faults]
    records = database.get_all_tuning_records()
    assert len(records) == 24
    for record in records:
        is_faulty = benchmark.fault_in(record.as_measure_candidate().sch.mod) is not None
        assert is_faulty == (float(record.run_secs[0]) == 1e10)


def test_the_fused_tasks_of_a_relax_model(builder, timer, monkeypatch):
    monkeypatch.setattr(benchmark, "fault_in", lambda module: None)
    runner = veritune.tvm.Runner(timer)
    tune(dict(fused_model().functions_items()), 2, builder, runner, tune_relax, params={})
    assert {"fused_conv2d_add_relu", "fused_matmul_gelu", "softmax"} <= runner.findings.keys()
    assert {it.verdict for found in runner.findings.values() for it in found} == {"correct"}


def test_the_audit_finds_what_the_stock_runner_let_in(builder, timer):
    tune({"main": PRODUCT}, 12, builder, timer)
    planted = benchmark.faulty_lines(Path("work"), tvm.IRModule({"main": PRODUCT}))
    audit = veritune.tvm.audit("work", "clean", builder=builder)
    assert audit.faulty == planted != []
    assert not audit.unjudged
    assert len(ms.database.JSONDatabase(work_dir="clean")) == 12 - len(planted)


def test_a_workload_with_no_reference_stops_the_tuning_at_once(builder, timer):
    runner = veritune.tvm.Runner(timer)
    with pytest.raises(veritune.UnsupportedError, match=r'task "b" cannot be judged.*allow_unj'):
        tune({"a": PRODUCT, "b": ARGMAX}, 1, builder, runner)
    assert not runner.findings


def test_or_is_timed_with_a_warning(builder, timer, monkeypatch):
    monkeypatch.setattr(benchmark, "fault_in", lambda module: None)
    runner = veritune.tvm.Runner(timer, ms.task_scheduler.RoundRobin(), allow_unjudged=True)
    with pytest.warns(UserWarning, match="is unjudged"):
        (record,) = tune({"main": ARGMAX}, 1, builder, runner).get_all_tuning_records()
    assert float(record.run_secs[0]) < 1e10
    assert [(it.verdict, it.cause) for it in runner.findings["main"]] == [("unjudged", "workload")]


def test_another_task_scheduler_is_an_error(builder, timer):
    with pytest.raises(veritune.InputError, match=r"task_scheduler=runner\.task_scheduler"):
        tune({"main": PRODUCT}, 1, builder, veritune.tvm.Runner(timer), task_scheduler="gradient")


@pytest.mark.parametrize(
    "options", [{"runner": "local"}, {"task_scheduler": "gradient"}, {"time_limit": 0}]
)
def test_a_bad_argument(options):
    with pytest.raises(veritune.InputError, match=next(iter(options))):
        veritune.tvm.Runner(**options)


def test_without_tvm_the_import_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "tvm", None)
    monkeypatch.delitem(sys.modules, "veritune.tvm")
    with pytest.raises(ImportError, match=r"veritune\[tvm\]"):
        __import__("veritune.tvm")
