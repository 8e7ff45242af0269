"""One built candidate against its workload, whatever it does to its process."""

from contextlib import closing

import pytest
import tvm
from tvm import te, tirx, topi
from tvm.script import tirx as T  # noqa: N812

from tvm_workloads import WORKLOADS, function
from veritune.tvm._judge import Build, Judge


@pytest.fixture(scope="module")
def shared_judge():
    with closing(Judge(time_limit=10)) as judge:
        yield judge


@pytest.fixture
def judge(shared_judge, tmp_path_factory):
    def run(workload, candidate, quick=True):
        path = str(tmp_path_factory.mktemp("build") / "candidate.so")
        tvm.tirx.build(candidate.with_attr("global_symbol", "main"), "llvm").export_library(path)
        return shared_judge.judge(Build(workload, candidate, path, "cpu"), quick)

    return run


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_plain_build_is_correct(judge, name):
    workload = function(*WORKLOADS[name])
    assert judge(workload, workload).verdict == "correct"


def product(terms):
    def operator(a, b):
        k = te.reduce_axis((0, terms))
        wide = "float32" if a.dtype == "float16" else a.dtype
        return te.compute(
            (8, 8), lambda i, j: te.sum(a[i, k].astype(wide) * b[k, j].astype(wide), k)
        )

    return operator


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16"])
def test_a_long_sum_may_round_but_not_lose_a_term(judge, dtype):
    terms = 4096
    operands = ((8, terms), dtype), ((terms, 8), dtype)
    workload = function(product(terms), *operands)
    assert judge(workload, workload).verdict == "correct"
    assert judge(workload, function(product(terms - 1), *operands)).verdict == "wrong"


@T.prim_func(s_tir=True)
def skips_the_last(x: T.Buffer((8,), "float32"), y: T.Buffer((8,), "float32")):
    for i in range(7):
        y[i] = T.max(x[i], T.float32(0))


@T.prim_func(s_tir=True)
def skips_zeros(x: T.Buffer((8,), "float32"), y: T.Buffer((8,), "float32")):
    for i in range(8):
        if x[i] > T.float32(0):
            y[i] = x[i]


@T.prim_func(s_tir=True)
def overruns(x: T.Buffer((8,), "float32"), y: T.Buffer((8,), "float32")):
    for i in range(9):
        y[i] = T.max(x[i % 8], T.float32(0))


@T.prim_func(s_tir=True)
def works_in_place(x: T.Buffer((8,), "float32"), y: T.Buffer((8,), "float32")):
    for i in range(8):
        x[i] = T.max(x[i], T.float32(0))
        y[i] = x[i]


@T.prim_func(s_tir=True)
def aborts(x: T.Buffer((8,), "float32"), y: T.Buffer((8,), "float32")):
    T.evaluate(T.call_extern("int32", "abort"))


@T.prim_func(s_tir=True)
def hangs(x: T.Buffer((8,), "float32"), y: T.Buffer((8,), "float32")):
    T.evaluate(T.call_extern("int32", "pause"))


@T.prim_func(s_tir=True)
def is_for_another_processor(x: T.Buffer((8,), "float32"), y: T.Buffer((8,), "float32")):
    T.evaluate(T.call_extern("int32", "raise", 4))  # SIGILL


@pytest.mark.parametrize(
    ("candidate", "verdict", "cause"),
    [
        (skips_the_last, "wrong", None),
        (skips_zeros, "wrong", None),
        (overruns, "wrong", "out-of-bounds"),
        (works_in_place, "wrong", "changed-input"),
        (aborts, "wrong", "crash"),
        (hangs, "wrong", "timeout"),
        (is_for_another_processor, "unjudged", "device"),
    ],
    ids=lambda it: it.attrs["global_symbol"] if isinstance(it, tirx.PrimFunc) else "",
)
def test_a_bad_candidate_does_not_harm_the_next(judge, candidate, verdict, cause):
    workload = function(topi.nn.relu, (8,))
    found = judge(workload, candidate)
    assert (found.verdict, found.cause) == (verdict, cause)
    assert judge(workload, workload).verdict == "correct"


def test_what_cannot_be_loaded_is_unjudged(shared_judge):
    workload = function(topi.nn.relu, (8,))
    found = shared_judge.judge(Build(workload, workload, "missing.so", "cpu"), quick=True)
    assert found.verdict == "unjudged"
    assert "missing.so" in found.summary
