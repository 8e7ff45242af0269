import os
import re
import signal
import sqlite3
import subprocess
import time
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import onnx
import pytest

from elsewhere import descendants, recorded, wait_for_records
from models import assert_same, normal, run_onnxruntime, single


@pytest.fixture
def inputs(network):
    return network.with_name("inputs.npz")


def test_model_artifact_and_text_form_give_the_same_answer(cli, network, artifact, inputs, feeds):
    Path("net.txt").write_text(cli("inspect", network, "--graph").stdout)
    expected = run_onnxruntime(network, feeds)
    for source in (network, artifact, "net.txt"):
        report = cli("run", source, "--inputs", inputs, "--output", "out.npz", "--strict", "--json")
        assert report["fallbacks"] == []
        assert_same(dict(np.load("out.npz")), expected)


def test_run_finds_what_tune_found(cli, network):
    report = cli("tune", network, "--trials", 10, "-o", "tuned.vtm", "--json")
    assert (report["trials"], report["rejected"], report["check"]["status"]) == (10, {}, "passed")
    best = {
        kernel["schedule"]
        for kernel in cli("inspect", "cache/veritune/records.db", "--json")["kernels"]
    }
    used = [
        kernel["schedule"]
        for kernel in cli("bench", network, "--time", "10ms", "--json")["kernels"]
    ]
    assert set(used) <= best
    assert set(used) == {
        step["schedule"] for step in cli("inspect", "tuned.vtm", "--json")["steps"]
    }


def test_check_reports_each_kernel_and_the_model(cli, network, artifact, inputs):
    for words in ([artifact], [network, "--inputs", inputs]):
        report = cli("check", *words, "--json")
        assert {kernel["verdict"] for kernel in report["kernels"]} == {"passed"}
        assert 0 < report["check"]["error"] < report["check"]["allowed"] < 1e-4


def test_reports_for_people(cli, network, artifact):
    assert 'input "data" float32[1, 3, 32, 32]' in cli("inspect", network).stdout
    assert "depthwise 3x3" in cli("inspect", artifact).stdout
    assert "GFLOPS" in cli("bench", artifact, "--time", "10ms").stdout
    assert "whole model passed" in cli("check", artifact).stdout


def test_bench_shows_that_a_large_kernel_has_tasks_for_all_threads(cli):
    onnx.save(single("MatMul", (256, 256), normal(256, 512)), "product.onnx")
    cli("compile", "product.onnx", "--threads", 16, "-o", "product.vtm")
    (kernel,) = cli("bench", "product.vtm", "--threads", 1, "--time", "1ms", "--json")["kernels"]
    rows, columns = map(int, re.match(r"block (\d+)x(\d+)", kernel["schedule"]).groups())
    assert kernel["tasks"] == -(-256 // rows) * -(-512 // columns) >= 16


def test_shapes_come_from_the_option_or_the_inputs(cli):
    onnx.save(single("Relu", ("n", 3)), "relu.onnx")
    assert cli("inspect", "relu.onnx", "--shape", "x=4x3", "--json")["outputs"]["y"]["shape"] == [
        4,
        3,
    ]
    x = normal(5, 3)
    np.savez_compressed("in.npz", x=np.asfortranarray(x.astype(">f4")))
    cli("run", "relu.onnx", "--inputs", "in.npz", "-o", "out.npz")
    np.testing.assert_array_equal(np.load("out.npz")["y"], np.maximum(x, 0))


def test_dump_ir_writes_each_pass_and_kernel(cli):
    onnx.save(single("Softmax", (4, 9)), "softmax.onnx")
    cli("compile", "softmax.onnx", "-o", "softmax.vtm", "--dump-ir", "ir")
    assert "reduce max" in Path("ir/01-fold_constants.txt").read_text()
    assert all("veritune_kernel" in path.read_text() for path in Path("ir").glob("kernel-*"))
    assert list(Path("ir").glob("kernel-*"))


BAD_COMMANDS = {
    "run {net} --inputs misnamed.npz": 'unknown input "input"; the model\'s inputs are "data"',
    "run {vtm} --inputs misnamed.npz": 'unknown input "input"; the model\'s inputs are "data"',
    "run {vtm}": 'missing input "data"',
    "run {net} --inputs small.npz": "shape [1, 3, 8, 8], but the model takes [1, 3, 32, 32]",
    "run {net} --inputs half.npz": "dtype float16",
    "run {vtm} --inputs notes.txt": "not an .npz archive",
    "run {vtm} --inputs small.npz -o small.npz": "which this command reads",
    "run notes.txt": "not an ONNX model",
    "run nothing.onnx": "No such file",
    "run short.onnx": "truncated",
    "run short.vtm": "truncated",
    "tune {vtm}": "needs the model itself",
    "tune {net} --budget soon": "not a positive time",
    "tune {net} --trials -1": "must not be negative",
    "tune {net} --db notes.txt": "not a database",
    "compile {net} -o nowhere/net.vtm": "cannot write",
    "compile {net} -o a.vtm --target metal": "cpu, opencl, cuda or vulkan",
    "compile {net} -o a.vtm --shape data=1x": "NAME=1x3x224x224",
    "compile {net}": "--output is required",
    "compile {net} -o notes.txt": "is not a .vtm file",
    "optimise {net}": 'unknown command "optimise"',
}


@pytest.mark.parametrize("command", BAD_COMMANDS)
def test_bad_input_exits_with_2_and_names_the_cause(cli, network, artifact, feeds, command):
    np.savez("misnamed.npz", input=feeds["data"])
    np.savez("small.npz", data=normal(1, 3, 8, 8))
    np.savez("half.npz", data=feeds["data"].astype(np.float16))
    Path("notes.txt").write_text("This is neither a model nor anything else.\n")
    Path("short.onnx").write_bytes(network.read_bytes()[:-1000])
    Path("short.vtm").write_bytes(artifact.read_bytes()[:-1000])
    words = [word.format(net=network, vtm=artifact) for word in command.split()]
    assert BAD_COMMANDS[command] in cli(*words, status=2).stderr


def test_output_is_replaced_whole_or_not_at_all(cli, artifact, inputs):
    np.savez("out.npz", old=normal(3))
    old = Path("out.npz").read_bytes()
    cli("run", artifact, "-o", "out.npz", status=2)
    with Path("out.npz").open("rb") as reader:
        cli("run", artifact, "--inputs", inputs, "-o", "out.npz")
        assert reader.read() == old
    assert list(np.load("out.npz")) == ["probabilities"]
    assert [path.name for path in Path().iterdir()] == ["out.npz"]


def test_usage_errors_are_json_too(cli, network):
    assert "--output is required" in cli("compile", network, "--json", status=2)["error"]


def test_needs_no_temporary_folder_and_no_standard_error(monkeypatch):
    monkeypatch.setenv("TMPDIR", "/nonexistent")
    onnx.save(single("Relu", (3, 40)), "relu.onnx")
    with Path("/dev/full").open("w") as full:
        command = ["veritune", "tune", "relu.onnx", "--trials", "2"]
        subprocess.run(command, stdout=subprocess.DEVNULL, stderr=full, check=True)


def test_damaged_default_store_only_warns(cli):
    onnx.save(single("Relu", (3,)), "relu.onnx")
    cli("compile", "relu.onnx", "-o", "relu.vtm")
    store = Path("cache/veritune/records.db")
    content = store.read_bytes()
    store.write_bytes(content[:4096].ljust(len(content), b"\0"))
    assert "malformed" in cli("compile", "relu.onnx", "-o", "relu.vtm").stderr
    assert "malformed" in cli("tune", "relu.onnx", "--db", store, status=2).stderr


def agent_of(process):
    return next(iter(descendants(process.pid)))


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_stopped_tuner_loses_no_trial_and_leaves_no_agent(cli, tuner, stop, status):
    process = tuner("--budget", "1h")
    before = wait_for_records(process, 6)
    agent = Path(f"/proc/{agent_of(process)}/stat")
    process.send_signal(stop)
    assert process.wait() == status
    with suppress(FileNotFoundError, ProcessLookupError):
        while agent.read_text().split()[2] != "Z":
            time.sleep(0.01)
    kept = recorded()
    assert kept >= before
    report = cli("tune", "conv.onnx", "--db", "shared.db", "--trials", 3, "--json")
    assert report["earlier_trials"] == len(kept) - report["tasks"]
    assert len(recorded()) == len(kept) + 3


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT, signal.SIGUSR1])
def test_agent_killed_from_outside_is_not_held_against_a_kernel(tuner, stop):
    process = tuner("--trials", "30")
    wait_for_records(process, 3)
    os.kill(agent_of(process), stop)
    assert "none rejected" in process.communicate()[0]
    assert process.returncode == 0


def test_two_tuners_share_a_store(tuner):
    processes = [tuner("--trials", "15") for _ in range(2)]
    for process in processes:
        assert "15 trials" in process.communicate()[0]
        assert process.returncode == 0
    assert len(recorded()) > 17
    with closing(sqlite3.connect("shared.db")) as db:
        assert db.execute("PRAGMA integrity_check").fetchone() == ("ok",)
