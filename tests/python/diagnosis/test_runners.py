"""Results that come from running something, and locating a fault by cutting the model."""

import os
import shlex
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import onnx
import pytest

import veritune
from mobilenet import mobilenet
from models import normal, single
from planted import distorted, run, with_fusion_fault

NET = mobilenet(size=32, width=0.25, classes=200, blocks=4)
FEEDS = {"data": normal(1, 3, 32, 32)}


@pytest.fixture
def diagnose(cli):
    onnx.save(single("Relu", [3]), "net.onnx")
    np.savez("in.npz", x=normal(3))
    np.savez("right.npz", y=np.maximum(normal(3), 0))

    def call(runner, *more, status=1, model="net.onnx"):
        words = ["diagnose", model, "--inputs", "in.npz", "--runner", runner, *more, "--json"]
        return cli(*words, status=status)

    return call


def is_alive(pid):
    status = Path(f"/proc/{pid}/stat")
    return status.exists() and status.read_text().rpartition(")")[2].split()[0] != "Z"


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


def test_the_built_in_runners_are_correct(small_network, drivers):
    names = ["cpu", "opencl", "onnxruntime", "openvino"]
    found = veritune.diagnose(*small_network, {name: name for name in names}, device="pocl")
    assert found.correct, found
    assert list(found) == names


def test_functions_may_return_a_dict_a_list_or_an_array():
    results = {
        "dict": lambda path, inputs: run(onnx.load(path), inputs),
        "list": lambda inputs: list(run(NET, inputs).values()),
        "array": lambda inputs: run(NET, inputs)["probabilities"],
    }
    assert veritune.diagnose(NET, FEEDS, results).correct


def test_a_function_cannot_change_the_inputs_for_the_others():
    def scribble(inputs):
        inputs["data"][:] = 0
        return run(NET, inputs)

    results = {"first": scribble, "second": lambda inputs: run(NET, inputs)}
    found = veritune.diagnose(NET, FEEDS, results)
    assert [it.verdict for it in found.values()] == ["different-input", "correct"]


def test_a_function_that_raises_or_hangs_is_a_finding():
    release = threading.Event()
    results = {"raises": lambda inputs: 1 / 0, "hangs": lambda inputs: release.wait()}
    found = veritune.diagnose(NET, FEEDS, results, time_limit=0.5)
    release.set()
    assert [it.verdict for it in found.values()] == ["crash", "timeout"]
    assert "ZeroDivisionError" in found["raises"].summary


@pytest.mark.parametrize(
    ("script", "summary"),
    [
        ("kill -SEGV $$", "signal 11"),
        ("echo out of memory >&2; exit 4", "status 4"),
        ("true", "without writing"),
        ("echo junk > $0", "cannot be read"),
    ],
)
def test_a_crash_is_a_finding(diagnose, script, summary):
    found = diagnose(f"mine=sh -c '{script}' {{outputs}}")["results"]["mine"]
    assert found["verdict"] == "crash"
    assert summary in found["summary"]
    assert ("out of memory" in script) == ("out of memory" in " ".join(found["evidence"]))


def test_a_hang_is_a_finding_and_leaves_no_process(diagnose):
    found = diagnose("sh -c 'sleep 600 & echo $! > pid; wait' {outputs}", "--runner-limit", "1s")
    assert found["results"]["runner"]["verdict"] == "timeout"
    assert eventually(lambda: not is_alive(int(Path("pid").read_text())))


def test_ctrl_c_ends_the_runner(diagnose):
    runner = "sh -c 'echo $$ > new; mv new pid; exec sleep 600' {outputs}"
    words = ["veritune", "diagnose", "net.onnx", "--inputs", "in.npz", "--runner", runner]
    with subprocess.Popen(words, stderr=subprocess.DEVNULL) as process:
        assert eventually(Path("pid").exists)
        os.kill(process.pid, signal.SIGINT)
    assert process.returncode == 130
    assert eventually(lambda: not is_alive(int(Path("pid").read_text())))


def test_no_shell_sees_a_path_or_a_word(diagnose):
    name = "a b; touch one $(touch two) {inputs}.onnx"
    Path("net.onnx").rename(name)
    script = "import shutil, sys; shutil.copy('right.npz', sys.argv[2][4:]);"
    script += "print(*sys.argv[1::2], sep='|', file=open('seen', 'w'))"
    runner = shlex.join([sys.executable, "-c", script]) + " {model} --o={outputs} >three"
    diagnose(runner, status=0, model=name)
    assert Path("seen").read_text() == f"{Path(name).absolute()}|>three\n"
    assert not any(Path(made).exists() for made in ("one", "two", "three"))


@pytest.mark.parametrize(
    ("runner", "message"),
    [
        ("tensorrt", "none of cpu, opencl, cuda, vulkan"),
        ("absent-program {outputs}", "absent-program"),
        ("sh -c 'true {outputs}", "leaves a quote open"),
    ],
)
def test_a_runner_that_cannot_start_is_bad_usage(diagnose, runner, message):
    assert message in diagnose(runner, status=2)["error"]


@pytest.mark.parametrize("tensor", ["conv0", "relu14", "gemm29"])
def test_cutting_finds_the_node(tensor):
    def runtime(path, inputs):
        return run(distorted(onnx.load(path), tensor, times=1.01), inputs)

    found = veritune.diagnose(NET, FEEDS, {"it": runtime})["it"]
    assert (found.verdict, found.tensor, len(found.faulty_nodes)) == ("wrong", tensor, 1)
    assert "1.01 times the right value" in " ".join(found.evidence)


def test_cutting_keeps_a_fusion_that_exposing_would_undo():
    found = veritune.diagnose(NET, FEEDS, {"it": with_fusion_fault("batchnormalization10")})["it"]
    assert found.faulty_nodes == ['BatchNormalization "batchnormalization10"', 'Relu "relu11"']


def test_cutting_finds_every_faulty_node():
    def runtime(path, inputs):
        source = distorted(onnx.load(path), "conv6", times=1.01)
        return run(distorted(source, "relu20", plus=0.5), inputs)

    found = veritune.diagnose(NET, FEEDS, {"it": runtime})["it"]
    assert (found.tensor, found.faulty_nodes) == ("conv6", ['Conv "conv6"', 'Relu "relu20"'])


def test_cutting_finds_the_node_that_crashes():
    def runtime(path, inputs):
        if any(node.op_type == "GlobalAveragePool" for node in onnx.load(path).graph.node):
            raise MemoryError
        return run(onnx.load(path), inputs)

    found = veritune.diagnose(NET, FEEDS, {"it": runtime})["it"]
    assert found.verdict == "crash"
    assert found.faulty_nodes == ['GlobalAveragePool "globalaveragepool27"']
