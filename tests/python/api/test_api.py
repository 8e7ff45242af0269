import os
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

import veritune
from models import assert_same, normal, run_onnxruntime, single


@pytest.fixture(scope="module")
def module(artifact):
    return veritune.load(artifact, threads=2)


def output(module, data):
    return module.run({"data": data})["probabilities"]


def test_compiles_a_path_bytes_or_a_proto(network, feeds):
    expected = run_onnxruntime(network, feeds)
    for source in (network, str(network), network.read_bytes(), onnx.load(network)):
        assert_same(veritune.compile(source, threads=2, strict=True).run(feeds), expected)


def test_saved_module_gives_the_same_bits_on_any_number_of_threads(module, feeds):
    module.save("copy.vtm")
    for threads in (1, 3):
        copy = veritune.load("copy.vtm", threads=threads)
        assert copy.threads == threads
        assert copy.inputs == {"data": (np.float32, (1, 3, 32, 32))}
        np.testing.assert_array_equal(output(copy, feeds["data"]), output(module, feeds["data"]))


def test_any_memory_layout_is_accepted(module, feeds):
    data = feeds["data"]
    read_only = np.frombuffer(data.tobytes(), np.float32).reshape(data.shape)
    unaligned = np.frombuffer(b"." + data.tobytes(), np.float32, offset=1).reshape(data.shape)
    strided = np.repeat(data, 2, axis=3)[..., ::2]
    reversed_twice = data[:, ::-1].copy()[:, ::-1]
    for same in (
        np.asfortranarray(data),
        data.astype(">f4"),
        read_only,
        unaligned,
        strided,
        reversed_twice,
    ):
        np.testing.assert_array_equal(output(module, same), output(module, data))


def test_outputs_belong_to_the_caller(module, feeds):
    first = output(module, feeds["data"])
    kept = first.copy()
    assert not np.array_equal(output(module, -feeds["data"]), kept)
    np.testing.assert_array_equal(first, kept)
    assert first.flags.writeable


DATA = np.zeros((1, 3, 32, 32), np.float32)


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({"input": DATA}, 'unknown input "input"; the model\'s inputs are "data"'),
        ({"data": DATA, "extra": DATA}, 'unknown input "extra"'),
        ({}, 'missing input "data"'),
        ({"data": DATA[0]}, "shape [3, 32, 32], but the model takes [1, 3, 32, 32]"),
        ({"data": DATA.astype(np.float16)}, "dtype float16, but the model takes float32"),
        ({"data": DATA.astype(np.complex64)}, "dtype complex64"),
        ({"data": "cat.png"}, "dtype <U7"),
        (DATA, "must be a dict with the keys ['data']"),
    ],
)
def test_bad_inputs(module, inputs, cause):
    with pytest.raises(veritune.InputError, match=re.escape(cause)):
        module.run(inputs)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"target": "tpu"}, "unknown target"),
        ({"threads": -1}, "threads is -1"),
        ({"threads": 1.5}, "whole number"),
        ({"db": 3}, "db must be a path"),
        ({"shapes": {"z": (1,)}}, 'unknown input "z"'),
        ({"shapes": (1, 2)}, "shapes must map"),
    ],
)
def test_bad_arguments(arguments, cause):
    with pytest.raises(veritune.InputError, match=cause):
        veritune.compile(single("Relu", (2,)), **arguments)


def test_shapes_fix_symbolic_dimensions():
    module = veritune.compile(single("Relu", ("batch", 3)), shapes={"x": (5, 3)})
    assert module.outputs["y"].shape == (5, 3)


def test_threads_share_a_module(module):
    inputs = [normal(1, 3, 32, 32, seed=seed) for seed in range(8)]
    expected = [output(module, data) for data in inputs]
    with ThreadPoolExecutor(4) as pool:
        actual = list(pool.map(lambda data: output(module, data), inputs * 50))
    np.testing.assert_array_equal(actual, expected * 50)


def test_threads_compile_at_once():
    def add(number):
        module = veritune.compile(single("Add", (3,), np.float32(number)))
        return module.run({"x": np.zeros(3, np.float32)})["y"][0]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(add, range(8))) == list(range(8))


def test_run_releases_the_gil(module, feeds):
    """With no forced switches, the other thread can take the GIL only while a run releases it."""
    go, done = threading.Event(), threading.Event()
    other = threading.Thread(target=lambda: go.wait() and done.set())
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e6)
    try:
        other.start()
        go.set()
        assert any(module.run(feeds) and done.is_set() for _ in range(100_000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("activity", ["run", "load", "compile", "tune"])
def test_child_of_a_fork_can_do_what_another_thread_was_doing(module, artifact, feeds, activity):
    expected = output(module, feeds["data"])
    relu, ones = single("Relu", (3, 40)), {"x": np.ones((3, 40), np.float32)}
    is_right = {
        "run": lambda: np.array_equal(output(module, feeds["data"]), expected),
        "load": lambda: np.array_equal(output(veritune.load(artifact), feeds["data"]), expected),
        "compile": lambda: veritune.compile(relu).run(ones)["y"].sum() == 120,
        "tune": lambda: veritune.tune(relu, trials=1).module.run(ones)["y"].sum() == 120,
    }[activity]
    stop = threading.Event()

    def keep_going():
        while not stop.is_set():
            assert is_right()

    with ThreadPoolExecutor(1) as pool:
        going = pool.submit(keep_going)
        statuses = []
        for _ in range(20):
            if (child := os.fork()) == 0:
                signal.alarm(60)  # a deadlock fails the test instead of hanging it
                right = False
                try:
                    right = is_right()
                finally:
                    os._exit(0 if right else 1)
            statuses.append(os.waitpid(child, 0)[1])
        stop.set()
        going.result()
    assert statuses == [0] * 20


def test_python_can_exit_while_a_daemon_thread_runs(artifact):
    program = f"""
import threading, time, numpy, veritune
module = veritune.load({str(artifact)!r})
feeds = {{"data": numpy.zeros((1, 3, 32, 32), numpy.float32)}}
threading.Thread(target=lambda: all(iter(lambda: module.run(feeds), None)), daemon=True).start()
time.sleep(0.1)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_unwritable_cache_only_warns(monkeypatch):
    Path("file").touch()  # no one, root included, can make a folder inside it
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("file").absolute()))
    with pytest.warns(RuntimeWarning, match="nothing will be remembered"):
        module = veritune.compile(single("Neg", (1,)))
    assert module.run({"x": np.ones(1, np.float32)})["y"] == -1


def test_tune_can_be_interrupted_and_resumed():
    proto = single("Conv", (1, 8, 14, 14), normal(32, 8, 3, 3))

    def interrupt(progress):
        if progress.trials == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        veritune.tune(proto, budget=600, progress=interrupt)
    result = veritune.tune(proto, trials=4)
    assert (result.earlier_trials, result.trials, result.rejected) == (3, 4, {})
    feeds = {"x": normal(1, 8, 14, 14)}
    assert_same(result.module.run(feeds), run_onnxruntime(proto, feeds))
