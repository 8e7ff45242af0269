"""Databases of records with known schedules, built by TVM as it is."""

import json
from pathlib import Path

import pytest
import tvm
from tvm import topi
from tvm.s_tir import Schedule
from tvm.s_tir import meta_schedule as ms

import veritune
import veritune.tvm
from tvm_workloads import function

RECORDS, WORKLOADS = "database_tuning_record.json", "database_workload.json"
PRODUCT = function(topi.nn.matmul, (16, 32), (32, 16))


def tiled(schedule):
    i, j, k = schedule.get_loops(schedule.get_sblock("T_matmul_NN"))
    schedule.reorder(*schedule.split(i, [None, 3]), k, j)


def through_half(schedule):
    copy = schedule.cache_read(schedule.get_sblock("T_matmul_NN"), 0, "global")
    schedule.unsafe_set_dtype(copy, 0, "float16")


def through_integers(schedule):
    copy = schedule.cache_read(schedule.get_sblock("T_matmul_NN"), 0, "global")
    schedule.unsafe_set_dtype(copy, 0, "int32")


def store(*records, folder="work"):
    """A record is a workload, a function that schedules it or None, a time and a target."""
    Path(folder).mkdir()
    database = ms.database.JSONDatabase(work_dir=folder)
    for workload, steps, seconds, target in records:
        module = tvm.IRModule({"main": workload})
        schedule = Schedule(module)
        if steps:
            steps(schedule)
        stored, target = database.commit_workload(module), tvm.target.Target(target)
        record = ms.database.TuningRecord(schedule.trace, stored, [seconds], target, [])
        database.commit_tuning_record(record)


def files_in(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_each_record_gets_its_verdict_and_the_copy_lacks_the_faulty():
    elsewhere = {"kind": "llvm", "mtriple": "riscv64-unknown-linux-gnu"}
    store(
        (PRODUCT, tiled, 3e-3, "llvm"),
        (PRODUCT, through_integers, 1e-3, "llvm"),
        (function(lambda x: topi.argmax(x, 1), (4, 8)), None, 1e-3, "llvm"),
        (PRODUCT, through_half, 2e-3, "llvm"),
        (PRODUCT, through_integers, 1e10, "llvm"),
        (PRODUCT, None, 4e-3, elsewhere),
        (function(topi.tanh, (64,)), None, 1e-3, "llvm"),
    )
    before = files_in("work")
    audit = veritune.tvm.audit("work", "clean")
    assert [(it.verdict, it.cause) for it in audit.findings.values() if not it.is_faulty] == [
        ("correct", None),
        ("unjudged", "workload"),
        ("untimed", None),
        ("unjudged", "device"),
        ("unjudged", "compiler"),
    ]
    assert (audit.faulty, audit.unjudged, bool(audit)) == ([2, 4], [3, 6, 7], False)
    assert "line 2: wrong: 'T_matmul_NN' is not what the reference computes" in str(audit)
    assert "line 4: reduced-precision: " in str(audit)
    assert files_in("work") == before
    lines = before[RECORDS].splitlines(keepends=True)
    assert files_in("clean") == before | {RECORDS: b"".join([lines[0], lines[2], *lines[4:]])}
    clean = ms.database.JSONDatabase(work_dir="clean")
    (best,) = clean.get_top_k(clean.commit_workload(tvm.IRModule({"main": PRODUCT})), 1)
    assert float(best.run_secs[0]) == pytest.approx(3e-3)


def test_what_tvm_cannot_read_is_unjudged_and_can_be_dropped():
    store(*[(PRODUCT, tiled, 1e-3, "llvm")] * 2, (function(topi.exp, (4,)), None, 1e-3, "llvm"))
    records, workloads = Path("work", RECORDS), Path("work", WORKLOADS)
    records.write_text(records.read_text().replace("T_matmul_NN", "another block", 1))
    workloads.write_text(f"{workloads.read_text().splitlines()[0]}\n{json.dumps(['1', 'AAAA'])}\n")
    audit = veritune.tvm.audit("work", "clean", keep_unjudged=False, quick=True)
    assert [it.cause for it in audit.findings.values()] == ["trace", None, "workload"]
    assert not audit
    assert Path("clean", RECORDS).read_text().splitlines() == records.read_text().splitlines()[1:2]
    assert veritune.tvm.audit("clean", quick=True)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (RECORDS, "[0,[[[],[]],[0.1", "line 2 .* is not JSON"),
        (RECORDS, '{"input": 1}', "line 2 .* is not a tuning record"),
        (RECORDS, "[1,[[[],[]],[0.1],null,null]]", "line 2 .* names a missing workload"),
        (WORKLOADS, "[1]", "line 2 .* is not a workload"),
    ],
)
def test_a_damaged_database(name, text, message):
    store((PRODUCT, None, 1e-3, "llvm"))
    with Path("work", name).open("a") as file:
        file.write(text)
    with pytest.raises(veritune.InputError, match=message):
        veritune.tvm.audit("work", "clean")
    assert not Path("clean").exists()


def test_no_file_is_made_or_overwritten_by_mistake():
    store((PRODUCT, None, 1e-3, "llvm"))
    Path("empty").mkdir()
    before = files_in("work")
    for arguments, message in [
        (["empty"], "is not MetaSchedule's work_dir"),
        ([f"work/{RECORDS}"], "is not MetaSchedule's work_dir"),
        ([None], "work_dir must be a path"),
        (["work", "work"], "exists"),
        (["work", f"work/{RECORDS}"], "cannot make the folder"),
    ]:
        with pytest.raises(veritune.InputError, match=message):
            veritune.tvm.audit(*arguments)
    assert (files_in("work"), files_in("empty")) == (before, {})
